"""The Poincaré ball of curvature -c, as the two hyperbolic layers need it.

The exponential map, the logarithm and clipping change only a vector's length. So geoopt's `PoincareBall` is
run on the lengths alone, and the wide tensor is multiplied once. Lengths are measured in ball radii, so one
unit ball serves every c, and c = 0 gives flat space with no special case.

Points lie along the last axis, in float32 or float64. As in geoopt, they are clipped to 0.996 of the radius
in float32 (tangent length 3.106 at c = 1) and to 0.99999 in float64 (6.103).
"""

import math
import warnings
from functools import cache
from typing import Any, Literal, get_args

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from handkit.dhanet.neighbours import neighbour_sum

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script")  # geoopt raises dozens on import
    from geoopt import PoincareBall

Form = Literal["printed", "stabilised"]
Vectors = Float[Tensor, "*points dim"]
Scalars = Float[Tensor, "*points 1"]

MESH_SCALE = 7.0  # tangent units a metre: a hand and its object fill much of the ball and stay off the rim
MAX_MESH_METRES = 5.0


def check_settings(curvature: float, form: str) -> None:
    if not 0 <= curvature < math.inf:
        raise ValueError(
            f"curvature must be finite and not below zero, got {curvature}: "
            "pass c for a ball of curvature -c, or 0 for flat space"
        )
    if form not in get_args(Form):
        raise ValueError(f"form must be 'printed' or 'stabilised', got {form!r}")


def mesh_to_tangent(
    vertices: Float[Tensor, "*batch points 3"],
    centre: Float[Tensor, "*batch 1 3"] | None = None,
    scale: float = MESH_SCALE,
) -> Float[Tensor, "*batch points 3"]:
    """Centre a mesh in metres and scale it into the tangent vectors that DHGC takes.

    `centre` defaults to the mesh's own mean. Give a hand and its object the same one, so that the object
    keeps its place in the hand.
    """
    if not 0 < scale < math.inf:
        raise ValueError(f"scale must be a positive number of tangent units a metre, got {scale}")
    vertices = full_precision(vertices)
    centred = vertices - (vertices.mean(-2, keepdim=True) if centre is None else centre)
    if (centred.abs() > MAX_MESH_METRES).any():
        raise ValueError(
            f"the mesh reaches {centred.abs().max().item():.0f} units from its centre, so it seems to be in "
            "millimetres and would be clipped to the ball's rim: pass metres (divide by 1000)"
        )
    return centred * scale


def full_precision(x: Tensor) -> Tensor:
    """At least float32: in 16 bits, a tangent length of 3 already rounds onto the rim."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


@cache
def unit_ball(dtype: torch.dtype) -> PoincareBall:
    """Kept outside the layers, so that it is in no state_dict. Its CPU scalar works with any device."""
    with torch.inference_mode(False):
        return PoincareBall(torch.ones((), dtype=dtype, device="cpu"))


@cache
def rim(dtype: torch.dtype) -> float:
    """The share of the radius at which geoopt clips points."""
    return unit_ball(dtype).projx(torch.ones(1, dtype=dtype, device="cpu")).item()


def length(x: Vectors) -> Scalars:
    if x.is_cpu and x.requires_grad:
        return _Length.apply(x)
    return torch.linalg.vector_norm(x, dim=-1, keepdim=True)


class _Length(torch.autograd.Function):
    """The gradient in one pass over the wide tensor, where PyTorch takes three."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        lengths = length(x.detach())
        ctx.save_for_backward(x, lengths)
        return lengths

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        x, lengths = ctx.saved_tensors
        return x * (gradient / lengths.masked_fill(lengths == 0, math.inf))


def root(squares: Scalars) -> Scalars:
    """Lengths from their squares, with a finite gradient at zero."""
    return squares.clamp_min(1e-24).sqrt()


def _in_radii(lengths: Scalars, c: float) -> Scalars:
    return (math.sqrt(c) * lengths).clamp_min(1e-12)


def exp_factor(lengths: Scalars, c: float) -> Scalars:
    """What the exponential map, with its clipping, multiplies tangent vectors of these lengths by."""
    radii = _in_radii(lengths, c)
    return unit_ball(radii.dtype).expmap0(radii) / radii


