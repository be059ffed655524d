"""Exercises of notebook 06, on training."""

import torch
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.data.prediction import l1


def _hands(generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    predicted, true = torch.randn(2, 3, 2, 21, 3, generator=generator)
    return predicted, true, torch.tensor([[True, True], [True, False], [False, True]])


def _descend(weight: Tensor, x: Tensor, y: Tensor, rate: float, clear: bool = True) -> Tensor:
    gradient = torch.zeros_like(weight)
    for _ in range(3):
        gradient = x.T @ (x @ weight.detach() - y).sign() / len(x) + (0 if clear else gradient)
        weight = weight - rate * gradient
    return weight.detach()


masked_l1 = Exercise(
    inputs=_hands,
    solution=l1,
    mistakes={
        "Absent hands are being scored. Multiply their errors by zero.": (
            lambda predicted, true, _: (predicted - true).abs().mean()
        ),
        "You divided by the present hands only. Keep the zeros in the mean.": (
            lambda predicted, true, present: (predicted - true).abs()[present].mean()
        ),
        "That is the squared error. L1 takes the absolute value.": (
            lambda predicted, true, present: l1((predicted - true) ** 2, 0 * true, present)
        ),
    },
)

three_steps = Exercise(
    inputs=lambda generator: (
        torch.randn(4, generator=generator).requires_grad_(),
        torch.randn(16, 4, generator=generator),
        torch.randn(16, generator=generator),
    ),
    solution=lambda weight, x, y: _descend(weight, x, y, 0.1),
    mistakes={
        "Gradients are adding up from step to step. Call zero_grad.": (
            lambda weight, x, y: _descend(weight, x, y, 0.1, clear=False)
        ),
        "The weight has not moved. Call backward, and then step.": lambda weight, x, y: weight,
        "The loss is a sum. Take the mean.": lambda weight, x, y: _descend(weight, x, y, 0.1 * len(x)),
    },
)
