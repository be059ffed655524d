"""Clouds of features, flattened to two dimensions, in panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from handkit.viz.disk import disk
from handkit.viz.meshes import to_array
from handkit.viz.style import styled
from handkit.viz.text import plain_text

SYMBOLS = ("circle", "triangle-up", "square", "x-thin")  # so that colour is never the only cue


def clouds(
    panels: dict[str, dict[str, Any]], colours: Sequence[str], title: str = "", in_disk: bool = False
) -> go.Figure:
    """Each panel has the same named sets of (n, 2) points, up to four."""
    figure = make_subplots(
        1, len(panels), subplot_titles=list(map(plain_text, panels)), horizontal_spacing=0.06
    )
    for column, sets in enumerate(panels.values(), start=1):
        for (name, points), colour, symbol in zip(sets.items(), colours, SYMBOLS, strict=False):
            x, y = to_array(points).astype(np.float32).T
            line = {"color": colour, "width": 1.2 if symbol == "x-thin" else 0}
            marker = {"color": colour, "symbol": symbol, "size": 5, "line": line}
            trace = go.Scatter(
                x=x, y=y, mode="markers", marker=marker, name=plain_text(name), legendgroup=name
            )
            figure.add_trace(trace.update(showlegend=column == 1), row=1, col=column)
        figure.update_yaxes(scaleanchor=f"x{column}" if column > 1 else "x", col=column)
    figure.update_xaxes(title="first principal component").update_yaxes(
        title="second principal component", col=1
    )
    if in_disk:
        plain = disk([]).layout
        figure.add_shape(plain.shapes[0], row=1, col="all")
        figure.update_xaxes(plain.xaxis).update_yaxes(plain.yaxis.update(scaleanchor=None).to_plotly_json())
    legend = {"orientation": "h", "y": -0.2, "itemsizing": "constant"}
    figure.update_layout(title=plain_text(title), legend=legend, height=470, margin={"t": 75})
    return styled(figure.update_annotations(font_size=13))
