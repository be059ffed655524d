"""A toy of the distant token problem, and a trained FuseFormer's attention laid over its image."""

import math

import ipywidgets
import numpy as np
import plotly.graph_objects as go
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from handkit.course.widgets.controls import panel, slider
from handkit.heatmaps import GRID
from handkit.viz import PALETTE, gallery, heatmaps
from handkit.viz.pictures import image_trace

TOY_TOKENS, TOY_WIDTH = 16, 64


def toy_attention(gap_degrees: float, sharpness: float = 1) -> Float[Tensor, "16 16"]:
    """Left tokens attend to right ones. Right token i is left token i, turned toward an unrelated vector."""
    left, unrelated = torch.randn(2, TOY_TOKENS, TOY_WIDTH, generator=torch.Generator().manual_seed(0))
    gap = math.radians(gap_degrees)
    right = math.cos(gap) * left + math.sin(gap) * unrelated
    return (sharpness * left @ right.T / math.sqrt(TOY_WIDTH)).softmax(dim=-1)


def gap_sliders() -> ipywidgets.VBox:
    """The gap between the two hands' tokens, and a factor on the scores."""
    gap, sharpness = slider("gap (°)", 60, 0, 90, 1), slider("score factor", 1, 0, 8, 0.1)
    blank = {"": torch.zeros(TOY_TOKENS, TOY_TOKENS)}
    figure = heatmaps(blank, x="right token (key)", y="left token (query)", unit="attention weight")
    figure.update_layout(width=480, coloraxis={"cmin": 0, "cmax": 1})

    def redraw(gap: float, sharpness: float) -> None:
        weights = toy_attention(gap, sharpness)
        figure.data[0].z = weights.tolist()
        figure.layout.title.text = f"{weights.diagonal().mean():.0%} of the weight is on the true match"

    return panel([gap, sharpness], figure, redraw)


def attention_figure(
    image: UInt8[Tensor, "size size 3"], weights: Float[Tensor, "64 129"], x: int, y: int
) -> go.Figure:
    """Where the JoinToken of cell (x, y) looks among the SimToken's two lists of cells."""
    figure = gallery([image] * 3, ["the query's cell", "first input", "second input"])
    figure.add_scatter(mode="lines", line={"color": PALETTE[7], "width": 3}, showlegend=False, row=1, col=1)
    _show_attention(figure, image, weights, x, y)
    return figure


def _show_attention(figure: go.Figure, image: Tensor, weights: Tensor, x: int, y: int) -> None:
    cell, row = len(image) // GRID, weights[y * GRID + x]
    both = row[1:].view(2, GRID, GRID)
    for index, name in enumerate(("first", "second")):
        strength = np.kron((both[index] / both.max()).numpy(), np.ones((cell, cell)))[..., None]
        glow = 0.7 * strength * [240, 228, 66] + (0.45 - 0.15 * strength) * image.numpy()
        figure.data[1 + index].source = image_trace(glow.astype(np.uint8)).source
        figure.layout.annotations[1 + index].text = f"on the {name} input: {both[index].sum():.0%}"
    figure.data[3].update(
        x=[(x + step) * cell - 0.5 for step in (0, 1, 1, 0, 0)],
        y=[(y + step) * cell - 0.5 for step in (0, 0, 1, 1, 0)],
    )
    figure.layout.title.text = (
        f"Cross-attention from cell ({x}, {y}). Brightest cell: {both.max():.1%}. Class token: {row[0]:.1%}"
    )


def attention_sliders(
    image: UInt8[Tensor, "size size 3"], maps: dict[str, Float[Tensor, "64 129"]], x: int = 4, y: int = 4
) -> ipywidgets.VBox:
    """Choose one of the named cross-attention maps and a query cell, over `attention_figure`."""
    image, maps = image.clone(), {name: weights.detach().clone() for name, weights in maps.items()}
    which = ipywidgets.Dropdown(options=list(maps), description="FuseFormer")
    across, down = slider("cell x", x, 0, GRID - 1, 1), slider("cell y", y, 0, GRID - 1, 1)
    figure = attention_figure(image, maps[which.value], x, y)
    return panel(
        [across, down, which], figure, lambda x, y, name: _show_attention(figure, image, maps[name], x, y)
    )
