"""Exercises of notebook 07, on telling a difference from noise."""

import torch
from torch import Tensor

from handkit.course.exercise import Exercise


def _scores(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    luck = 2 * torch.randn(4, generator=generator)
    first, second = 30 + luck + 0.4 * torch.randn(2, 4, generator=generator)
    return first, second


standard_error = Exercise(
    inputs=_scores,
    solution=lambda first, second: (first - second).std() / 2,
    mistakes={
        "That is the spread of one gap. A mean of n gaps is steadier, by the square root of n.": (
            lambda first, second: (first - second).std()
        ),
        "You treated the two lists as unrelated. Subtract seed by seed first.": (
            lambda first, second: (first.var() + second.var()).sqrt() / 2
        ),
        "Divide by the square root of n, and not by n.": lambda first, second: (first - second).std() / 4,
    },
)

seeds_needed = Exercise(
    inputs=lambda generator: (0.17, 0.6 + float(torch.rand(1, generator=generator))),
    solution=lambda gap, spread: (2 * spread / gap) ** 2,
    mistakes={
        "The error shrinks with the square root of n, so square it.": lambda gap, spread: 2 * spread / gap,
        "The interval reaches two standard errors, and not one.": lambda gap, spread: (spread / gap) ** 2,
    },
)
