"""Replacements for a ResNet's layers, so that its own `forward` runs in int8 on a CUDA GPU.

Activations are channels-last tensors of 0 to 127, with one scale for each channel.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from agogo_dist.inference.quantization import cuda_kernels

MAX_INT8 = 127
ALIGNMENT = 16
"""Channels in one vector load."""
POINT_TILE, DEPTH_TILE, WARP_COUNT, STAGE_COUNT = 128, 128, 4, 3
CHANNEL_TILES = {128: (128, 0), 96: (64, 32), 64: (64, 0), 48: (32, 16), 32: (32, 0), 16: (16, 0)}


def quantize_resnet(net: Any, scales: dict[nn.Module, Tensor], dtype: torch.dtype) -> None:
    """Changes a folded fp32 `net` in place. `scales` has [channels] for each convolution, in order.

    The stem reads `dtype`, and the last convolution writes it for the heads.
    """
    scales = dict(list(scales.items())[:-1])
    trunk = scales.get(net.stem)
    net.stem = Int8Convolution(net.stem.layer, dtype, None, trunk)
    for block in net.tower:
        hidden, output = scales[block.first], scales.get(block.second)
        if block.whole_board:
            block.whole_board[0] = TritonPool(with_maxima=False, dtype=dtype)
            block.whole_board[1].weight.mul_(trunk)
            block.whole_board.to(dtype)
        block.first = Int8Convolution(block.first.layer, dtype, trunk, hidden)
        block.second = Int8Convolution(block.second.layer, dtype, hidden, output, trunk)
        trunk = output
    net.heads.to(dtype=dtype, memory_format=torch.channels_last)
    if hasattr(net.heads, "pool"):
        net.heads.pool = TritonPool(with_maxima=True, dtype=dtype)


class Int8Convolution(nn.Module):
    """Its constants are buffers, so that `load_state_dict` keeps captured graphs valid."""

    weights: Tensor
    scales: Tensor
    biases: Tensor

    def __init__(
        self,
        layer: Any,
        dtype: torch.dtype,
        input_scales: Tensor | None,
        output_scales: Tensor | None,
        shortcut_scales: Tensor | None = None,
    ) -> None:
        """Each of the scales is [channels], or None for activations that are in `dtype`."""
        super().__init__()
        weights, ones = layer.weight.movedim(1, -1), torch.ones_like(layer.bias)
        if input_scales is None:
            weight_scales = ones
            weights = functional.pad(weights, (0, -weights.shape[-1] % ALIGNMENT)).to(dtype)
        else:
            weights = weights * input_scales
            weight_scales = weights.abs().amax((1, 2, 3)).clamp_min(1e-12) / MAX_INT8
            weights = (weights / weight_scales[:, None, None, None]).round().to(torch.int8)
        self._depth_tile = DEPTH_TILE // weights.itemsize
        weights = weights.flatten(1)
        self._output_dtype = dtype if output_scales is None else torch.int8
        factors = ones if output_scales is None else 1 / output_scales
        multipliers = torch.stack(
            [weight_scales, ones if shortcut_scales is None else shortcut_scales, ones]
        )
        padding = 0, -weights.shape[1] % self._depth_tile
        self.register_buffer("weights", functional.pad(weights, padding).contiguous())
        self.register_buffer("scales", multipliers * factors)
        self.register_buffer("biases", layer.bias * factors)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """A `shortcut` is int8 activations, or a floating-point bias for each position."""
        x = x.movedim(1, -1)
        if x.shape[-1] % ALIGNMENT:
            x = functional.pad(x, (0, -x.shape[-1] % ALIGNMENT))
        count, rows, columns, inputs = x.shape
        outputs, point_count = len(self.biases), count * rows * columns
        out = x.new_empty((count, rows, columns, outputs), dtype=self._output_dtype)
        is_bias = shortcut is not None and shortcut.is_floating_point()
        tile = next(size for size in CHANNEL_TILES if outputs % size == 0)
        cuda_kernels.convolve[-(-point_count // POINT_TILE), outputs // tile](
            *(x.contiguous(), self.weights, self.scales, self.biases),
            *((None, shortcut) if is_bias else (shortcut, None)),
            *(out, point_count, rows, columns, inputs, outputs),
            *(POINT_TILE, self._depth_tile, *CHANNEL_TILES[tile]),
            num_warps=WARP_COUNT,
            num_stages=STAGE_COUNT,
            enable_fp_fusion=True,
        )
        return out.movedim(-1, 1)


class TritonPool(nn.Module):
    """`GlobalPool` in one kernel, for int8 or floating-point activations. It applies no scale."""

    def __init__(self, with_maxima: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self._with_maxima, self._dtype = with_maxima, dtype

    def forward(self, x: Tensor) -> Tensor:
        count, channels, rows, columns = x.shape
        out = x.new_empty((count, (1 + self._with_maxima) * channels), dtype=self._dtype)
        cuda_kernels.pool[count, -(-channels // 128)](
            x, out, rows * columns, channels, self._with_maxima, num_warps=1, enable_fp_fusion=True
        )
        return out
