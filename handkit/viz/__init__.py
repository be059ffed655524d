"""Arrays or DataFrames in, plotly figures out."""

from handkit.viz.curves import curves, live_curves
from handkit.viz.meshes import hand_traces, mesh_trace, scene, skeleton_trace, xyz_mm
from handkit.viz.pictures import gallery, heatmaps
from handkit.viz.style import HAND_COLOURS, OBJECT_COLOUR, PALETTE, TRUTH_COLOUR, show
from handkit.viz.text import plain_text

__all__ = [
    "HAND_COLOURS",
    "OBJECT_COLOUR",
    "PALETTE",
    "TRUTH_COLOUR",
    "curves",
    "gallery",
    "hand_traces",
    "heatmaps",
    "live_curves",
    "mesh_trace",
    "plain_text",
    "scene",
    "show",
    "skeleton_trace",
    "xyz_mm",
]
