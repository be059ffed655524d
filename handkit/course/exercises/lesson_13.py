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


def _errors(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    valid = torch.rand(12, 21, generator=generator) < torch.linspace(0.2, 0.9, 21)
    valid[0] = True
    return torch.rand(12, 21, generator=generator) * torch.linspace(30, 5, 21), valid


masked_mpjpe = Exercise(
    inputs=_errors,
    solution=lambda errors, valid: ((errors * valid).sum(dim=0) / valid.sum(dim=0)).mean(),
    mistakes={
        "Joints with no label were counted as perfect, which flatters the score.": (
            lambda errors, valid: (errors * valid).mean()
        ),
        "The mask was not used, so joints were scored against labels that do not exist.": (
            lambda errors, valid: errors.mean()
        ),
        "One mean over all valid entries favours the joints that are often labelled. Average each joint first.": (
            lambda errors, valid: errors[valid].mean()
        ),
        "You averaged within each frame first. Average each joint over the frames first.": (
            lambda errors, valid: ((errors * valid).sum(dim=1) / valid.sum(dim=1)).mean()
        ),
    },
)
