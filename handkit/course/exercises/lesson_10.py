"""Exercises of notebook 10, on IHGC and DHANet."""

import torch
import torch.nn.functional as F
from torch import Tensor

from handkit.course.exercise import Exercise


def _attend(q: Tensor, k: Tensor, v: Tensor, divisor: float, softmax_axis: int = -1) -> Tensor:
    return ((q @ k.mT / divisor).softmax(softmax_axis) @ v).sum(-2)


def _random(generator: torch.Generator, *shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    return tuple(2 * torch.randn(shape, generator=generator) + 1 for shape in shapes)


attend = Exercise(
    inputs=lambda generator: _random(generator, *[(6, 5, 8)] * 3),
    solution=lambda q, k, v: _attend(q, k, v, 8),
    mistakes={
        "Table 7 divides by d itself, not by its square root.": lambda q, k, v: _attend(q, k, v, 8**0.5),
        "The scores are not divided by d.": lambda q, k, v: _attend(q, k, v, 1),
        "The softmax runs over the keys, which are the last axis.": lambda q, k, v: _attend(q, k, v, 8, -2),
        "The table ends in a sum over the neighbours, not a mean.": lambda q, k, v: _attend(q, k, v, 8) / 5,
        "Queries and keys are swapped.": lambda q, k, v: _attend(k, q, v, 8),
    },
)

standardise = Exercise(
    inputs=lambda generator: _random(generator, (10, 4)),
    solution=lambda tangent: F.normalize(tangent - tangent.mean(0), dim=-1),
    mistakes={
        "The lengths are right, but the shared offset is still there. Subtract the mean first.": (
            lambda tangent: F.normalize(tangent, dim=-1)
        ),
        "You subtracted each point's mean over channels. Take the mean over the points.": (
            lambda tangent: F.normalize(tangent - tangent.mean(1, keepdim=True), dim=-1)
        ),
        "Centred, but not yet of length 1.": lambda tangent: tangent - tangent.mean(0),
    },
)

widen = Exercise(
    inputs=lambda generator: (*_random(generator, (4, 6)), 3),
    solution=lambda weight, extra: F.pad(weight, (0, extra)),
    mistakes={
        "The new inputs come after the old ones, so the zeros go on the right.": (
            lambda weight, extra: F.pad(weight, (extra, 0))
        ),
        "You added outputs. Inputs are the columns.": lambda weight, extra: F.pad(weight, (0, 0, 0, extra)),
    },
)