def log_factor(lengths: Scalars, c: float) -> Scalars:
    """What the logarithm multiplies points of these lengths by."""
    radii = _in_radii(lengths, c)
    # geoopt's artanh rounds to zero near the origin and takes the gradient with it; the series does not.
    series = 1 + radii**2 / 3 + radii**4 / 5
    return torch.where(radii < 0.02, series, unit_ball(radii.dtype).logmap0(radii) / radii)


def clip_factor(lengths: Scalars, c: float) -> Scalars:
    """What clipping multiplies points of these lengths by."""
    return rim(lengths.dtype) / _in_radii(lengths, c).clamp_min(rim(lengths.dtype))


def expmap0(tangent: Vectors, c: float) -> Vectors:
    """Tangent vectors at the origin to ball points."""
    return tangent * exp_factor(length(tangent), c)


def logmap0(x_ball: Vectors, c: float) -> Vectors:
    """Ball points to tangent vectors at the origin."""
    return x_ball * log_factor(length(x_ball), c)


def clipped_share(x_ball: Vectors, c: float) -> Float[Tensor, ""]:
    """The share of points on or past the clipping radius. Their length is lost, and gets no gradient.

    Lengths, of shape (..., 1), may stand in for the points.
    """
    on_rim = rim(x_ball.dtype) * (1 - 8 * torch.finfo(x_ball.dtype).eps)
    return (_in_radii(length(x_ball.detach()), c) >= on_rim).float().mean()


def neighbour_midpoint(
    x_ball: Float[Tensor, "batch points dim"], neighbours: Int[Tensor, "batch queries k"], c: float
) -> Float[Tensor, "batch queries dim"]:
    """The Einstein midpoint of each neighbourhood. At c = 0 it is the mean."""
    conformal = 2 / (1 - c * length(x_ball) ** 2)
    sums, total = neighbour_sum(conformal * x_ball, neighbours), neighbour_sum(conformal - 1, neighbours)
    # From sums / total in Klein's model back to Poincaré's. The floor is the one in geoopt's artanh.
    lengths = length(sums) / total
    halve = 1 / (1 + (1 - c * lengths**2).clamp_min(2e-7).sqrt())
    return sums * (halve * clip_factor(halve * lengths, c) / total)


class MobiusLinear(nn.Linear):
    """(W ⊗ x) ⊕ exp(b). The bias is a tangent vector, so plain Adam cannot push it out of the ball."""

    def __init__(self, in_dim: int, out_dim: int, curvature: float = 1.0) -> None:
        super().__init__(in_dim, out_dim)
        self.curvature = curvature
        nn.init.zeros_(self.bias)

    def forward(self, x_ball: Tensor) -> Tensor:
        product, bias = x_ball @ self.weight.to(x_ball.dtype).T, self.bias.to(x_ball.dtype)
        factor = log_factor(length(x_ball), self.curvature)
        on_product, on_bias, _ = self.coefficients(length(product), product @ bias[:, None], factor)
        return torch.addcmul(on_product * product, on_bias, bias)

    def coefficients(
        self, product_length: Scalars, dot_bias: Scalars, factor: Scalars
    ) -> tuple[Scalars, ...]:
        """α, β and the length of the output α * product + β * bias, where W log(x) = factor * product.

        Of the product, they need only its length and its dot product with the bias.
        """
        c, bias_length = self.curvature, length(self.bias.to(factor.dtype))
        to_x = factor * exp_factor(factor * product_length, c)
        to_y = exp_factor(bias_length, c)
        # Möbius addition of x = to_x * product and y = to_y * bias needs only their three dot products.
        xx, yy = (to_x * product_length) ** 2, (to_y * bias_length) ** 2
        xy = to_x * to_y * dot_bias
        denominator = (1 + 2 * c * xy + (c * xx) * (c * yy)).clamp_min(1e-15)
        lengths = root((xx + 2 * xy + yy) / denominator)
        clip = clip_factor(lengths, c)
        share = clip / denominator
        return share * (1 + c * (2 * xy + yy)) * to_x, share * (1 - c * xx) * to_y, clip * lengths
