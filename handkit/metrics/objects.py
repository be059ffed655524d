"""Hasson et al.'s measures of a held object, which DHANet reports. Inputs are metres."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from handkit.metrics.hands import check_metres

VOXEL = 0.005


def chamfer(a: Float[Tensor, "*batch n 3"], b: Float[Tensor, "*batch m 3"]) -> Float[Tensor, "*batch"]:
    """The mean squared distance to the nearest point of the other set, both ways summed, in the inputs' unit²."""
    nearest_b, nearest_a = _nearest(a, b), _nearest(b, a)
    return (a - nearest_b).square().sum(-1).mean(-1) + (b - nearest_a).square().sum(-1).mean(-1)


def _nearest(points: Tensor, others: Tensor) -> Tensor:
    x, y = points.detach(), others.detach()  # only the nearest pairs need a gradient
    if x.shape[-1] != 3 or y.shape[-1] != 3 or not (x.shape[-2] and y.shape[-2]):
        raise ValueError(
            f"Each set needs points with 3 coordinates; got {tuple(x.shape)} and {tuple(y.shape)}."
        )
    if x.is_cpu:
        from handkit.metrics.kernels import nearest_of

        batch = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        x, y = (z.expand(*batch, -1, 3).mT.reshape(-1, 3, z.shape[-2]).float().contiguous() for z in (x, y))
        index = torch.from_numpy(nearest_of(x.numpy(), y.numpy())).long().view(*batch, x.shape[-1])
    else:
        centre = y.mean(dim=-2, keepdim=True)
        x, y = x - centre, y - centre
        index = (y.square().sum(-1)[..., None, :] - 2 * x @ y.mT).argmin(dim=-1)
    return others.take_along_dim(index[..., None], dim=-2)


def chamfer_mm2(
    predicted: Float[Tensor, "*batch n 3"], true: Float[Tensor, "*batch m 3"]
) -> Float[Tensor, "*batch"]:
    """The papers' "object error". It is squared, so twice as far is four times as much."""
    check_metres(predicted, "The predicted points")
    check_metres(true, "The true points")
    return 1e6 * chamfer(predicted, true)


def inside(
    points: Float[Tensor, "n 3"], vertices: Float[Tensor, "v 3"], faces: Int[Tensor, "f 3"]
) -> Bool[Tensor, " n"]:
    """Which points a closed mesh encloses."""
    return _inside_columns(points[:, :2], points[:, 2:], vertices, faces)[:, 0]


def penetration_mm(
    hand: Float[Tensor, "n 3"], object_vertices: Float[Tensor, "v 3"], object_faces: Int[Tensor, "f 3"]
) -> float:
    """The depth of the hand vertex that lies deepest inside the object, or 0."""
    _check_solid(object_vertices, object_faces, "object")
    check_metres(hand, "The hand's vertices")
    within = hand[inside(hand, object_vertices, object_faces)]
    return (
        1000 * float(distance_to_surface(within, object_vertices, object_faces).max()) if len(within) else 0.0
    )


def intersection_cm3(
    hand: Float[Tensor, "n 3"],
    hand_faces: Int[Tensor, "e 3"],
    object_vertices: Float[Tensor, "v 3"],
    object_faces: Int[Tensor, "f 3"],
) -> float:
    """The volume of the 5 mm voxels whose centres lie inside both meshes. Close the hand with `close_wrist`."""
    _check_solid(hand, hand_faces, "hand")
    _check_solid(object_vertices, object_faces, "object")
    low = torch.maximum(hand.amin(dim=0), object_vertices.amin(dim=0))
    counts = (
        ((torch.minimum(hand.amax(dim=0), object_vertices.amax(dim=0)) - low) / VOXEL).ceil().clamp(min=0)
    )
    x, y, z = (
        start + VOXEL * (torch.arange(int(count)) + 0.5) for start, count in zip(low, counts, strict=True)
    )
    columns, heights = torch.cartesian_prod(x, y), z.expand(len(x) * len(y), -1)
    in_hand = _inside_columns(columns, heights, hand, hand_faces)
    return (
        float((in_hand & _inside_columns(columns, heights, object_vertices, object_faces)).sum())
        * (100 * VOXEL) ** 3
    )


def distance_to_surface(
    points: Float[Tensor, "n 3"], vertices: Float[Tensor, "v 3"], faces: Int[Tensor, "f 3"]
) -> Float[Tensor, " n"]:
    """The exact distance from each point to the nearest triangle."""
    from trimesh.triangles import closest_point

    triangles = vertices[faces].double()
    centres = triangles.mean(dim=1)
    reach = (triangles - centres[:, None]).norm(dim=-1).amax(dim=1)
    to_centres = torch.cdist(points.double(), centres)
    point, face = (to_centres - reach <= to_centres.amin(dim=1, keepdim=True)).nonzero().T
    nearest = torch.from_numpy(closest_point(triangles[face].numpy(), points[point].double().numpy()))
    distance = (nearest - points[point]).norm(dim=-1).nan_to_num(torch.inf).to(points.dtype)
    return points.new_zeros(len(points)).scatter_reduce(0, point, distance, "amin", include_self=False)


def _inside_columns(
    columns: Float[Tensor, "n 2"], heights: Float[Tensor, "n m"], vertices: Tensor, faces: Tensor
) -> Bool[Tensor, "n m"]:
    """Winding numbers of points stacked along z: count the faces above each, signed by the way they face."""
    triangles = vertices[faces].double()
    columns = columns.double() + torch.tensor([1.3e-9, 2.9e-9])  # off any edge, which would be counted twice
    (x, y), low, high = columns.T[..., None], triangles.amin(dim=1).T, triangles.amax(dim=1).T
    column, face = ((x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])).nonzero().T
    corners = triangles[face]
    flat = corners[..., :2] - columns[column, None]
    ahead, behind = flat.roll(-1, dims=1), flat.roll(1, dims=1)
    weights = ahead[..., 0] * behind[..., 1] - ahead[..., 1] * behind[..., 0]
    facing = (weights > 0).all(dim=1).int() - (weights < 0).all(dim=1).int()
    crossing = (weights * corners[..., 2]).sum(dim=1) / weights.sum(dim=1)
    above = facing[:, None] * (crossing[:, None] > heights[column])
    return torch.zeros(heights.shape, dtype=above.dtype).index_add_(0, column, above) != 0


def _check_solid(vertices: Tensor, faces: Tensor, name: str) -> None:
    check_metres(vertices, f"The {name}'s vertices")
    start, end = faces.flatten(), faces.roll(1, dims=1).flatten()
    if not torch.equal(
        (start * len(vertices) + end).sort().values, (end * len(vertices) + start).sort().values
    ):
        raise ValueError(f"The {name}'s mesh is open, so it has no inside. `close_wrist` closes a hand's.")
