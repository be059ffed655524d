"""Move, turn and flip a crop, and watch its labels follow."""

from copy import deepcopy

import ipywidgets
import numpy as np
import plotly.graph_objects as go
from PIL import Image

from handkit.course.widgets.controls import panel, slider
from handkit.data import Crop, Sample, cropped_sample
from handkit.viz import PALETTE, gallery
from handkit.viz.pictures import image_trace, skeleton_px_trace

SIZE = 256


def crop_figure(frame: Sample, crop: Crop) -> go.Figure:
    """A whole frame with the crop's outline, beside the crop with its own labels."""
    images = [frame.image, np.zeros((SIZE, SIZE, 3), np.uint8)]
    captions = ["the frame; the dot marks the crop's top-left corner", "the crop, with its own labels"]
    figure = gallery(images, captions, "From frame to crop", joints_px=[frame.joints_px] * 2)
    look = {"line": {"color": PALETTE[2], "width": 3}, "marker": {"size": [12, 0, 0, 0, 0], "opacity": 1}}
    figure.add_scatter(mode="lines+markers", name="crop", **look, row=1, col=1)
    _show_crop(figure, frame, crop)
    return figure


def _show_crop(figure: go.Figure, frame: Sample, crop: Crop, red_gain: float = 1) -> None:
    sample = cropped_sample(Image.fromarray(frame.image.numpy()), frame, crop, SIZE)
    pixels = (sample.image.numpy() * [red_gain, 1, 1]).clip(0, 255).astype(np.uint8)
    corners = np.array([[0, 1, 1, 0, 0], [0, 0, 1, 1, 0]]) * SIZE - 0.5
    x, y, _ = np.linalg.solve(crop.matrix(SIZE), np.vstack([corners, np.ones(5)]))
    _, *in_frame, picture, right, left, outline = figure.data
    picture.source = image_trace(pixels).source
    outline.update(x=x, y=y)
    for side, trace in enumerate((right, left)):
        skeleton = skeleton_px_trace(sample.joints_px[side], side)
        trace.update(x=skeleton.x, y=skeleton.y, visible=bool(sample.present[side]))
        in_frame[side].visible = bool(frame.present[side])


def crop_sliders(frame: Sample, start: Crop) -> ipywidgets.VBox:
    """A control for each kind of augmentation, over `crop_figure`."""
    frame = deepcopy(frame)
    controls = [
        slider("scale", 1, 0.5, 1.5, 0.05),
        slider("turn (°)", 0, -60, 60, 5),
        slider("shift x (px)", 0, -100, 100, 5),
        slider("shift y (px)", 0, -100, 100, 5),
        slider("red gain", 1, 0.8, 1.2, 0.02),
        ipywidgets.Checkbox(False, description="flip"),
    ]
    figure = crop_figure(frame, start)

    def redraw(scale: float, degrees: float, dx: float, dy: float, red_gain: float, flip: bool) -> None:
        crop = Crop(start.x + dx, start.y + dy, start.side * scale, degrees, flip)
        _show_crop(figure, frame, crop, red_gain)

    return panel(controls, figure, redraw)
