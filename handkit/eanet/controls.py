"""Two stand-ins for EABlock. They are ours: Table S1 compares EABlock only with other depths of itself."""

import torch
from torch import Tensor, nn

from handkit.eanet.attention import Transformer, TransformerConfig
from handkit.eanet.fuseformer import to_map, to_tokens
from handkit.heatmaps import GRID


class NoInteraction(nn.Module):
    """Each hand keeps its own features."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.out_channels = config.width

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        return left, right


class CrossAttention(nn.Module):
    """Each hand attends straight to the other, which is what EANet argues against. It merges as Algorithm S2 does."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.out_channels = config.width + config.width // 4
        self.for_left, self.for_right = (Transformer(config, GRID**2, context_count=GRID**2) for _ in "lr")
        self.reduce = nn.Linear(config.width, config.width // 4)

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        left, right = to_tokens(left), to_tokens(right)
        return (
            to_map(torch.cat([left, self.reduce(self.for_left(left, right))], dim=2)),
            to_map(torch.cat([right, self.reduce(self.for_right(right, left))], dim=2)),
        )
