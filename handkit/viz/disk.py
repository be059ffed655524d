"""Figures in the Poincaré disk of curvature -1. geoopt computes the geometry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
import torch
from jaxtyping import Float
from torch import Tensor

from handkit.dhanet.poincare import unit_ball
from handkit.viz.meshes import to_array
from handkit.viz.style import styled


def geodesics(
    starts: Float[Tensor, "lines 2"], ends: Float[Tensor, "lines 2"], steps: int = 65
) -> Float[Tensor, "lines steps 2"]:
    """Evenly spaced points along the shortest path from each start to its end."""
    along = torch.linspace(0, 1, steps, dtype=torch.float64)[:, None]
    return unit_ball(torch.float64).geodesic(along, starts.double()[:, None], ends.double()[:, None])


def lines_trace(lines: Any, colour: str, name: str = "", dash: str = "solid", width: float = 2) -> go.Scatter:
    """Separate curves, from an array of shape (lines, steps, 2)."""
    lifted = np.pad(to_array(lines), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)  # NaN lifts the pen
    x, y = lifted.reshape(-1, 2).astype(np.float32).T
    line = {"color": colour, "dash": dash, "width": width}
    return go.Scatter(x=x, y=y, mode="lines", line=line, name=name, showlegend=bool(name), hoverinfo="skip")


def points_trace(
    points: Any, colour: str, name: str = "", symbol: str = "circle", labels: Sequence[str] = ()
) -> go.Scatter:
    x, y = to_array(points).reshape(-1, 2).astype(np.float32).T
    trace = go.Scatter(x=x, y=y, marker={"color": colour, "symbol": symbol, "size": 11}, text=list(labels))
    outward = ["top center" if height >= 0 else "bottom center" for height in y]
    return trace.update(mode="markers+text", textposition=outward, name=name, showlegend=bool(name))


def disk(traces: Sequence[go.Scatter], title: str = "") -> go.Figure:
    """The traces inside the unit circle, on equal axes."""
    figure = go.Figure(list(traces))
    figure.add_shape(
        type="circle", x0=-1, y0=-1, x1=1, y1=1, fillcolor="#f3f7fa", line_width=1.5, layer="below"
    )
    axis = {"range": [-1.05, 1.05], "constrain": "domain", "showgrid": False, "zeroline": False, "dtick": 0.5}
    figure.update_xaxes(axis, title="x (ball radii)")
    figure.update_yaxes(axis, title="y (ball radii)", scaleanchor="x")
    return styled(figure.update_layout(title=title, height=470))
