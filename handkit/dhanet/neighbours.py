"""Find each point's nearest neighbours in the ball or in flat space, and read features at them."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

Indices = Int[Tensor, "batch queries k"]

SCORES_AT_ONCE = 2**24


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
        return _nearest_by_topk(queries, points, k, c)


def _nearest_on_cpu(queries: Tensor, points: Tensor, k: int, c: float) -> Indices:
    from handkit.dhanet.selection import select_smallest

    x, y = queries.double(), points.double()
    xx, yy = x.square().sum(-1, keepdim=True), y.square().sum(-1, keepdim=True)
    left = torch.cat([x, xx, torch.ones_like(xx)], -1)
    right = torch.cat([-2 * y, torch.ones_like(yy), yy], -1) / (1 - c * yy)
    indices = torch.empty(*queries.shape[:2], k, dtype=torch.int64)
    rows = max(64, 2**18 // points.shape[1])
    for sample in range(len(points)):
        for block, out in zip(left[sample].split(rows), indices[sample].split(rows), strict=True):
            select_smallest((block @ right[sample].T).numpy(), out.numpy())
    return indices


def _nearest_by_topk(queries: Tensor, points: Tensor, k: int, c: float) -> Indices:
    # Distances by matrix product lose a tight cluster in float32, and Apple GPUs have no float64.
    if points.device.type == "cuda":
        dtype, mode, cost = torch.float64, "use_mm_for_euclid_dist", 1
    else:
        dtype, mode, cost = torch.float32, "donot_use_mm_for_euclid_dist", points.shape[-1]
    queries, points = queries.to(dtype), points.to(dtype)
    stretch = (1 - c * points.square().sum(-1)).rsqrt()[:, None]
    rows = max(1, SCORES_AT_ONCE // max(1, stretch.numel() * cost))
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
    features: Float[Tensor, "batch points dim"],
    indices: Indices,
    weights: Float[Tensor, "batch queries k"] | None = None,
) -> Float[Tensor, "batch queries dim"]:
    """The (weighted) sum over each neighbourhood, without building the (batch, queries, k, dim) tensor."""
    if features.device.type == "mps":  # older versions of torch have no embedding_bag there
        picked = gather(features, indices)
        return (picked if weights is None else picked * weights[..., None]).sum(2)
    sums = F.embedding_bag(
        _rows(features, indices).flatten(0, 1),
        features.flatten(0, 1),
        mode="sum",
        per_sample_weights=None if weights is None else weights.flatten(0, 1),
    )
    return sums.view(*indices.shape[:2], features.shape[-1])
