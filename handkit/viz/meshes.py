"""Hands and objects in 3D. Points come in metres in the camera frame, and are drawn in millimetres."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import plotly.graph_objects as go

from handkit.hands import BONES, JOINT_NAMES, SIDES
from handkit.viz.style import HAND_COLOURS, OBJECT_COLOUR, SCALE, styled
from handkit.viz.text import plain_text

LIGHTING = {
    "ambient": 0.45,
    "diffuse": 0.6,
    "specular": 0.15,
    "facenormalsepsilon": 0,
    "vertexnormalsepsilon": 0,
}
# Plotly reads a light's position in clip space, where z just past 1 wraps round to far behind the viewer.
# So this light shines over the viewer's left shoulder, however the scene is turned.
LIGHT = {"x": 0.6, "y": -1.2, "z": 1.0005}
HALF_VIEW = (0.56, 0.33)  # the tangents, across and up, that a box may fill and leave room for its labels


def xyz_mm(points: Any) -> dict[str, np.ndarray]:
    """The `x`, `y` and `z` of a trace, from an array or tensor in metres."""
    return dict(zip("xyz", 1000 * to_array(points).astype(np.float32).T, strict=True))


def to_array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def mesh_trace(
    vertices: Any,
    faces: Any,
    colour: str = OBJECT_COLOUR,
    name: str = "",
    opacity: float = 1,
    values: Any = None,
    unit: str = "",
) -> go.Mesh3d:
    """A surface in one colour, or coloured by `values`, one for each vertex, whose colour bar is titled `unit`."""
    i, j, k = to_array(faces).astype(np.uint16).T
    trace = go.Mesh3d(
        **xyz_mm(vertices), i=i, j=j, k=k, name=plain_text(name), opacity=opacity, lighting=LIGHTING
    )
    trace.update(lightposition=LIGHT, hoverinfo="name", showlegend=bool(name))
    if values is None:
        return trace.update(color=colour)
    bar = {"title": {"text": unit, "side": "right"}, "thickness": 14, "len": 0.7}
    return trace.update(
        intensity=to_array(values).astype(np.float32), colorscale=SCALE, colorbar=bar, showlegend=False
    )


def skeleton_trace(joints: Any, colour: str = "#000000", name: str = "") -> go.Scatter3d:
    """21 joints and their bones. Hovering names a joint."""
    path = [joint for bone in BONES for joint in (*bone, 21)]
    points = np.vstack([to_array(joints), np.full(3, np.nan)])[path]  # NaN lifts the pen
    labels = [f"{joint}: {JOINT_NAMES[joint]}" if joint < 21 else "" for joint in path]
    look = {"line": {"color": colour, "width": 5}, "marker": {"color": colour, "size": 3}}
    return go.Scatter3d(
        **xyz_mm(points), **look, text=labels, hoverinfo="text", name=plain_text(name), showlegend=bool(name)
    )


def scene(
    traces: Sequence[Any],
    title: str = "",
    eye: Sequence[float] = (0.45, -0.35, -1.75),
    up: Sequence[float] = (0, -1, 0),
    margin_mm: float = 10,
) -> go.Figure:
    """Traces in a box with equal, fixed axes. By default it is seen from near the camera that took the photo."""
    spans = [np.concatenate([np.asarray(trace[axis], float) for trace in traces]) for axis in "xyz"]
    ranges = np.array([[np.nanmin(span) - margin_mm, np.nanmax(span) + margin_mm] for span in spans])
    sides, on_screen = _fit_box(np.ptp(ranges, axis=1), np.array(eye, float), np.array(up, float))
    layout = {
        **{
            f"{axis}axis": {
                "title": f"{axis} (mm)",
                "range": limits,
                "tickvals": _ticks(limits, wanted=2 + int(2.5 * length)),
                "tickangle": 0,
                "tickfont": {"size": 11},
                "zeroline": False,
                "gridcolor": "#dddddd",
                "showspikes": False,
            }
            for axis, limits, length in zip("xyz", ranges.tolist(), on_screen, strict=True)
        },
        "aspectratio": dict(zip("xyz", sides.tolist(), strict=True)),
        "camera": {"eye": dict(zip("xyz", eye, strict=True)), "up": dict(zip("xyz", up, strict=True))},
        "dragmode": "orbit",  # the default would turn z upward at the first drag
    }
    margin = {"l": 0, "r": 0, "t": 40, "b": 0}
    figure = go.Figure(traces).update_layout(
        scene=layout, title=plain_text(title), height=460, margin=margin, uirevision=True
    )
    return styled(figure.update_layout(legend={"x": 0.01, "y": 0.97}))


def _ticks(limits: Sequence[float], wanted: int) -> list[float]:
    """Round values within a range. Plotly's own choice leaves a foreshortened axis one tick, which gives no scale."""
    inset = 0.04 * (limits[1] - limits[0])  # at a corner, two axes' labels would meet
    low, high = limits[0] + inset, limits[1] - inset
    steps = 10 ** np.floor(np.log10(high - low)) * np.array([5, 2.5, 2, 1, 0.5, 0.25, 0.2, 0.1])
    choices = [step * np.arange(low // step + 1, high // step + 1) for step in steps]
    ticks = min((each for each in choices if len(each) > 1), key=lambda each: abs(len(each) - wanted))
    return (ticks[[0, -1]] if wanted == 2 else ticks).tolist()


def _fit_box(sides: np.ndarray, eye: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sides scaled so that all eight corners are in view, and how long each then looks."""
    distance = np.linalg.norm(eye)
    toward, across = eye / distance, np.cross(up, eye) / np.linalg.norm(np.cross(up, eye))
    screen = np.stack([across, np.cross(toward, across)], axis=1)
    corners = np.array(list(product((-0.5, 0.5), repeat=3))) * sides
    sides = sides * distance / (np.abs(corners @ screen) / HALF_VIEW + (corners @ toward)[:, None]).max()
    return sides, sides * np.linalg.norm(screen, axis=1)


def hand_traces(
    vertices: Any, faces: Any, present: Any = (True, True), opacity: float = 1
) -> list[go.Mesh3d]:
    """The present hands of a (2, 778, 3) array, in the course's colours."""
    return [
        mesh_trace(vertices[side], faces[side], HAND_COLOURS[side], f"{SIDES[side]} hand", opacity)
        for side in range(2)
        if present[side]
    ]
