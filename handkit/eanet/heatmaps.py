"""2.5D heatmaps: each joint is a distribution over 8x8x8 cells, indexed (depth, y, x)."""

import torch
from jaxtyping import Float
from torch import Tensor

from handkit.eanet.config import EANetConfig
from handkit.eanet.fuseformer import GRID


def soft_argmax(logits: Float[Tensor, "*batch 8 8 8"]) -> Float[Tensor, "*batch 3"]:
    """The expected (x, y, depth) cell, each from 0 to 7."""
    index = torch.arange(GRID, dtype=torch.float32, device=logits.device)
    cells = torch.cartesian_prod(index, index, index).flip(-1)
    return logits.flatten(-3).softmax(dim=-1) @ cells


def spread_over_cells(joints: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 8 8 8"]:
    """The distribution on the eight nearest cells whose expectation is the given (x, y, depth)."""
    x, y, depth = (1 - (joints[..., None] - torch.arange(GRID, device=joints.device)).abs()).relu().unbind(-2)
    return depth[..., :, None, None] * y[..., None, :, None] * x[..., None, None, :]


def px_to_cells(pixels: Tensor, config: EANetConfig) -> Tensor:
    return (pixels - config.first_cell_px) / config.backbone.stride


def cells_to_px(cells: Tensor, config: EANetConfig) -> Tensor:
    return cells * config.backbone.stride + config.first_cell_px


def depth_to_cells(metres_behind_wrist: Tensor, config: EANetConfig) -> Tensor:
    return (metres_behind_wrist / config.depth_span + 0.5) * GRID
