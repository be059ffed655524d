"""Exercises of notebook 04, on FuseFormer."""

import torch
import torch.nn.functional as F
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.eanet import fuseformer


def _q_k_v(generator: torch.Generator) -> tuple[Tensor, ...]:
    return tuple(torch.randn(2, count, 12, generator=generator) for count in (5, 7, 7))


def _in_heads(q: Tensor, k: Tensor, v: Tensor, heads: int, scale: float | None = None) -> Tensor:
    q, k, v = (tokens.unflatten(-1, (heads, -1)).transpose(1, 2) for tokens in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, scale=scale).transpose(1, 2)


to_map = Exercise(
    inputs=lambda generator: (torch.randn(2, 64, 5, generator=generator),),
    solution=fuseformer.to_map,
    mistakes={
        "A reshape alone scrambles cells and channels. Transpose first.": (
            lambda tokens: tokens.reshape(2, 5, 8, 8)
        ),
        "Rows and columns are swapped. Tokens run row by row.": lambda tokens: fuseformer.to_map(tokens).mT,
        "The channels belong on axis 1, before the grid.": lambda tokens: tokens.unflatten(1, (8, 8)),
    },
)

attend = Exercise(
    inputs=_q_k_v,
    solution=F.scaled_dot_product_attention,
    mistakes={
        "The scale is missing. Divide the scores by √d.": (
            lambda q, k, v: F.scaled_dot_product_attention(q, k, v, scale=1)
        ),
        "You divided by d, and the formula has √d.": (
            lambda q, k, v: F.scaled_dot_product_attention(q, k, v, scale=1 / 12)
        ),
        "The softmax runs over the queries. Each query's weights must sum to 1 over the keys: dim=-1.": (
            lambda q, k, v: (q @ k.mT / 12**0.5).softmax(dim=1) @ v
        ),
        "Keys and values are swapped. Keys are compared, and values are averaged.": (
            lambda q, k, v: F.scaled_dot_product_attention(q, v, k)
        ),
    },
)

one_layer = Exercise(
    inputs=lambda generator: tuple(
        torch.randn(shape, generator=generator) for shape in ((8, 3), (8,), (3, 8), (3,))
    ),
    solution=lambda w1, b1, w2, b2: torch.column_stack([w2 @ w1, w2 @ b1 + b2]),
    mistakes={
        "The first bias is lost. It passes through the second layer.": (
            lambda w1, b1, w2, b2: torch.column_stack([w2 @ w1, b2])
        ),
        "The second bias is lost.": lambda w1, b1, w2, b2: torch.column_stack([w2 @ w1, w2 @ b1]),
        "The weight is transposed. As in nn.Linear, its rows are outputs.": (
            lambda w1, b1, w2, b2: torch.column_stack([(w2 @ w1).T, w2 @ b1 + b2])
        ),
    },
)

attend_in_heads = Exercise(
    inputs=lambda generator: (*_q_k_v(generator), 4),
    solution=lambda q, k, v, heads: _in_heads(q, k, v, heads).flatten(2),
    mistakes={
        "This is one head. Split the channels first.": lambda q, k, v, _: F.scaled_dot_product_attention(
            q, k, v
        ),
        "Scale by the width of one head, not by the whole width.": (
            lambda q, k, v, heads: _in_heads(q, k, v, heads, 12**-0.5).flatten(2)
        ),
        "Move the head axis back beside the channels before merging them.": (
            lambda q, k, v, heads: _in_heads(q, k, v, heads).transpose(1, 2).reshape(q.shape)
        ),
    },
)
