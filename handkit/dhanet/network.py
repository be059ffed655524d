"""DHANet, Table 5: a hand branch and an object branch, each decoding twice with a graph stage between.

Design choices:
- `config.variant` alone selects the columns of Table 8, our controls and our pixel-aligned variant.
- Both meshes enter the ball about one point, the hand's centre, so the object keeps its place in the hand.
- The graph stage reads the first meshes without sending gradients back, so each decoder answers to its own loss.
- It knows right hands only. `predict` mirrors a photo to find a left one, guided by our presence output.
"""

from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkit.backbone import check_pixels
from handkit.constants import constant
from handkit.data import Losses, Prediction, Sample
from handkit.data.prediction import fit_camera, weak_perspective
from handkit.dhanet.config import PRESETS, DHANetConfig
from handkit.dhanet.decoders import AtlasNet, DecodedHand, DecodedObject, HandDecoder, widened
from handkit.dhanet.dhgc import DHGC
from handkit.dhanet.encoder import Encoder, Features
from handkit.dhanet.graph_stage import GraphStage
from handkit.dhanet.ihgc import IHGC
from handkit.dhanet.loss import dhanet_terms
from handkit.hands import RIGHT, HandModel
from handkit.heatmaps import blur
from handkit.scenes.objects import sphere


class DHANetOutput(NamedTuple):
    prediction: Prediction  # from the last decoders
    decoded: list[tuple[DecodedHand, DecodedObject]]  # by the first decoders, then the second
    features: tuple[Features, Features]  # of the hand's branch and the object's
    presence_logit: Float[Tensor, " batch"]


