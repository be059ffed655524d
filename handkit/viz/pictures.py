"""Photos and matrices, in rows of panels."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from PIL import Image
from plotly.subplots import make_subplots

from handkit.hands import BONES, SIDES
from handkit.viz.meshes import to_array
from handkit.viz.style import HAND_COLOURS, SCALE, styled
from handkit.viz.text import plain_text

PANEL_PX = 380  # the tallest that a gallery draws a picture


def image_trace(image: Any) -> go.Image:
    """An RGB picture, stored as a JPEG to keep notebooks small."""
    encoded = io.BytesIO()
    Image.fromarray(to_array(image)).save(encoded, "JPEG", quality=88)
    source = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    shrunk = len(to_array(image)) > PANEL_PX  # without smoothing, it would then lose its thin lines
    return go.Image(source=source, hoverinfo="x+y", zsmooth="fast" if shrunk else False)


def skeleton_px_trace(joints_px: Any, side: int, legend: bool = False) -> go.Scatter:
    points = np.vstack([to_array(joints_px), np.full(2, np.nan)])  # NaN lifts the pen
    x, y = points[[joint for bone in BONES for joint in (*bone, 21)]].astype(np.float32).T
    look = {"line": {"color": HAND_COLOURS[side], "width": 2}, "marker": {"size": 3, "color": "white"}}
    trace = go.Scatter(x=x, y=y, mode="lines+markers", **look)
    return trace.update(name=f"{SIDES[side]} hand", legendgroup=SIDES[side], showlegend=legend)


def gallery(
    images: Sequence[Any],
    captions: Sequence[str] = (),
    title: str = "",
    columns: int = 6,
    joints_px: Any = None,
    present: Any = None,
) -> go.Figure:
    """Pictures in a grid, with the skeletons of their present hands if `joints_px` (images, 2, 21, 2) is given."""
    columns = min(columns, len(images))
    rows = -(-len(images) // columns)
    row_height = min(760 // columns, PANEL_PX) + (26 if captions else 4)
    gaps = {"horizontal_spacing": 0.01, "vertical_spacing": (26 if captions else 4) / (rows * row_height)}
    figure = make_subplots(rows, columns, subplot_titles=list(map(plain_text, captions)), **gaps)
    named: set[int] = set()
    for index, image in enumerate(images):
        cell = {"row": index // columns + 1, "col": index % columns + 1}
        height, width = to_array(image).shape[:2]
        figure.add_trace(image_trace(image), **cell)
        figure.update_xaxes(range=[-0.5, width - 0.5], **cell)
        figure.update_yaxes(range=[height - 0.5, -0.5], **cell)
        for side in range(2) if joints_px is not None else ():
            if present is None or present[index][side]:
                figure.add_trace(skeleton_px_trace(joints_px[index][side], side, side not in named), **cell)
                named.add(side)
    figure.update_xaxes(visible=False, constrain="domain").update_yaxes(visible=False, constrain="domain")
    margin = {"l": 5, "r": 5, "t": 65 if captions else 45, "b": 30 if named else 5}
    figure.update_layout(
        title=plain_text(title), height=rows * row_height + margin["t"] + margin["b"], margin=margin
    )
    figure.update_layout(legend={"orientation": "h", "y": 0, "yanchor": "top"})
    return styled(figure.update_annotations(font_size=12))


def heatmaps(
    matrices: dict[str, Any], title: str = "", x: str = "", y: str = "", unit: str = ""
) -> go.Figure:
    """Matrices side by side on one colour scale, row 0 on top. `x` and `y` name the axes, `unit` the colours."""
    figure = make_subplots(
        1, len(matrices), subplot_titles=list(map(plain_text, matrices)), horizontal_spacing=0.06
    )
    for column, matrix in enumerate(matrices.values(), start=1):
        figure.add_trace(
            go.Heatmap(z=to_array(matrix).astype(np.float32), coloraxis="coloraxis"), row=1, col=column
        )
    figure.update_xaxes(title=x, zeroline=False)
    figure.update_yaxes(autorange="reversed", zeroline=False).update_yaxes(title=y, col=1)
    bar = {"title": {"text": unit, "side": "right"}, "thickness": 14}
    figure.update_layout(
        title=plain_text(title),
        coloraxis={"colorscale": SCALE, "colorbar": bar},
        margin={"t": 75, "l": 60, "b": 55},
    )
    return styled(figure.update_annotations(font_size=13))
