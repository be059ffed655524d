"""Exercises of notebook 11, on controls."""

import torch

from handkit.course.exercise import Exercise

shuffled_inputs = Exercise(
    inputs=lambda generator: (torch.randn(5, 6, generator=generator), torch.randn(5, 4, generator=generator)),
    solution=lambda pooled, graph: torch.cat([pooled, graph.roll(1, dims=0)], dim=1),
    mistakes={
        "Each image still has its own graph feature.": lambda pooled, graph: torch.cat(
            [pooled, graph], dim=1
        ),
        "You moved the global features too, so the pairs still match.": (
            lambda pooled, graph: torch.cat([pooled, graph], dim=1).roll(1, dims=0)
        ),
        "You shuffled the channels. Roll along the batch axis.": (
            lambda pooled, graph: torch.cat([pooled, graph.roll(1, dims=1)], dim=1)
        ),
        "That gives each image the next one's feature. Take the one before.": (
            lambda pooled, graph: torch.cat([pooled, graph.roll(-1, dims=0)], dim=1)
        ),
    },
)

false_alarm = Exercise(
    inputs=lambda generator: (int(torch.randint(8, 15, (1,), generator=generator)),),
    solution=lambda count: 1 - 0.95**count,
    mistakes={
        "That is the chance that all of them are right.": lambda count: 0.95**count,
        "Chances do not simply add. Start from the chance that none errs.": lambda count: 0.05 * count,
    },
)