class DHANet(nn.Module):
    """`config` is a preset's name (`class`, `small`, `paper`) or a `DHANetConfig`. All presets are stabilised.

    `pretrained` starts the backbones from ImageNet weights. The rest starts at random.
    """

    origin = "unseeded"  # where the first weights came from, which a run records
    object_faces: Tensor
    output_layers = ("heatmap", "answer")  # see `Recipe.optimisers`

    def __init__(
        self, config: str | DHANetConfig = "class", hands: HandModel | None = None, pretrained: bool = False
    ) -> None:
        super().__init__()
        if isinstance(config, str) and config not in PRESETS:
            raise ValueError(f"DHANet's presets are {', '.join(PRESETS)}; got {config!r}.")
        self.config = config = PRESETS[config] if isinstance(config, str) else config
        self.hands = hands or HandModel()
        self.register_buffer("object_faces", sphere()[1].clone(), persistent=False)
        self.hand_encoder, self.object_encoder = Encoder(config, pretrained), Encoder(config, pretrained)
        self.object_encoder.backbone.drop_frozen()  # they would repeat the hand branch's exactly
        width, deep_channels = self.hand_encoder.width, self.hand_encoder.backbone.channels[-1]
        self.presence = nn.Linear(width, 1)
        self.hand_decoders = nn.ModuleList([first_hand := HandDecoder(width, config.hand_widths)])
        self.object_decoders = nn.ModuleList([first_object := AtlasNet(width, config.object_width)])

        self.graphs, extra = nn.ModuleList(), 0
        if config.variant not in ("baseline", "no_graph"):
            meshes = (self.hands.template[RIGHT].cpu(), torch.from_numpy(self.hands.faces[RIGHT])), sphere()
            stages = [
                GraphStage(config, deep_channels, *mesh, count)
                for mesh, count in zip(meshes, config.graph_vertices, strict=True)
            ]
            self.graphs, extra = nn.ModuleList(stages), stages[0].width
        if config.variant != "baseline":
            self.hand_decoders.append(widened(first_hand, extra))
            self.object_decoders.append(widened(first_object, extra))

    def start_from(self, baseline: nn.Module) -> None:
        """Take a trained baseline's weights. The second decoders copy the first, so the answers are the same."""
        self.load_state_dict(self.state_dict() | baseline.state_dict())
        decoders: Any
        for decoders in (self.hand_decoders, self.object_decoders):
            if len(decoders) == 2:
                decoders[1] = widened(
                    decoders[0], decoders[1].first.in_features - decoders[0].first.in_features
                )

    def forward(self, pixels: Float[Tensor, "batch 3 size size"]) -> DHANetOutput:
        """Pixels are RGB from 0 to 1, `config.image_size` square."""
        check_pixels(pixels, self.config.image_size)
        frozen = self.hand_encoder.backbone.frozen_maps(pixels)
        features = self.hand_encoder(frozen), self.object_encoder(frozen)
        exact = torch.autocast(pixels.device.type, enabled=False)  # for what is small, and is geometry
        features = tuple(own._replace(shallow=own.shallow.float(), deep=own.deep.float()) for own in features)
        decoded = [self.decode(0, features[0].pooled, features[1].pooled)]
        if len(self.hand_decoders) == 2:
            with exact:
                inputs = self.second_inputs(*decoded[0], features)
            decoded.append(self.decode(1, *inputs))
        hand, held = decoded[-1]
        with exact:
            logit = self.presence(features[0].pooled)[:, 0]
            prediction = _right_hand_only(logit.sigmoid(), hand, held, self._camera(hand, features[0]))
        unsure = blur(features[0].landmark_logits.detach()) * self.config.heatmap.cell_px
        return DHANetOutput(
            prediction._replace(blur_px=unsure[:, None].expand(-1, 2)), decoded, features, logit
        )

    def decode(self, stage: int, for_hand: Tensor, for_object: Tensor) -> tuple[DecodedHand, DecodedObject]:
        with torch.autocast(for_hand.device.type, enabled=False):
            hand = self.hand_decoders[stage](for_hand, self.hands)
        return hand, self.object_decoders[stage](for_object)

    def second_inputs(
        self, hand: DecodedHand, held: DecodedObject, features: tuple[Features, ...]
    ) -> list[Tensor]:
        """For each branch, its global feature and then its graph feature."""
        meshes, camera = (hand.vertices.detach(), held.vertices.detach()), self._camera(hand, features[0])
        centre = meshes[0].mean(dim=1, keepdim=True)
        inputs = [own.pooled for own in features]
        for branch, (graph, mesh) in enumerate(zip(self.graphs, meshes, strict=False)):
            # `mesh_to_tangent`, without its check.
            tangent = (mesh - centre).nan_to_num() * self.config.mesh_scale
            found = graph(tangent, weak_perspective(mesh, camera), features[branch], features[1 - branch])
            inputs[branch] = torch.cat([inputs[branch], found], dim=1)
        return inputs

    def losses(self, output: DHANetOutput, batch: Sample) -> Losses:
        terms = dhanet_terms(
            output.decoded, output.features, output.presence_logit, batch, self.config, self.object_faces
        )
        return Losses(terms, {f"clipped/{name}": share for name, share in self.clipped().items()})

    def clipped(self) -> dict[str, Tensor]:
        """For each tensor in the ball, the share of its points that the last forward pass put on the rim."""
        return {
            f"{branch}.{layer_name}.{tensor}": share
            for branch, graph in zip(("hand", "object"), self.graphs, strict=False)
            for layer_name, layer in graph.get_submodule("layers").named_children()
            if isinstance(layer, DHGC | IHGC)
            for tensor, share in layer.clipped.items()
        }

    def _camera(self, hand: DecodedHand, features: Features) -> Float[Tensor, "batch 3"]:
        return fit_camera(hand.joints, self.config.heatmap.to_px(features.landmarks[:, :21, :2])).detach()


def _right_hand_only(presence: Tensor, hand: DecodedHand, held: DecodedObject, camera: Tensor) -> Prediction:
    """The left hand is marked absent, and its slots hold a mirror image."""
    mirror = constant(((1, 1, 1), (-1, 1, 1)), camera.device)[:, None]
    return Prediction(
        presence=torch.stack([presence, torch.zeros_like(presence)], dim=1),
        vertices=hand.vertices[:, None] * mirror,
        joints=hand.joints[:, None] * mirror,
        relative_translation=torch.zeros_like(camera),
        camera=torch.stack([camera, camera], dim=1),
        object_vertices=held.vertices,
    )
