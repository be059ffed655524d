"""One look for every figure, and the one way to show it."""

import json

import plotly.graph_objects as go
from IPython.display import display

from handkit.hands.skeleton import HAND_COLOURS, OBJECT_COLOUR

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = (*HAND_COLOURS, OBJECT_COLOUR, "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
TRUTH_COLOUR = "#999999"
HEIGHT = 380
SCALE = "Viridis"
CONFIG = {"displaylogo": False, "modeBarButtonsToRemove": ["sendChartToCloud"], "showSendToCloud": False}

_AXIS_TITLE = {
    "font": {"size": 13}
}  # plotly's is larger than a figure's title, and a long one fills the height
_AXIS = {
    "gridcolor": "#e6e6e6",
    "zerolinecolor": "#cccccc",
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8, **_AXIS_TITLE},
}
TEMPLATE = go.layout.Template(
    layout={
        "colorway": PALETTE,
        "font": {"size": 13, "color": "#222222"},
        "paper_bgcolor": "white",  # its own background, so it reads the same in a dark theme
        "plot_bgcolor": "white",
        "margin": {"l": 65, "r": 20, "t": 60, "b": 55},
        "title": {"x": 0.02, "font": {"size": 15}},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "scene": {f"{axis}axis": {"title": _AXIS_TITLE} for axis in "xyz"},
    }
)


def styled(figure: go.Figure) -> go.Figure:
    """Swap plotly's default template, which adds 7 kB to each figure, for ours."""
    figure.layout.template = TEMPLATE
    return figure.update_layout(height=figure.layout.height or HEIGHT)


def bundle(figure: go.Figure) -> dict[str, object]:
    """A figure as Jupyter stores it. `make notebooks` adds a PNG, for readers with no plotly."""
    return {"application/vnd.plotly.v1+json": json.loads(styled(figure).to_json()) | {"config": CONFIG}}


def show(figure: go.Figure) -> None:
    display(bundle(figure), raw=True)
