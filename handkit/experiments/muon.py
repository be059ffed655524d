"""Muon (Jordan et al., 2024): momentum whose update to each weight matrix has all singular values near 1.

It learns more from each image than Adam does, which is what a short run on a laptop needs. PyTorch's own
version takes no convolutions and always works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of Adam's, so that one learning rate serves both."""

    def __init__(
        self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0, momentum: float = 0.9
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].lerp_(weight.grad, 1 - group["momentum"])
                ahead = weight.grad.lerp(velocity, group["momentum"]).movedim(1, -1)  # channels-last: no copy
                update = orthogonalise(ahead.flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(
                    update.reshape(ahead.shape).movedim(-1, 1),
                    alpha=-0.2 * max(update.shape) ** 0.5 * group["lr"],
                )


def orthogonalise(matrix: Tensor) -> Tensor:
    """Four Newton-Schulz steps. They run on the small Gram matrix, so the long side is multiplied only twice."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    gram = matrix @ matrix.T
    scale = 1 / (gram.norm() + 1e-20)  # bounds the largest eigenvalue by 1
    gram *= scale
    identity = torch.eye(len(gram), device=gram.device)
    product = identity * scale.sqrt()
    for remaining in reversed(range(4)):
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        product = factor @ product
        if remaining:
            gram = factor @ gram @ factor
    return product @ matrix
