"""Exercises of notebook 08, on the Poincaré ball."""

import math

import torch
from torch import Tensor

from handkit.course.exercise import Exercise
from handkit.dhanet.poincare import expmap0, unit_ball

BALL = unit_ball(torch.float32)


def _points(generator: torch.Generator) -> Tensor:
    return BALL.expmap0(0.7 * torch.randn(6, 3, generator=generator))


exp_map = Exercise(
    inputs=lambda generator: (0.5 * torch.randn(6, 3, generator=generator), 2.0),
    solution=expmap0,
    mistakes={
        "This is right for c = 1 only. Both lengths in the formula are multiplied by √c.": (
            lambda v, c: expmap0(v, 1.0)
        ),
        "You used c where the formula has √c.": lambda v, c: expmap0(v, c**2),
        "Divide by √c as well: the ball's radius is 1/√c.": lambda v, c: math.sqrt(c) * expmap0(v, c),
        "tanh acts on each vector's length, not on its coordinates.": (
            lambda v, c: (math.sqrt(c) * v).tanh() / math.sqrt(c)
        ),
        "You took one norm of the whole batch. Use dim=-1 and keepdim=True.": (
            lambda v, c: expmap0(v.flatten(), c).view_as(v)
        ),
    },
)

distance = Exercise(
    inputs=lambda generator: (_points(generator), _points(generator)),
    solution=BALL.dist,
    mistakes={
        "This is the distance on the screen. It ignores how near the rim the points are.": (
            lambda x, y: (x - y).norm(dim=-1)
        ),
        "The factor 2 inside arcosh is missing.": lambda x, y: ((BALL.dist(x, y).cosh() + 1) / 2).acosh(),
        "This is cosh of the distance. Finish with torch.acosh.": lambda x, y: BALL.dist(x, y).cosh(),
        "|x - y| must be squared.": (
            lambda x, y: (1 + (BALL.dist(x, y).cosh() - 1) / (x - y).norm(dim=-1)).acosh()
        ),
    },
)

tangent_mean = Exercise(
    inputs=lambda generator: (_points(generator),),
    solution=lambda points: BALL.expmap0(BALL.logmap0(points).mean(0)),
    mistakes={
        "This is the ordinary mean. Take the logarithm first.": lambda points: points.mean(0),
        "This is still a tangent vector. Map it back into the ball.": lambda points: BALL.logmap0(
            points
        ).mean(0),
        "The maps are swapped: log leaves the ball, and exp returns to it.": (
            lambda points: BALL.logmap0(BALL.expmap0(points).mean(0))
        ),
        "This is the Einstein midpoint. The exercise asks for the other average.": (
            lambda points: BALL.weighted_midpoint(points, reducedim=[0])
        ),
    },
)

longest_tangent = Exercise(
    inputs=lambda _: (3.0, 0.004),
    solution=lambda c, margin: math.atanh(1 - margin) / math.sqrt(c),
    mistakes={
        "This is right for c = 1 only. Divide by √c.": lambda c, margin: math.atanh(1 - margin),
        "You divided by c, and the formula has √c.": lambda c, margin: math.atanh(1 - margin) / c,
        "This is the length of the clipped point. Take its logarithm to get the tangent length.": (
            lambda c, margin: (1 - margin) / math.sqrt(c)
        ),
        "This is the distance from the origin, which is twice the tangent length.": (
            lambda c, margin: 2 * math.atanh(1 - margin) / math.sqrt(c)
        ),
    },
)
