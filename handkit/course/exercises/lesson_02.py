"""Exercises of notebook 02, on cameras and crops."""

import torch
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.data.crops import MARGIN
from handkit.hands.skeleton import MIRROR_POINT


def _rays(pixels: Tensor, camera: Tensor) -> Tensor:
    return torch.nn.functional.pad(pixels, (0, 1), value=1) @ camera.inverse().T


def _square(points: Tensor, margin: float = MARGIN) -> Tensor:
    low, high = points.flatten(0, -2).aminmax(dim=0)
    return torch.cat([(low + high) / 2, margin * (high - low).max()[None]])


def _one_hand(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    present = torch.tensor([False, True])
    joints_px = 200 + torch.rand(2, 21, 2, generator=generator) * torch.tensor([60, 110])
    return joints_px * present[:, None, None], present


back_project = Exercise(
    inputs=lambda generator: (
        512 * torch.rand(9, 2, generator=generator),
        0.5 + torch.rand(9, generator=generator),
        torch.tensor([[800.0, 0, 250], [0, 800, 190], [0, 0, 1]]),
    ),
    solution=lambda pixels, depth, camera: _rays(pixels, camera) * depth[:, None],
    mistakes={
        "These points all lie at depth 1. Multiply by the depth.": lambda pixels, _, camera: _rays(
            pixels, camera
        ),
        "Subtract the principal point before dividing by the focal length.": (
            lambda pixels, depth, camera: _rays(pixels + camera[:2, 2], camera) * depth[:, None]
        ),
        "x and y are right. Return the depth too, as the third coordinate.": (
            lambda pixels, depth, camera: _rays(pixels, camera)[:, :2] * depth[:, None]
        ),
    },
)

square_around = Exercise(
    inputs=_one_hand,
    solution=lambda joints_px, present: _square(joints_px[present]),
    mistakes={
        "The absent hand's zeros stretched the box. Select with `present` first.": (
            lambda joints_px, _: _square(joints_px)
        ),
        "The margin is missing: 1.25, twice.": lambda joints_px, present: _square(joints_px[present], 1),
        "You enlarged by 1.25 once, and EANet does so twice.": (
            lambda joints_px, present: _square(joints_px[present], 1.25)
        ),
        "The centre is the middle of the box, not the mean of the joints.": lambda joints_px, present: (
            torch.cat([joints_px[present].mean(dim=(0, 1)), _square(joints_px[present])[2:]])
        ),
    },
)

flip_joints = Exercise(
    inputs=lambda generator: (torch.randn(4, 2, 21, 3, generator=generator),),
    solution=lambda joints: joints.flip(1) * torch.tensor(MIRROR_POINT),
    mistakes={
        "A mirrored right hand is a left hand. Swap the two hands as well.": (
            lambda joints: joints * torch.tensor(MIRROR_POINT)
        ),
        "The hands are swapped, but not mirrored. Negate x.": lambda joints: joints.flip(1),
        "You reversed the batch. The hand axis is axis 1.": (
            lambda joints: joints.flip(0) * torch.tensor(MIRROR_POINT)
        ),
    },
)
