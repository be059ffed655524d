"""Small fixed tensors, copied to each device once. A copy in every step would stall a GPU."""

from functools import cache
from typing import Any

import torch


@cache
def constant(values: tuple[Any, ...], device: torch.device) -> torch.Tensor:
    """Shared by all callers, so never change it."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)
