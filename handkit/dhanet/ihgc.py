"""Image-attention hyperbolic graph convolution: Table 7 of DHANet's supplement.

Each vertex runs four neighbour searches: among the vertices (f1), the shallow image features (f2), its own
branch's deep features (Q) and the other branch's (K). The table does not say what searches for what, so this
is our reading. Neighbours from different searches are paired by rank.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from handkit.dhanet.neighbours import Indices, check_k, check_points, gather, nearest
from handkit.dhanet.poincare import (
    Form,
    MobiusLinear,
    check_settings,
    clipped_share,
    expmap0,
    full_precision,
    logmap0,
)

Points = Float[Tensor, "batch points dim"]
FeatureMap = Float[Tensor, "batch channels height width"]

TEMPERATURE = 0.2  # of the stabilised attention, whose logits are cosines
MIN_LENGTH = 1e-3  # a featureless map stays near zero instead of having its rounding errors normalised


@dataclass(frozen=True)
class Neighbourhood:
    """The ball points searched, and each vertex's k nearest. Map locations are in row-major order."""

    x_ball: Points
    indices: Indices


@dataclass(frozen=True)
class Graphs:
    mesh: Neighbourhood  # f1
    shallow: Neighbourhood  # f2
    query: Neighbourhood  # Q
    key: Neighbourhood  # K


class IHGC(nn.Module):
    """Mesh features in the ball (B, N, dim) and three image maps to tangent features (B, N, dim).

    The "printed" form is the table to the letter, and saturates without any error. The "stabilised" form is
    ours: it centres and normalises what is searched, concatenates in the tangent space, sharpens the
    attention, and averages over neighbours. Both compute in at least float32.

    After a forward pass, `clipped` holds the share of points on or past the rim for "shallow", "query",
    "key", "concat" and "value".
    """

    def __init__(
        self,
        dim: int = 32,
        shallow_channels: int = 64,
        deep_channels: int = 64,
        k: int = 20,
        *,
        curvature: float = 1.0,
        form: Form = "printed",
    ) -> None:
        super().__init__()
        check_k(k)
        check_settings(curvature, form)
        self.dim, self.k, self.curvature, self.form = dim, k, curvature, form
        self.shallow = nn.Conv1d(shallow_channels, dim, kernel_size=1)
        self.query = nn.Conv1d(deep_channels, dim, kernel_size=1)
        self.key = nn.Conv1d(deep_channels, dim, kernel_size=1)
        self.value = MobiusLinear(2 * dim, dim, curvature)
        self.clipped: dict[str, Tensor] = {}

    def forward(
        self, mesh_ball: Points, shallow: FeatureMap, own_deep: FeatureMap, other_deep: FeatureMap
    ) -> Points:
        graphs = self.graphs(mesh_ball, shallow, own_deep, other_deep)
        c = self.curvature
        with torch.autocast(mesh_ball.device.type, enabled=False):
            f1, f2 = (gather(found.x_ball, found.indices) for found in (graphs.mesh, graphs.shallow))
            if self.form == "printed":
                concat = torch.cat([f1, f2], -1)
            else:
                concat = expmap0(torch.cat([logmap0(f1, c), logmap0(f2, c)], -1), c)
            value = self.value(concat)
            self.clipped = {
                "shallow": clipped_share(graphs.shallow.x_ball, c),
                "query": clipped_share(graphs.query.x_ball, c),
                "key": clipped_share(graphs.key.x_ball, c),
                "concat": clipped_share(concat, c),
                "value": clipped_share(value, c),
            }
            total = (self.attention(graphs).sum(2)[..., None] * logmap0(value, c)).sum(2)
            return total if self.form == "printed" else total / self.k

    def graphs(
        self, mesh_ball: Points, shallow: FeatureMap, own_deep: FeatureMap, other_deep: FeatureMap
    ) -> Graphs:
        """The four searches that `forward` runs."""
        check_points(mesh_ball, self.dim, "IHGC's mesh features")
        c = self.curvature
        with torch.autocast(mesh_ball.device.type, enabled=False):
            mesh_ball = full_precision(mesh_ball)
            seeker = mesh_ball if self.form == "printed" else expmap0(_standardise(logmap0(mesh_ball, c)), c)
            return Graphs(
                mesh=Neighbourhood(mesh_ball, nearest(mesh_ball, mesh_ball, self.k, c)),
                shallow=self._search(seeker, shallow, self.shallow, "shallow"),
                query=self._search(seeker, own_deep, self.query, "own_deep"),
                key=self._search(seeker, other_deep, self.key, "other_deep"),
            )

    def attention(self, graphs: Graphs) -> Float[Tensor, "batch points k k"]:
        """Each vertex's attention from its k queries (rows) to its k keys (columns)."""
        c = self.curvature
        queries, keys = (
            gather(logmap0(found.x_ball, c), found.indices) for found in (graphs.query, graphs.key)
        )
        return (queries @ keys.mT / (self.dim if self.form == "printed" else TEMPERATURE)).softmax(-1)

    def _search(self, seeker: Points, image: FeatureMap, conv: nn.Conv1d, name: str) -> Neighbourhood:
        if image.ndim != 4 or image.shape[:2] != (len(seeker), conv.in_channels):
            raise ValueError(
                f"{name} must have shape ({len(seeker)}, {conv.in_channels}, height, width), "
                f"got {tuple(image.shape)}"
            )
        if self.k > image.shape[2] * image.shape[3]:
            raise ValueError(
                f"k = {self.k} is above the number of points in {name}, {image.shape[2] * image.shape[3]}: "
                "lower k or pass a larger map"
            )
        weight, bias = (parameter.to(seeker.dtype) for parameter in conv.parameters())
        tangent = F.linear(image.flatten(2).mT.to(seeker.dtype), weight[..., 0], bias)
        x_ball = expmap0(tangent if self.form == "printed" else _standardise(tangent), self.curvature)
        return Neighbourhood(x_ball, nearest(seeker, x_ball, self.k, self.curvature))

    def extra_repr(self) -> str:
        return f"k={self.k}, curvature={self.curvature}, form={self.form!r}"


def _standardise(tangent: Points) -> Points:
    """Zero mean over the points, then length 1. Geodesic order is then cosine order."""
    return F.normalize(tangent - tangent.mean(1, keepdim=True), dim=-1, eps=MIN_LENGTH)
