"""EANet's training loss. Terms whose weight is zero are never computed."""

from collections.abc import Callable
from dataclasses import asdict

import roma
import torch
import torch.nn.functional as F
from torch import Tensor

from handkit.data import Losses, Prediction, Sample
from handkit.data.prediction import masked_mean
from handkit.eanet.config import EANetConfig
from handkit.eanet.fuseformer import GRID
from handkit.eanet.head import HeadOutput
from handkit.eanet.heatmaps import depth_to_cells, px_to_cells, spread_over_cells
from handkit.hands.skeleton import LEFT, RIGHT, WRIST


def eanet_losses(
    prediction: Prediction,
    heads: HeadOutput,
    rotations: Tensor,
    presence_logits: Tensor,
    batch: Sample,
    config: EANetConfig,
) -> Losses:
    wrists, wrist_valid = batch.joints[:, :, WRIST, None], batch.joints_valid[:, :, WRIST]
    joints, joints_valid = batch.joints - wrists, batch.joints_valid & wrist_valid[..., None]
    cells = torch.cat([px_to_cells(batch.joints_px, config), depth_to_cells(joints[..., 2:], config)], dim=-1)
    in_view = joints_valid & ((cells[..., :2] > -1) & (cells[..., :2] < GRID)).all(dim=-1)
    reachable = cells.clamp(0, GRID - 1)

    def l1(predicted: Tensor, true: Tensor, valid: Tensor) -> Tensor:
        return masked_mean((predicted - true).abs(), valid)

    def cell_entropy() -> Tensor:
        log_heatmap = heads.heatmap_logits.flatten(-3).log_softmax(dim=-1)
        return masked_mean(-(spread_over_cells(reachable).flatten(-3) * log_heatmap).sum(dim=-1), in_view)

    terms: dict[str, Callable[[], Tensor]] = {
        "joints": lambda: l1(prediction.joints, joints, joints_valid),
        "mesh": lambda: l1(prediction.vertices, batch.vertices - wrists, batch.mesh_valid & wrist_valid),
        "pose": lambda: l1(roma.rotmat_to_rotvec(rotations), batch.pose, batch.pose_valid),
        "rotations": lambda: l1(rotations, roma.rotvec_to_rotmat(batch.pose), batch.pose_valid),
        "shape": lambda: l1(heads.shape, batch.shape, batch.pose_valid),
        "relative_translation": lambda: l1(
            prediction.relative_translation, wrists[:, LEFT, 0] - wrists[:, RIGHT, 0], wrist_valid.all(dim=1)
        ),
        "heatmap_joints": lambda: l1(heads.heatmap_joints, reachable, in_view),
        "heatmap_cells": cell_entropy,
        "projection": lambda: l1(px_to_cells(prediction.joints_px, config), cells[..., :2], in_view),
        "presence": lambda: F.binary_cross_entropy_with_logits(presence_logits, batch.present.float()),
    }
    weights = asdict(config.loss) | ({} if config.presence else {"presence": 0})
    return Losses({name: weight * terms[name]() for name, weight in weights.items() if weight}, {})
