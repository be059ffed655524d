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

from handkit.dhanet.neighbours import (
    Indices,
    Points,
    check_k,
    check_points,
    gather,
    nearest,
    neighbour_dots,
    neighbour_sum,
)
from handkit.dhanet.poincare import (
    Form,
    MobiusLinear,
    check_settings,
    clip_factor,
    clipped_share,
    exp_factor,
    expmap0,
    full_precision,
    length,
    log_factor,
    logmap0,
    root,
)

FeatureMap = Float[Tensor, "batch channels height width"]

TEMPERATURE = 0.2  # of the stabilised attention, whose logits are cosines
MIN_LENGTH = 1e-3  # a featureless map stays near zero instead of having its rounding errors normalised
MAX_SHARED_PAIRS = 2**14  # past this many pairs of deep locations, a softmax for each vertex is quicker
# Of curvature times width. Under it a logit may pass 20, and exp needs the softmax's care.
MIN_SHARED_SCALE = 2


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

    After a forward pass, `clipped` holds the share of points on or past the rim for "mesh", "shallow",
    "query", "key", "concat" and "value".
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
        self.clipped = {
            name: clipped_share(found.x_ball, self.curvature) for name, found in vars(graphs).items()
        }
        with torch.autocast(mesh_ball.device.type, enabled=False):
            total = self._sum_values(graphs, self._attention_received(graphs))
        return total if self.form == "printed" else total / self.k

    def graphs(
        self, mesh_ball: Points, shallow: FeatureMap, own_deep: FeatureMap, other_deep: FeatureMap
    ) -> Graphs:
        """The four searches that `forward` runs."""
        check_points(mesh_ball, self.dim, "IHGC's mesh features")
        c = self.curvature
        with torch.autocast(mesh_ball.device.type, enabled=False):
            mesh_ball = full_precision(mesh_ball)
            mesh_ball = mesh_ball * clip_factor(length(mesh_ball), c)
            seeker = mesh_ball if self.form == "printed" else expmap0(_standardise(logmap0(mesh_ball, c)), c)
            return Graphs(
                mesh=Neighbourhood(mesh_ball, nearest(mesh_ball, mesh_ball, self.k, c)),
                shallow=self._search(seeker, shallow, self.shallow, "shallow"),
                query=self._search(seeker, own_deep, self.query, "own_deep"),
                key=self._search(seeker, other_deep, self.key, "other_deep"),
            )

    def attention(self, graphs: Graphs) -> Float[Tensor, "batch points k k"]:
        """Each vertex's attention from its k queries (rows) to its k keys (columns)."""
        queries, keys = self._queries_and_keys(graphs)
        return (gather(queries, graphs.query.indices) @ gather(keys, graphs.key.indices).mT).softmax(-1)

    def _queries_and_keys(self, graphs: Graphs) -> tuple[Points, Points]:
        """One of each for every deep location, scaled so that their dot products are the logits."""
        divisor = self.dim if self.form == "printed" else TEMPERATURE
        return logmap0(graphs.query.x_ball, self.curvature) / divisor, logmap0(
            graphs.key.x_ball, self.curvature
        )

    def _attention_received(self, graphs: Graphs) -> Float[Tensor, "batch points k"]:
        """The attention's column sums. The layer sums over its rows, so nothing else matters."""
        pairs = graphs.query.x_ball.shape[1] * graphs.key.x_ball.shape[1]
        # Stabilised logits are scaled cosines, and printed ones are bounded by the rim.
        bounded = self.form == "stabilised" or self.curvature * self.dim > MIN_SHARED_SCALE
        if bounded and pairs <= MAX_SHARED_PAIRS:
            # All vertices draw on the same few deep locations, so exponentiate each pair of those once.
            queries, keys = self._queries_and_keys(graphs)
            scores = (queries @ keys.mT).exp()
            row_sums = _mask(graphs.key) @ scores.mT
            return ((_mask(graphs.query) / row_sums) @ scores).gather(2, graphs.key.indices)
        return self.attention(graphs).sum(2)

    def _sum_values(self, graphs: Graphs, weights: Float[Tensor, "batch points k"]) -> Points:
        """The weighted sum of V = log(MobiusLinear(concat(f1, f2))) over each vertex's k pairs.

        W concat(f1, f2) is W1 f1 + W2 f2, so W is applied before gathering. Every later step only rescales
        that product or adds some of the bias, so each pair needs a few scalars and no vector of its own.
        """
        c, printed = self.curvature, self.form == "printed"
        f1, f2 = (
            found.x_ball if printed else logmap0(found.x_ball, c) for found in (graphs.mesh, graphs.shallow)
        )
        of_f1, of_f2 = graphs.mesh.indices, graphs.shallow.indices
        w1, w2 = self.value.weight.to(f1.dtype).chunk(2, dim=1)
        part1, part2, bias = f1 @ w1.T, f2 @ w2.T, self.value.bias.to(f1.dtype)

        def add_pairs(for_f1: Points, for_f2: Points) -> Float[Tensor, "batch points k 1"]:
            return gather(for_f1, of_f1) + gather(for_f2, of_f2)

        lengths = root(add_pairs(length(f1) ** 2, length(f2) ** 2))
        to_ball = 1.0 if printed else exp_factor(lengths, c)
        concat_lengths = to_ball * lengths
        cross = neighbour_dots(part1, of_f1, part2, of_f2)[..., None]
        on_product, on_bias, value_lengths = self.value.coefficients(
            product_length=root(add_pairs(length(part1) ** 2, length(part2) ** 2) + 2 * cross),
            dot_bias=add_pairs(part1 @ bias[:, None], part2 @ bias[:, None]),
            factor=to_ball * log_factor(concat_lengths, c),
        )
        self.clipped |= {"concat": clipped_share(concat_lengths, c), "value": clipped_share(value_lengths, c)}

        shares = weights[..., None] * log_factor(value_lengths, c)
        on_parts = (shares * on_product).squeeze(-1)
        products = neighbour_sum(part1, of_f1, on_parts) + neighbour_sum(part2, of_f2, on_parts)
        return products + (shares * on_bias).sum(2) * bias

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
    centred = tangent - tangent.mean(1, keepdim=True)
    return centred * length(centred).clamp_min(MIN_LENGTH).reciprocal()  # quicker backward than a division


def _mask(found: Neighbourhood) -> Float[Tensor, "batch points locations"]:
    return found.x_ball.new_zeros(*found.indices.shape[:2], found.x_ball.shape[1]).scatter_(
        2, found.indices, 1
    )
