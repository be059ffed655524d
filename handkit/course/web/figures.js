// As in JupyterLab, a figure is its stored picture until it is pointed at. One with no picture is drawn at once.
for (const plot of document.querySelectorAll(".plot")) {
  const draw = () => {
    const { data, layout, config } = JSON.parse(plot.dataset.figure);
    plot.replaceChildren();
    Plotly.newPlot(plot, data, { ...layout, width: plot.clientWidth, height: plot.clientHeight }, config);
  };
  if (plot.querySelector("img")) plot.addEventListener("pointerenter", draw, { once: true });
  else draw();
}
