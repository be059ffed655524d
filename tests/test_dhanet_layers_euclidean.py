"""EdgeConv and ChebConv. The known answers come from PyTorch Geometric 2.8.1 with the same weights."""

import pytest
import torch
from torch.testing import assert_close

from benchmarks.hyperbolic import usual_edgeconv
from handkit.dhanet.euclidean import ChebConv, EdgeConv

POINTS = torch.tensor([[[0.0, 0], [1, 0], [0, 2], [3, 2], [-1, -3]]])
EDGES = torch.tensor([[0, 1], [1, 2], [2, 0], [2, 4], [1, 0]])  # one edge twice, and none at vertex 3


def with_known_weights(layer):
    weight = layer.linear.weight
    weight.data = torch.arange(weight.numel()).cos().view_as(weight)
    layer.linear.bias.data = torch.tensor([0.5, -0.5])
    return layer


def test_edgeconv_equals_pytorch_geometric():
    expected = [
        [0.5, 1.0078],
        [1.91615, -0.1212],
        [3.56059, 0.06732],
        [7.39288, -0.37872],
        [-0.42418, 3.4847],
    ]
    assert_close(with_known_weights(EdgeConv(2, 2, k=3))(POINTS)[0], torch.tensor(expected))


def test_chebconv_equals_pytorch_geometric():
    expected = [
        [1.4371, 0.42989],
        [2.55585, 1.73685],
        [-0.28222, -0.93452],
        [5.97421, 6.39668],
        [-1.22011, -3.3406],
    ]
    assert_close(with_known_weights(ChebConv(2, 2, EDGES))(POINTS)[0], torch.tensor(expected))


def test_edgeconv_equals_the_usual_form():
    torch.manual_seed(0)
    layer, x = EdgeConv(4, 6).double(), torch.randn(2, 50, 4, dtype=torch.float64, requires_grad=True)
    outputs = layer(x), usual_edgeconv(layer, x)
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(y.square().sum(), [x, *layer.parameters()]) for y in outputs))


@pytest.mark.parametrize("build", [lambda: EdgeConv(2, 2, k=3), lambda: ChebConv(2, 2, EDGES)])
def test_autocast_changes_little(build):
    layer, x = with_known_weights(build()), POINTS.bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        output = layer(x)
    output.sum().backward()
    assert_close(output.float(), layer(POINTS), rtol=0.02, atol=0.05)
    assert x.grad.isfinite().all()
    assert list(layer.state_dict()) == ["linear.weight", "linear.bias"]


def test_chebconv_refuses_another_mesh_and_faces_for_edges():
    with pytest.raises(ValueError, match="join 5 vertices"):
        ChebConv(2, 2, EDGES)(torch.zeros(1, 6, 2))
    with pytest.raises(ValueError, match="pairs"):
        ChebConv(2, 2, torch.tensor([[0, 1, 2]]))
