"""DHANet's settings, its presets, and the variants that Table 8 and our controls compare."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from handkit.backbone import BackboneConfig
from handkit.dhanet.poincare import MESH_SCALE
from handkit.heatmaps import GRID, HeatmapGrid

Variant = Literal[
    # Table 8
    "baseline",  # Hasson et al.: the first decoders alone
    "dgcnn",  # two EdgeConv layers in place of DHGC and IHGC
    "chebconv",  # two Chebyshev layers in their place
    "printed",  # DHANet, Tables 5 to 7 to the letter
    # Ours
    "stabilised",  # DHANet with the layers' stabilised form
    "no_graph",  # control: second decoders that get no graph features
    "flat",  # control: `stabilised` at zero curvature
    "pixel_aligned",  # `stabilised`, with image features sampled where each first-stage vertex projects
]
VARIANTS: tuple[Variant, ...] = get_args(Variant)


@dataclass(frozen=True)
class DHANetLossWeights:
    """Hasson et al.'s kinds of term. DHANet's supplement gives no weights, so these are ours."""

    joints: float = 30
    mesh: float = 10
    pose_prior: float = 0.02
    shape_prior: float = 0.02
    chamfer: float = 1500
    object_translation: float = 15
    object_scale: float = 15
    object_edges: float = 1500  # squared edge lengths, which keep the surface from folding
    # Ours:
    landmarks: float = 0.5
    presence: float = 0.5


@dataclass(frozen=True)
class DHANetConfig:
    """The defaults are the `paper` preset."""

    variant: Variant = "stabilised"
    backbone: BackboneConfig = BackboneConfig("resnet18")
    hand_widths: tuple[int, int] = (1024, 256)
    object_width: int = 512  # of AtlasNet's first layer; it halves twice
    graph_vertices: tuple[int, int] = (778, 642)  # of the hand and of the object
    k: int = 20
    curvature: float = 1.0
    mesh_scale: float = MESH_SCALE
    squared_errors: bool = True  # as in Hasson et al.; absolute errors learn faster in a short run
    # Ours:
    heatmap: HeatmapGrid = HeatmapGrid(first_cell_px=15.5, depth_span=0.4)
    anchored: bool = False  # add the landmarks to each branch's global feature; see `Encoder`
    loss: DHANetLossWeights = DHANetLossWeights()

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise ValueError(f"DHANet's variants are {', '.join(VARIANTS)}; got {self.variant!r}.")
        if not all(
            self.k <= count <= most for count, most in zip(self.graph_vertices, (778, 642), strict=True)
        ):
            raise ValueError(
                f"graph_vertices must lie between k = {self.k} and (778, 642); got {self.graph_vertices}."
            )

    @property
    def image_size(self) -> int:
        return GRID * self.backbone.stride


_CLASS = DHANetConfig(
    backbone=BackboneConfig("resnet18", stages=3, frozen_stages=1, normalise="crop"),
    hand_widths=(256, 128),
    object_width=96,
    graph_vertices=(128, 96),
    squared_errors=False,
    heatmap=HeatmapGrid(cell_px=16, first_cell_px=7.5, depth_span=0.4),
    anchored=True,
)
PRESETS = {
    "class": _CLASS,
    "small": replace(  # on 64 px crops, for sweeps of many runs on a CPU
        _CLASS,
        backbone=BackboneConfig("resnet18", stages=2, normalise="crop"),
        heatmap=HeatmapGrid(cell_px=8, first_cell_px=3.5, depth_span=0.4),
    ),
    "paper": DHANetConfig(),
}
