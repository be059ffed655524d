"""Find each point's nearest neighbours in the ball or in flat space, and read features at them."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

Indices = Int[Tensor, "batch queries k"]

CPU_SCORES_AT_ONCE = 2**18  # small enough to stay in the cache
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

    indices = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    rows = max(128, CPU_SCORES_AT_ONCE // points.shape[1])
    arrays = zip(queries.numpy(), points.numpy(), stretch.numpy(), indices.numpy(), strict=True)
    for sample, (its_queries, its_points, its_stretch, out) in enumerate(arrays):
        for start in range(0, len(out), rows):
            block = slice(start, start + rows)
            bounds = left[sample, block] @ right[sample].T
            select_nearest(bounds.numpy(), its_queries[block], its_points, its_stretch, out[block])
    return indices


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
    return torch.cat([block.topk(k, largest=False).indices for block in scores], 1)


def _rows(features: Tensor, indices: Indices) -> Indices:
    """The indices as row numbers of the features with batch and points flattened."""
    return indices + features.shape[1] * torch.arange(len(features), device=indices.device)[:, None, None]


def gather(
    features: Float[Tensor, "batch points dim"], indices: Indices
) -> Float[Tensor, "batch queries k dim"]:
    picked = features.flatten(0, 1).index_select(0, _rows(features, indices).flatten())
    return picked.view(*indices.shape, features.shape[-1])


def neighbour_sum(
    features: Float[Tensor, "batch points dim"], indices: Indices
) -> Float[Tensor, "batch queries dim"]:
    """The sum over each neighbourhood. On the CPU, the (batch, queries, k, dim) tensor is never built."""
    if features.device.type != "cpu":
        return gather(features, indices).sum(2)
    sums = _BagSum.apply(features.flatten(0, 1), _rows(features, indices).flatten(0, 1))
    return sums.view(*indices.shape[:2], features.shape[-1])


class _BagSum(torch.autograd.Function):
    """embedding_bag with a backward pass that needs no sort, in float32 or float64."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        ctx.shape = features.shape
        return F.embedding_bag(rows, features.detach(), mode="sum")

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        from handkit.dhanet.kernels import scatter_sum

        total = gradient.new_zeros(ctx.shape)
        scatter_sum(gradient.detach().contiguous().numpy(), ctx.saved_tensors[0].numpy(), total.numpy())
        return total, None
