"""The quick paths give the answers of the plain ones."""

from copy import deepcopy

import huggingface_hub
import pytest
import torch
from torch import nn

from handkit.backbone import imagenet_weights
from handkit.dhanet.poincare import length
from handkit.experiments.memory import reusing_memory
from handkit.experiments.packing import pack_weights
from handkit.winograd import use_winograd


@torch.no_grad()
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(256, 300), (256,)),
        (lambda: nn.Linear(256, 300, bias=False), (5, 256)),
        (lambda: nn.Conv2d(4, 6, (3, 5), stride=2, padding=(1, 2), groups=2), (4, 9, 11)),
        (lambda: nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"), (4, 9, 9)),
        (lambda: nn.Conv2d(4, 6, 3, padding="same"), (4, 9, 9)),
        (lambda: nn.Conv2d(128, 8, 3, padding=1), (128, 16, 16)),
    ],
)
def test_packed_layers_answer_as_plain_ones_while_the_batch_changes(make, shape):
    torch.manual_seed(0)
    plain = make()
    packed = deepcopy(plain)
    use_winograd(packed)
    pack_weights(packed)
    for batch in (1, 1, 1, 3, 1, 3, 3, 1):
        x = torch.randn(batch, *shape)
        torch.testing.assert_close(packed(x), plain(x), atol=1e-4, rtol=0)


def test_a_length_has_the_right_gradients_and_none_at_zero():
    x = torch.tensor([[3.0, 4.0], [0.0, 0.0]], dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(length(x).sum(), x)[0], x.detach() / 5)
    assert torch.autograd.gradgradcheck(length, x[:1])


def test_tensors_outlive_the_reuse_of_memory():
    with reusing_memory(torch.device("cpu")):
        ones = torch.ones(10_000_000)
    assert ones.sum() == 10_000_000


def test_damaged_imagenet_weights_name_the_file_to_delete(tmp_path, monkeypatch):
    (damaged := tmp_path / "model.safetensors").write_bytes(b"cut short")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: str(damaged))
    with pytest.raises(OSError, match=r"damaged.*Delete .*model\.safetensors, then run"):
        imagenet_weights("resnet18")
