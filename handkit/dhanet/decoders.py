"""Table 5's decoders: a feature to a hand through the hand model, and a feature to an object by AtlasNet."""

from copy import deepcopy
from typing import NamedTuple, TypeVar

import roma
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from handkit.hands import RIGHT, HandModel
from handkit.scenes.objects import sphere

POSE_COMPONENTS = 30
DECIMETRE = 0.1  # the object's outputs are in this unit, so that they are of order 1


class DecodedHand(NamedTuple):
    vertices: Float[Tensor, "batch 778 3"]  # metres from the wrist
    joints: Float[Tensor, "batch 21 3"]
    pose: Float[Tensor, "batch 30"]  # principal components about the mean pose
    shape: Float[Tensor, "batch 10"]


class DecodedObject(NamedTuple):
    vertices: Float[Tensor, "batch 642 3"]  # metres from the hand's wrist
    translation: Float[Tensor, "batch 3"]
    scale: Float[Tensor, "batch 1"]


class HandDecoder(nn.Module):
    """An MLP to a rotation, pose components and shape. The rotation has six numbers, where Hasson's has three."""

    def __init__(self, in_width: int, widths: tuple[int, int]) -> None:
        super().__init__()
        self.first = nn.Linear(in_width, widths[0])
        self.hidden = nn.Linear(*widths)
        self.answer = nn.Linear(widths[1], 6 + POSE_COMPONENTS + 10)
        self.answer.bias.data = F.pad(torch.eye(3, 2).flatten(), (0, POSE_COMPONENTS + 10))

    def forward(self, feature: Float[Tensor, "batch width"], hands: HandModel) -> DecodedHand:
        answer = self.answer(self.hidden(self.first(feature).relu()).relu())
        rotation, pose, shape = answer.split([6, POSE_COMPONENTS, 10], dim=1)
        fingers = (pose @ hands.pose_components[RIGHT, :POSE_COMPONENTS]).view(-1, 15, 3) + hands.mean_pose[
            RIGHT
        ]
        wrist = roma.special_gramschmidt(rotation.view(-1, 1, 3, 2), epsilon=1e-8)
        hand = hands.one_hand(RIGHT, torch.cat([wrist, roma.rotvec_to_rotmat(fingers)], dim=1), shape)
        return DecodedHand(hand.vertices, hand.joints, pose, shape)


class AtlasNet(nn.Module):
    """One MLP moves every vertex of a sphere, given the feature. A second scales and places the result.

    The first layer reads (feature, vertex). Its two halves are applied apart, so the feature's half runs once
    and not 642 times.
    """

    points: Float[Tensor, "642 3"]

    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        self.register_buffer("points", sphere()[0].clone(), persistent=False)
        self.first = nn.Linear(in_width, 3 * width)  # one third for the vertices, two for the placement
        self.from_point = nn.Linear(3, width, bias=False)
        self.deform = nn.Sequential(
            nn.ReLU(),
            nn.Linear(width, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, width // 4),
            nn.ReLU(),
            nn.Linear(width // 4, 3),
        )
        self.place = nn.Sequential(nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 4))

    def forward(self, feature: Float[Tensor, "batch width"]) -> DecodedObject:
        points = self.from_point(self.points)
        with torch.autocast(feature.device.type, enabled=False):  # only the work for each vertex is costly
            for_vertices, for_placement = self.first(feature).tensor_split([points.shape[1]], dim=1)
            translation, scale = (DECIMETRE * self.place(for_placement)).split([3, 1], dim=1)
        unit_shape = 0.6 * self.points + self.deform(for_vertices[:, None].to(points.dtype) + points)
        scale = scale + 0.06
        return DecodedObject(unit_shape * scale[:, None] + translation[:, None], translation, scale)


Decoder = TypeVar("Decoder", HandDecoder, AtlasNet)


def widened(decoder: Decoder, extra_inputs: int) -> Decoder:
    """A copy with zero weights on some new inputs, so a second decoder starts out agreeing with the first."""
    copy = deepcopy(decoder)
    copy.first.weight = nn.Parameter(F.pad(decoder.first.weight.detach(), (0, extra_inputs)))
    copy.first.in_features += extra_inputs
    return copy
