"""The DHGC and IHGC rows. Each function builds an (ours, baseline) pair of steps on the same weights.

A step runs forward and backward and returns its output. Inputs are seeded, and have the paper's sizes.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks import literal_geoopt
from benchmarks.measure import Step
from handkit.dhanet.dhgc import DHGC
from handkit.dhanet.euclidean import EdgeConv
from handkit.dhanet.ihgc import IHGC
from handkit.dhanet.poincare import expmap0


def dhgc_and_literal() -> tuple[Step, Step]:
    """778 points, 64 channels, batch 4. The baseline takes seconds and 2 GB."""
    layer, x = _dhgc_case()
    return _step(layer, layer, x), _step(lambda x: literal_geoopt.dhgc(layer, x), layer, x)


def dhgc_and_usual_edgeconv() -> tuple[Step, Step]:
    """The same input. These are different functions, so their outputs are NOT expected to agree."""
    layer, x = _dhgc_case()
    edge = EdgeConv(64, 64)
    return _step(layer, layer, x), _step(lambda x: usual_edgeconv(edge, x), edge, x)


def ihgc_and_literal() -> tuple[Step, Step]:
    """778 vertices and the maps of a 256 px image. Batch 1, as the baseline needs over 1 GB an image."""
    torch.manual_seed(0)
    layer = IHGC()
    mesh_ball = expmap0(0.1 * torch.randn(1, 778, 32), layer.curvature)
    inputs = mesh_ball, *(0.2 * torch.randn(1, 64, side, side) for side in (64, 8, 8))
    return _step(layer, layer, *inputs), _step(lambda *x: literal_geoopt.ihgc(layer, *x), layer, *inputs)


def usual_edgeconv(layer: EdgeConv, x: Tensor) -> Tensor:
    """EdgeConv as it is usually written: dense kNN, gather, then the shared MLP on every edge."""
    with torch.no_grad():
        squares = x.square().sum(-1, keepdim=True)
        indices = (2 * x @ x.mT - squares - squares.mT).topk(layer.k).indices
    others = x[torch.arange(len(x))[:, None, None], indices]
    own = x[:, :, None].expand_as(others)
    return F.leaky_relu(layer.linear(torch.cat([own, others - own], -1)), 0.2).max(2).values


def _dhgc_case() -> tuple[DHGC, Tensor]:
    torch.manual_seed(0)
    return DHGC(64, 64), 0.1 * torch.randn(4, 778, 64)


def _step(forward: Callable[..., Tensor], layer: nn.Module, *inputs: Tensor) -> Step:
    def step() -> Tensor:
        layer.zero_grad()
        output = forward(*(x.detach().requires_grad_() for x in inputs))
        output.square().sum().backward()
        return output.detach()

    return step
