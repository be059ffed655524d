"""Sliders over a figure."""

from collections.abc import Callable, Sequence

import ipywidgets
import plotly.graph_objects as go

from handkit.viz.live import LiveFigure

LOOK = {"style": {"description_width": "115px"}, "layout": {"width": "340px"}}


def slider(description: str, value: float, low: float, high: float, step: float) -> ipywidgets.ValueWidget:
    """A whole `step` gives whole numbers."""
    kind = ipywidgets.IntSlider if isinstance(step, int) else ipywidgets.FloatSlider
    return kind(value, min=low, max=high, step=step, description=description, **LOOK)


def panel(
    controls: Sequence[ipywidgets.Widget], shown: go.Figure | ipywidgets.HTML, redraw: Callable[..., None]
) -> ipywidgets.VBox:
    """Controls in as many columns as fit, over what they change. `redraw` is given their values, in order."""
    inputs = [control for control in controls if isinstance(control, ipywidgets.ValueWidget)]
    redraw(*(control.value for control in inputs))
    view = LiveFigure(shown) if isinstance(shown, go.Figure) else shown

    def update(_change: object) -> None:
        redraw(*(control.value for control in inputs))
        if isinstance(view, LiveFigure):
            view.refresh()

    for control in inputs:
        control.observe(update, "value")
    return ipywidgets.VBox([ipywidgets.Box(controls, layout={"flex_flow": "row wrap"}), view])
