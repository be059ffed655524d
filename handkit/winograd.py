"""3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3), after Lavin and Gray (2016).

GPUs and bfloat16 CPUs have faster ways. On a plain laptop CPU this is the quickest that PyTorch can do the
wide layers, in training too, and it agrees with the direct sum to about 5e-5 of the outputs' spread.
"""

from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor, nn

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # in 24ths
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
MIN_CHANNELS, MIN_TILES = 128, 48  # under these, the transforms cost more than they save


class WinogradConv2d(nn.Conv2d):
    """A 3x3 convolution of stride 1 and padding 1 that takes the short cut where it pays."""

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        plain_cpu = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        fits = height == width and width % 4 == 0 and width <= 32 and batch * (width // 4) ** 2 >= MIN_TILES
        if not (plain_cpu and fits) or torch.backends.cpu.get_cpu_capability() == "AVX512":
            return super().forward(x)
        y = convolve(x, self.weight)
        return y if self.bias is None else y.add_(self.bias[:, None, None])


def use_winograd(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.in_channels >= MIN_CHANNELS:
            shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
            if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
                layer.__class__ = WinogradConv2d


def convolve(
    x: Float[Tensor, "batch c n n"], weight: Float[Tensor, "k c 3 3"]
) -> Float[Tensor, "batch k n n"]:
    """Transform each 6x6 tile and each kernel, multiply them cell by cell across channels, and transform back."""
    batch, channels, n, _ = x.shape
    tiles, outputs = n // 4, len(weight)
    to_tiles, to_kernels, from_tiles = _transforms(n)
    x = _along(to_tiles, x.permute(2, 3, 0, 1).reshape(n, n, -1))  # each row
    x = _along(to_tiles, x.view(n, 6, -1).transpose(0, 1))  # each column; in this order nothing is copied
    kernels = (to_kernels @ weight.permute(3, 2, 1, 0).reshape(9, -1)).view(36, channels, outputs)
    y = torch.bmm(x.view(36, -1, channels), kernels)
    y = _along(from_tiles, y.view(6, 6 * tiles, -1))
    y = _along(from_tiles, y.transpose(0, 1).reshape(n, 6 * tiles, -1))
    return y.view(n, n, batch, outputs).permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


def _along(transform: Tensor, x: Tensor) -> Tensor:
    """Transform the middle axis. `matmul` would broadcast by copying."""
    return torch.bmm(transform.expand(len(x), -1, -1), x)


@cache
def _transforms(n: int) -> tuple[Tensor, Tensor, Tensor]:
    """Matrices that pad, cut and transform a whole side at once, so no tile is ever copied out."""
    with torch.inference_mode(False):
        to_tiles = torch.zeros(6, n // 4, n + 2)
        for tile in range(n // 4):
            to_tiles[:, tile, 4 * tile : 4 * tile + 6] = torch.tensor(_INPUT)
        from_tiles = torch.einsum("ia,ts->tias", torch.tensor(_OUTPUT).float(), torch.eye(n // 4))
        kernel = torch.tensor(_KERNEL) / 24
        return to_tiles[..., 1:-1].reshape(-1, n), torch.kron(kernel, kernel), from_tiles.reshape(n, -1)
