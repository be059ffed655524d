"""DHANet's training loss. Both decoders of each branch answer to it equally."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
import torch.nn.functional as F
from torch import Tensor

from handkit.data import Sample, project
from handkit.data.prediction import masked_mean
from handkit.dhanet.config import DHANetConfig
from handkit.dhanet.decoders import DecodedHand, DecodedObject
from handkit.dhanet.encoder import Features
from handkit.hands.skeleton import RIGHT, WRIST
from handkit.heatmaps import cell_entropy
from handkit.metrics.objects import chamfer

TYPICAL_ERROR = 0.02  # metres; squared errors are divided by it, so one set of weights suits both kinds


def dhanet_terms(
    decoded: Sequence[tuple[DecodedHand, DecodedObject]],
    features: Sequence[Features],
    presence_logit: Tensor,
    batch: Sample,
    config: DHANetConfig,
    faces: Tensor,
) -> dict[str, Tensor]:
    wrist, has_hand = batch.joints[:, RIGHT, WRIST, None], batch.joints_valid[:, RIGHT, WRIST]
    joints_valid, has_object = batch.joints_valid[:, RIGHT] & has_hand[:, None], batch.object_valid & has_hand
    surface = batch.object_points - wrist
    centre = surface.mean(dim=1)
    radius = (surface - centre[:, None]).norm(dim=-1).amax(dim=1, keepdim=True)

    def error(predicted: Tensor, true: Tensor, valid: Tensor) -> Tensor:
        difference = predicted - true
        return masked_mean(
            difference.square() / TYPICAL_ERROR if config.squared_errors else difference.abs(), valid
        )

    def for_decoders(hand: DecodedHand, held: DecodedObject) -> dict[str, Tensor]:
        edges = held.vertices.index_select(1, faces[:, 0]) - held.vertices.index_select(1, faces[:, 1])
        # Shape is learned about the true centre, so that a wrong place does not blur it.
        centred = held.vertices - (held.translation - centre)[:, None]
        return {
            "joints": error(hand.joints, batch.joints[:, RIGHT] - wrist, joints_valid),
            "mesh": error(
                hand.vertices, batch.vertices[:, RIGHT] - wrist, batch.mesh_valid[:, RIGHT] & has_hand
            ),
            "pose_prior": hand.pose.square().mean(),
            "shape_prior": hand.shape.square().mean(),
            "chamfer": masked_mean(chamfer(centred, surface), has_object),
            "object_translation": error(held.translation, centre, has_object),
            "object_scale": error(held.scale, radius, has_object),
            "object_edges": edges.square().mean(),
        }

    stages = [for_decoders(*meshes) for meshes in decoded]
    terms = {name: torch.stack([stage[name] for stage in stages]).mean() for name in stages[0]}

    landmarks = torch.cat([batch.joints[:, RIGHT], centre[:, None] + wrist], dim=1)
    cells, in_view = config.heatmap.targets(project(landmarks, batch.camera), (landmarks - wrist)[..., 2])
    in_view &= torch.cat([joints_valid, has_object[:, None]], dim=1)
    misses = [
        cell_entropy(own.landmark_logits, cells) + (own.landmarks - cells).abs().sum(dim=-1)
        for own in features
    ]
    terms["landmarks"] = masked_mean(torch.stack(misses).mean(dim=0), in_view)
    terms["presence"] = F.binary_cross_entropy_with_logits(presence_logit, batch.present[:, RIGHT].float())
    return {name: weight * terms[name] for name, weight in asdict(config.loss).items()}
