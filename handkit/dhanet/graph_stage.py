"""Between a branch's two decoders: from the first mesh, and the image, to one feature vector."""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from handkit.dhanet.config import DHANetConfig
from handkit.dhanet.dhgc import DHGC
from handkit.dhanet.encoder import Features
from handkit.dhanet.euclidean import ChebConv, EdgeConv
from handkit.dhanet.ihgc import IHGC
from handkit.dhanet.poincare import Form, logmap0
from handkit.heatmaps import sample_at

VERTEX_WIDTH = 32
FLAT_WIDTH = 64  # of the feature that the flattened vertices are reduced to
SAMPLED_WIDTH = 29  # with x, y and z, a pixel-aligned vertex has 32 channels


class HyperbolicLayers(nn.Module):
    """Table 5: DHGC, DHGC, IHGC. The widths after the first layer, and the deep maps' 64, are our reading."""

    def __init__(self, config: DHANetConfig, deep_channels: int) -> None:
        super().__init__()
        form: Form = "printed" if config.variant == "printed" else "stabilised"
        self.curvature = curvature = 0.0 if config.variant == "flat" else config.curvature
        self.grid = config.heatmap
        self.sampled = (
            nn.Linear(64 + deep_channels, SAMPLED_WIDTH) if config.variant == "pixel_aligned" else None
        )
        self.first = DHGC(
            3 + (SAMPLED_WIDTH if self.sampled else 0), 64, config.k, curvature=curvature, form=form
        )
        self.second = DHGC(64, VERTEX_WIDTH, config.k, curvature=curvature, form=form)
        self.own_deep, self.other_deep = nn.Conv2d(deep_channels, 64, 1), nn.Conv2d(deep_channels, 64, 1)
        self.image_attention = IHGC(VERTEX_WIDTH, 64, 64, config.k, curvature=curvature, form=form)

    def forward(self, tangent: Tensor, vertices_px: Tensor, own: Features, other: Features) -> Tensor:
        if self.sampled:
            maps = ((own.shallow, vertices_px / 4), (own.deep, self.grid.to_cells(vertices_px)))
            seen = self.sampled(torch.cat([sample_at(features, cells) for features, cells in maps], dim=-1))
            tangent = torch.cat([tangent, 0.5 * F.normalize(seen, dim=-1)], dim=-1)  # well inside the rim
        mesh_ball = self.second(logmap0(self.first(tangent), self.curvature))
        return self.image_attention(
            mesh_ball, own.shallow, self.own_deep(own.deep), self.other_deep(other.deep)
        )


class EuclideanLayers(nn.Module):
    """Table 8's +DGCNN and +ChebConv: two layers on the mesh alone."""

    def __init__(self, config: DHANetConfig, edges: Int[Tensor, "edges 2"]) -> None:
        super().__init__()
        if config.variant == "dgcnn":
            self.layers = nn.Sequential(EdgeConv(3, 64, config.k), EdgeConv(64, VERTEX_WIDTH, config.k))
        else:
            self.layers = nn.Sequential(
                ChebConv(3, 64, edges), nn.LeakyReLU(), ChebConv(64, VERTEX_WIDTH, edges), nn.LeakyReLU()
            )

    def forward(self, tangent: Tensor, *_image: object) -> Tensor:
        return self.layers(tangent)


class GraphStage(nn.Module):
    """Graph layers on `count` of a mesh's vertices, then one vector for the second decoder.

    The printed form takes the mean over vertices, which loses the pose. All others flatten the vertices.
    """

    kept: Int[Tensor, " count"]

    def __init__(
        self, config: DHANetConfig, deep_channels: int, template: Tensor, faces: Tensor, count: int
    ) -> None:
        super().__init__()
        kept, edges = coarsen(template, faces, count)
        self.register_buffer("kept", kept, persistent=False)
        euclidean = config.variant in ("dgcnn", "chebconv")
        self.layers = EuclideanLayers(config, edges) if euclidean else HyperbolicLayers(config, deep_channels)
        self.width, self.reduce = VERTEX_WIDTH, None
        if config.variant != "printed":
            self.width = FLAT_WIDTH
            self.reduce = nn.Sequential(
                nn.Flatten(),
                nn.Linear(count * VERTEX_WIDTH, FLAT_WIDTH, bias=False),
                nn.BatchNorm1d(FLAT_WIDTH),
            )

    def forward(
        self,
        tangent: Float[Tensor, "batch vertices 3"],
        vertices_px: Float[Tensor, "batch vertices 2"],
        own: Features,
        other: Features,
    ) -> Float[Tensor, "batch width"]:
        per_vertex = self.layers(tangent[:, self.kept], vertices_px[:, self.kept], own, other)
        return (per_vertex.mean(dim=1) if self.reduce is None else self.reduce(per_vertex)).float()


def coarsen(
    vertices: Float[Tensor, "vertices 3"], faces: Int[Tensor, "faces 3"], count: int
) -> tuple[Int[Tensor, " count"], Int[Tensor, "edges 2"]]:
    """Vertices spread evenly, and edges between those whose surroundings adjoin. With all kept, the mesh's own."""
    points = vertices.double().numpy().round(4)
    # Rounded, so ties break alike on any machine.
    squares = ((points[:, None] - points) ** 2).sum(axis=-1).round(9)
    kept, gap = [0], squares[0]
    while len(kept) < count:
        kept.append(int(gap.argmax()))
        gap = np.minimum(gap, squares[kept[-1]])
    kept.sort()
    owners = torch.from_numpy(squares[:, kept].argmin(axis=1))[faces]
    return torch.tensor(kept), torch.stack([owners, owners.roll(1, dims=1)], dim=-1).flatten(0, 1)
