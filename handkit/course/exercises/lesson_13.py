"""Exercises of notebook 13, on real datasets."""

import roma
import torch
from torch import Tensor

from handkit.course.exercise import Exercise


def _rig(generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    world, turn, position = (torch.randn(*shape, generator=generator) for shape in ((21, 3), (3,), (3,)))
    return 100 * world, roma.rotvec_to_rotmat(turn), 500 * position


to_camera = Exercise(
    inputs=_rig,
    solution=lambda world, camrot, campos: (world - campos) @ camrot.T / 1000,
    mistakes={
        "This is still in millimetres.": lambda world, camrot, campos: (world - campos) @ camrot.T,
        "The points are rows, so multiply by the transpose of camrot.": (
            lambda world, camrot, campos: (world - campos) @ camrot / 1000
        ),
        "campos is a place in the world, not a translation. Subtract it before you rotate.": (
            lambda world, camrot, campos: (world @ camrot.T + campos) / 1000
        ),
        "Subtract campos before you rotate, not after.": (
            lambda world, camrot, campos: (world @ camrot.T - campos) / 1000
        ),
    },
)

wrist_first = Exercise(
    inputs=lambda generator: (torch.randn(21, 3, generator=generator),),
    solution=lambda joints: torch.cat([joints[20:], joints[:20].view(5, 4, 3).flip(1).flatten(0, 1)]),
    mistakes={
        "Reversing the whole list also puts the little finger before the thumb.": lambda joints: joints.flip(
            0
        ),
        "The wrist is first, but each finger still runs from its tip.": lambda joints: joints.roll(1, 0),
        "The fingers are right. Now move the wrist to the front.": (
            lambda joints: torch.cat([joints[:20].view(5, 4, 3).flip(1).flatten(0, 1), joints[20:]])
        ),
    },
)


def _annotations(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    annotated, inside = torch.rand(2, 4, 21, generator=generator) < 0.8
    annotated[:, 0] = torch.tensor([True, True, False, True])
    inside[:, 0] = torch.tensor([True, False, True, True])
    return annotated, inside


valid_joints = Exercise(
    inputs=_annotations,
    solution=lambda annotated, inside: annotated & inside & (annotated & inside)[:, :1],
    mistakes={
        "A hand whose wrist is unusable cannot be aligned, so all of its joints must go.": (
            lambda annotated, inside: annotated & inside
        ),
        "The wrist must be inside the image too.": (
            lambda annotated, inside: annotated & inside & annotated[:, :1]
        ),
        "That is the first hand's row. The wrists are the first column, [:, :1].": (
            lambda annotated, inside: annotated & inside & (annotated & inside)[:1]
        ),
    },
)
