"""Exercises of notebook 12, on reading results."""

import torch
from torch import Tensor

from handkit.course.exercise import Exercise


def _lead(errors: Tensor) -> Tensor:
    return errors[1:].amin(0) - errors[0]


most_flattering = Exercise(
    # Each mistake picks a scene of its own.
    inputs=lambda _: (
        torch.tensor(
            [
                [9.0, 20, 30, 45, 22, 25],
                [10, 21, 38, 20, 22, 26],
                [11, 50, 39, 30, 21, 24],
                [8, 60, 37, 25, 99, 27],
            ]
        ),
    ),
    solution=lambda errors: _lead(errors).argmax(),
    mistakes={
        "That is where the method is best, but its rivals find that scene easy too.": lambda errors: errors[
            0
        ].argmin(),
        "That is where it trails furthest. Lower errors are better.": lambda errors: _lead(errors).argmin(),
        "Compare with the best rival in each scene, not with their mean.": (
            lambda errors: (errors[1:].mean(0) - errors[0]).argmax()
        ),
        "The method is not its own rival: leave row 0 out of the minimum.": (
            lambda errors: (errors.amin(0) - errors[0]).argmax()
        ),
    },
)

penetration = Exercise(
    inputs=lambda generator: (4 * torch.randn(3, 40, generator=generator) + torch.tensor([[2], [30], [-1]]),),
    solution=lambda gaps: (-gaps).amax(1).clamp(min=0),
    mistakes={
        "A hand that never enters the object has a penetration of 0.": lambda gaps: (-gaps).amax(1),
        "A depth is positive: change the sign.": lambda gaps: gaps.amin(1).clamp(max=0),
        "Vertices outside the object do not count.": lambda gaps: gaps.abs().amax(1),
        "Take the deepest vertex, not the mean.": lambda gaps: (-gaps).clamp(min=0).mean(1),
    },
)

query_dependence = Exercise(
    inputs=lambda generator: ((2 * torch.randn(6, 9, generator=generator)).softmax(-1),),
    solution=lambda weights: (weights - weights.mean(0)).abs().sum(1).mean() / 2,
    mistakes={
        "Halve it: weight that moves is counted where it leaves and where it arrives.": (
            lambda weights: (weights - weights.mean(0)).abs().sum(1).mean()
        ),
        "That compares with even attention. The average row is the mean over the queries.": (
            lambda weights: (weights - weights.mean(1, keepdim=True)).abs().sum(1).mean() / 2
        ),
        "Sum over the keys, and take the mean only over the queries.": (
            lambda weights: (weights - weights.mean(0)).abs().mean() / 2
        ),
    },
)
