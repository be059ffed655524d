"""Exercises of notebook 03, on measuring error."""

import torch
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.metrics import chamfer_mm2, mpjpe


def _errors_and_flags(generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The later joints are both worse and less often labelled, so the order of averaging matters."""
    errors = torch.rand(40, 42, generator=generator) * torch.linspace(5, 40, 42)
    valid = torch.rand(40, 42, generator=generator) < torch.linspace(0.95, 0.3, 42)
    return errors, valid


def _nearest_mm(a: Tensor, b: Tensor) -> Tensor:
    return 1000 * (a[:, :, None] - b[:, None]).norm(dim=-1).amin(dim=2)


wrist_mpjpe = Exercise(
    inputs=lambda generator: tuple(0.05 * torch.randn(2, 5, 21, 3, generator=generator)),
    solution=lambda predicted, true: mpjpe(predicted, true, "wrist"),
    mistakes={
        "Nothing is aligned. Subtract each hand's own wrist.": lambda predicted, true: mpjpe(
            predicted, true, "none"
        ),
        "These are metres. Multiply by 1000.": lambda predicted, true: mpjpe(predicted, true, "wrist") / 1000,
        "Only the prediction is centred. Subtract the true wrist from the truth too.": (
            lambda predicted, true: mpjpe(predicted - predicted[:, :1], true, "none")
        ),
        "The wrist, whose error is now zero, still counts as one of the 21 joints.": (
            lambda predicted, true: mpjpe(predicted, true, "wrist") * 21 / 20
        ),
    },
)

masked_mpjpe = Exercise(
    inputs=_errors_and_flags,
    solution=lambda errors, valid: ((errors * valid).sum(0) / valid.sum(0)).mean(),
    mistakes={
        "This includes the entries that have no label.": lambda errors, _: errors.mean(),
        "Missing labels count as perfect here. Divide by the number of valid frames.": (
            lambda errors, valid: (errors * valid).mean()
        ),
        "This pools all valid entries. Average each joint first, so that all weigh the same.": (
            lambda errors, valid: errors[valid].mean()
        ),
        "You averaged within each frame first. Average each joint over the frames first.": (
            lambda errors, valid: ((errors * valid).sum(1) / valid.sum(1)).mean()
        ),
    },
)

chamfer = Exercise(
    inputs=lambda generator: tuple(
        0.03 * torch.randn(4, count, 3, generator=generator) for count in (12, 20)
    ),
    solution=chamfer_mm2,
    mistakes={
        "This goes only from a to b. Add the other direction.": lambda a, b: (
            _nearest_mm(a, b).square().mean(1)
        ),
        "This goes only from b to a. Add the other direction.": lambda a, b: (
            _nearest_mm(b, a).square().mean(1)
        ),
        "Square the distances before averaging.": lambda a, b: (
            _nearest_mm(a, b).mean(1) + _nearest_mm(b, a).mean(1)
        ),
        "The two directions are summed, not averaged.": lambda a, b: chamfer_mm2(a, b) / 2,
        "A square metre is 1000² square millimetres.": lambda a, b: chamfer_mm2(a, b) / 1000,
        "These are square metres. Convert to millimetres before squaring.": lambda a, b: (
            chamfer_mm2(a, b) / 1e6
        ),
    },
)
