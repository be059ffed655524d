"""Exercises of notebook 01, on hand meshes."""

import roma
import torch
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.hands.skeleton import MIRROR_POINT, PARENTS

MIRROR = torch.tensor(MIRROR_POINT).diag()


def _bones(joints: Tensor, parents: list[int]) -> Tensor:
    return joints[1:] - joints[parents[1:]]


def _turned(points: Tensor, axis_angle: Tensor) -> Tensor:
    return points @ roma.rotvec_to_rotmat(axis_angle).T


bone_lengths = Exercise(
    inputs=lambda generator: (0.05 * torch.randn(21, 3, generator=generator), list(PARENTS)),
    solution=lambda joints, parents: 1000 * _bones(joints, parents).norm(dim=-1),
    mistakes={
        "These are metres. Multiply by 1000.": lambda joints, parents: _bones(joints, parents).norm(dim=-1),
        "The wrist has no parent, and Python reads its -1 as the last joint. Leave it out.": (
            lambda joints, parents: 1000 * (joints - joints[parents]).norm(dim=-1)
        ),
        "A joint's parent is not always the joint before it: each finger starts at the wrist.": (
            lambda joints, parents: 1000 * joints.diff(dim=0).norm(dim=-1)
        ),
    },
)

turn_about = Exercise(
    inputs=lambda generator: tuple(torch.randn(shape, generator=generator) for shape in ((7, 3), (3,), (3,))),
    solution=lambda points, axis_angle, pivot: _turned(points - pivot, axis_angle) + pivot,
    mistakes={
        "This turns about the origin. Subtract the pivot first, and add it back afterwards.": (
            lambda points, axis_angle, pivot: _turned(points, axis_angle)
        ),
        "Add the pivot back after turning.": lambda points, axis_angle, pivot: _turned(
            points - pivot, axis_angle
        ),
        "This turns the wrong way. Points are rows, so multiply by the transpose.": (
            lambda points, axis_angle, pivot: _turned(points - pivot, -axis_angle) + pivot
        ),
    },
)

mirror_rotations = Exercise(
    inputs=lambda generator: (roma.rotvec_to_rotmat(torch.randn(16, 3, generator=generator)),),
    solution=lambda rotations: MIRROR @ rotations @ MIRROR,
    mistakes={
        "This takes a right hand's points to a left hand's. Mirror the input as well.": (
            lambda rotations: MIRROR @ rotations
        ),
        "This leaves the points on the right hand. Mirror them back.": lambda rotations: rotations @ MIRROR,
        "This is the inverse rotation, not the mirrored one.": lambda rotations: rotations.mT,
        "* multiplies entry by entry. Use @.": lambda rotations: MIRROR * rotations * MIRROR,
    },
)
