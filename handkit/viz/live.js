// anywidget gives up on a module that takes over two seconds to load, which plotly's 5 MB can on a busy
// machine. So this module is small, and loads plotly afterwards, once for the page.
function loadPlotly(source) {
  return (globalThis.handkitPlotly ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    script.onload = () => resolve(globalThis.Plotly);
    script.onerror = reject;
    document.head.append(script);
  }));
}

async function render({ model, el }) {
  const Plotly = await loadPlotly(model.get("_plotly"));
  const plot = el.appendChild(document.createElement("div"));
  const draw = () => {
    const drawing = JSON.parse(model.get("drawing"));
    // Plotly itself forgets a turn unless the mouse is released over the figure.
    const camera = plot._fullLayout?.scene?._scene?.getCamera();
    if (camera) drawing.layout.scene.camera = camera;
    return Plotly.react(plot, drawing);
  };
  const resizing = new ResizeObserver(() => plot.offsetWidth && Plotly.Plots.resize(plot));
  await draw();
  model.on("change:drawing", draw);
  resizing.observe(el);
  return () => {
    resizing.disconnect();
    Plotly.purge(plot);
  };
}

export default { render };
