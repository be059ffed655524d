"""2.5D heatmaps: each joint is a distribution over 8x8x8 cells, indexed (depth, y, x)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

GRID = 8  # feature maps are GRID by GRID in every preset


@dataclass(frozen=True)
class HeatmapGrid:
    """Where the cells lie. The defaults are those of EANet's released code."""

    cell_px: int = 32
    first_cell_px: float = 0.0  # the pixel that cell 0 stands for
    depth_span: float = 0.3  # metres about the wrist

    def to_cells(self, pixels: Tensor) -> Tensor:
        return (pixels - self.first_cell_px) / self.cell_px

    def to_px(self, cells: Tensor) -> Tensor:
        return cells * self.cell_px + self.first_cell_px

    def targets(
        self, pixels: Float[Tensor, "*batch 2"], behind_wrist: Float[Tensor, "*batch"]
    ) -> tuple[Float[Tensor, "*batch 3"], Bool[Tensor, "*batch"]]:
        """The nearest (x, y, depth) that a heatmap can express, and whether the point is in view."""
        cells = torch.cat(
            [self.to_cells(pixels), (behind_wrist[..., None] / self.depth_span + 0.5) * GRID], dim=-1
        )
        return cells.clamp(0, GRID - 1), ((cells[..., :2] > -1) & (cells[..., :2] < GRID)).all(dim=-1)


def soft_argmax(logits: Float[Tensor, "*batch 8 8 8"]) -> Float[Tensor, "*batch 3"]:
    """The expected (x, y, depth) cell, each from 0 to 7."""
    return _expectation(logits, power=1)


def blur(logits: Float[Tensor, "*batch joints 8 8 8"]) -> Float[Tensor, "*batch"]:
    """How unsure the joints are across the image: a standard deviation in cells, 0 for a perfect heatmap."""
    variance = (_expectation(logits, power=2) - _expectation(logits, power=1) ** 2)[..., :2]
    return (variance.mean(dim=(-1, -2)) - 1 / 6).relu().sqrt()  # sharing between two cells alone gives 1/6


def _expectation(logits: Tensor, power: int) -> Tensor:
    index = torch.arange(GRID, dtype=torch.float32, device=logits.device) ** power
    with torch.autocast(logits.device.type, enabled=False):
        return logits.float().flatten(-3).softmax(dim=-1) @ torch.cartesian_prod(index, index, index).flip(-1)


def spread_over_cells(joints: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 8 8 8"]:
    """The distribution on the eight nearest cells whose expectation is the given (x, y, depth)."""
    x, y, depth = (1 - (joints[..., None] - torch.arange(GRID, device=joints.device)).abs()).relu().unbind(-2)
    return depth[..., :, None, None] * y[..., None, :, None] * x[..., None, None, :]


def cell_entropy(
    logits: Float[Tensor, "*batch 8 8 8"], joints: Float[Tensor, "*batch 3"]
) -> Float[Tensor, "*batch"]:
    """Cross-entropy with `spread_over_cells`. Unlike a loss on the expectation, it asks for a single peak."""
    return -(spread_over_cells(joints).flatten(-3) * logits.float().flatten(-3).log_softmax(dim=-1)).sum(
        dim=-1
    )


def standardise(joints: Float[Tensor, "batch n 3"]) -> Float[Tensor, "batch n 3"]:
    """Heatmap joints without their place in the crop or their size in it."""
    centred = joints - joints.mean(dim=1, keepdim=True)
    size = centred[..., :2].square().mean(dim=(1, 2), keepdim=True).sqrt() + 0.1
    return torch.cat([centred[..., :2] / size, centred[..., 2:]], dim=-1)


def sample_at(
    features: Float[Tensor, "batch width height height"], cells: Float[Tensor, "batch n 2"]
) -> Float[Tensor, "batch n width"]:
    """Bilinear samples at (x, y) cells, counted from 0."""
    grid = (2 * cells / (features.shape[-1] - 1) - 1)[:, None]
    return F.grid_sample(features.float(), grid, align_corners=True)[:, :, 0].mT
