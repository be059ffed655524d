"""Find each point's nearest neighbours in the ball or in flat space, and read features at them."""

from itertools import product
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

Points = Float[Tensor, "batch points dim"]
Indices = Int[Tensor, "batch queries k"]
PerNeighbour = Float[Tensor, "batch queries k"]

CPU_SCORES_AT_ONCE = 2**20  # fits in the cache, and is tall enough for threads to share out by rows
GPU_SCORES_AT_ONCE = 2**25


def check_k(k: int) -> None:
    if k < 1:
        raise ValueError(f"k is the number of neighbours and must be at least 1, got {k}")


def check_points(x: Tensor, dim: int, name: str) -> None:
    if x.ndim != 3 or x.shape[-1] != dim:
        raise ValueError(f"{name} must have shape (batch, points, {dim}), got {tuple(x.shape)}")


@torch.no_grad()
def nearest(
    queries: Float[Tensor, "batch queries dim"],
    points: Float[Tensor, "batch points dim"],
    k: int,
    c: float = 0.0,
) -> Indices:
    """Each query's k nearest points by geodesic distance in the ball of curvature -c, nearest first.

    For a fixed query x, geodesic distance grows with |x - y|² / (1 - c|y|²), so that is what is ranked.
    """
    check_k(k)
    if k > points.shape[1]:
        raise ValueError(
            f"k = {k} is above the number of points, {points.shape[1]}: lower k or pass more points"
        )
    with torch.autocast(points.device.type, enabled=False):
        if points.device.type == "cpu":
            return _nearest_on_cpu(queries, points, k, c)
        return _nearest_by_topk(queries, points, k, c, use_float64=points.device.type == "cuda")


def _nearest_on_cpu(queries: Tensor, points: Tensor, k: int, c: float) -> Indices:
    from handkit.dhanet.kernels import select_nearest

    dtype = torch.promote_types(points.dtype, torch.float32)
    queries, points = (x.detach().to(dtype).contiguous() for x in (queries, points))
    stretch = 1 / (1 - c * torch.linalg.vector_norm(points, dim=-1) ** 2)

    # One float32 matrix product gives every score, but rounding would scramble a tight cluster. Shrinking
    # the squares by the worst rounding error makes each a lower bound, from which the kernel gets it exactly.
    shrink = 1 - 2 * (points.shape[-1] + 8) * torch.finfo(torch.float32).eps
    centre = points.mean(1, keepdim=True)
    x, y = (queries - centre).float(), (points - centre).float()
    xx, yy = (shrink * torch.linalg.vector_norm(z, dim=-1, keepdim=True) ** 2 for z in (x, y))
    left = torch.cat([x.mul_(-2), xx, torch.ones_like(xx)], -1)
    right = torch.cat([y, torch.ones_like(yy), yy], -1).mul_(stretch.float()[..., None])

    indices = np.empty((*queries.shape[:2], k), np.int64)
    rows = max(128, CPU_SCORES_AT_ONCE // points.shape[1])
    samples = max(1, rows // max(1, queries.shape[1]))  # small sets share one product
    for first, start in product(range(0, len(points), samples), range(0, queries.shape[1], rows)):
        some, block = slice(first, first + samples), slice(start, start + rows)
        bounds = left[some, block] @ right[some].mT
        arrays = (x.numpy() for x in (bounds, queries[some, block], points[some], stretch[some]))
        for arguments in zip(*arrays, indices[some, block], strict=True):
            select_nearest(*arguments)
    return torch.from_numpy(indices)


def _nearest_by_topk(queries: Tensor, points: Tensor, k: int, c: float, use_float64: bool) -> Indices:
    # Distances by matrix product lose a tight cluster in float32, and Apple GPUs have no float64.
    if use_float64:
        dtype, mode, cost = torch.float64, "use_mm_for_euclid_dist", 1
    else:
        dtype, mode, cost = torch.float32, "donot_use_mm_for_euclid_dist", points.shape[-1]
    queries, points = queries.to(dtype), points.to(dtype)
    stretch = (1 - c * points.square().sum(-1)).rsqrt()[:, None]
    rows = max(1, GPU_SCORES_AT_ONCE // max(1, stretch.numel() * cost))
    scores = (torch.cdist(block, points, compute_mode=mode) * stretch for block in queries.split(rows, 1))
    return torch.cat([block.float().topk(k, largest=False).indices for block in scores], 1)


def _rows(features: Tensor, indices: Indices) -> Int[Tensor, " pairs"]:
    """The indices as row numbers of the features with batch and points flattened."""
    if indices.is_cpu and indices.numel():  # the kernels would read outside the features
        lowest, highest = indices.aminmax()
        if lowest < 0 or highest >= features.shape[1]:
            raise ValueError(f"indices must lie from 0 to {features.shape[1] - 1}, got {lowest} to {highest}")
    first_rows = features.shape[1] * torch.arange(len(features), device=indices.device)
    return (indices + first_rows[:, None, None]).flatten()


def gather(features: Points, indices: Indices) -> Float[Tensor, "batch queries k dim"]:
    picked = features.flatten(0, 1).index_select(0, _rows(features, indices))
    return picked.view(*indices.shape, features.shape[-1])


def neighbour_sum(features: Points, indices: Indices, weights: PerNeighbour | None = None) -> Points:
    """The weighted sum over each neighbourhood. On the CPU, nothing of shape (..., k, dim) is built."""
    weights = features.new_ones(indices.shape) if weights is None else weights
    if not features.is_cpu:
        return (weights[..., None] * gather(features, indices)).sum(2)
    batch, queries, k = indices.shape
    owners = torch.arange(batch * queries)[:, None].expand(-1, k).flatten()
    sums = _AddRows.apply(
        weights.flatten(), features.flatten(0, 1), _rows(features, indices), owners, batch * queries
    )
    return sums.view(batch, queries, features.shape[-1])


def neighbour_dots(a: Points, of_a: Indices, b: Points, of_b: Indices) -> PerNeighbour:
    """The dot product of each neighbour in `a` with the neighbour of the same rank in `b`."""
    if not a.is_cpu:
        return (gather(a, of_a) * gather(b, of_b)).sum(-1)
    return _DotRows.apply(a.flatten(0, 1), _rows(a, of_a), b.flatten(0, 1), _rows(b, of_b)).view(of_a.shape)


class _AddRows(torch.autograd.Function):
    """`count` rows of zeros, with weights * a[i] added to rows j."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, a: Tensor, i: Tensor, j: Tensor, count: int) -> Tensor:
        from handkit.dhanet.kernels import add_rows

        ctx.save_for_backward(weights, a, i, j)
        out = a.new_zeros(count, a.shape[1])
        add_rows(*_arrays(weights, a, i, j, out))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weights, a, i, j = ctx.saved_tensors
        on_weights = _DotRows.apply(a, i, gradient, j) if ctx.needs_input_grad[0] else None
        return on_weights, _AddRows.apply(weights, gradient, j, i, len(a)), None, None, None


class _DotRows(torch.autograd.Function):
    """(a[i] * b[j]).sum(1)."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> Tensor:
        from handkit.dhanet.kernels import dot_rows

        ctx.save_for_backward(a, i, b, j)
        out = a.new_empty(len(i))
        dot_rows(*_arrays(a, i, b, j, out))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        a, i, b, j = ctx.saved_tensors
        return (
            _AddRows.apply(gradient, b, j, i, len(a)),
            None,
            _AddRows.apply(gradient, a, i, j, len(b)),
            None,
        )


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
