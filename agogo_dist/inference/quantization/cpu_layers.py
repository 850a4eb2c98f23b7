"""Quantized replacements for a network's layers, so that its own `forward` runs in int8."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.quantization import cpu_kernels
from agogo_dist.inference.quantization.cpu_kernels import GROUP, LANES, MAX_WEIGHT
from agogo_dist.inference.quantization.threads import apply_layer_on_threads
from agogo_dist.inference.quantization.tiles import get_tiling

INPUT_ZERO_POINT, INPUT_HEADROOM = 128, 1.5


class QuantizedTensor(NamedTuple):
    """Activations with the real values `(data - zero_point) * scale`."""

    data: np.ndarray  # [positions, cells, padded channels] uint8; a vector has one cell
    scale: float
    zero_point: int = 0

    def flatten(self, _: int) -> QuantizedTensor:
        return self  # a dense layer permutes its weights to match `data`

    def relu(self) -> QuantizedTensor:
        return self  # the layer's saturation to uint8 has applied it


class InputQuantizer:
    """Quantizes packed rows. The input layer's weights must be multiplied by `scales`."""

    def __init__(self, encoding: Encoding, max_inputs: np.ndarray, max_weights: np.ndarray) -> None:
        """`max_inputs` and `max_weights` are [channels] float32 magnitudes."""
        self.encoding, cell_count = encoding, encoding.size // len(max_inputs)
        # A power-of-two scale represents integers and halves exactly.
        self.scales = 2 ** np.ceil(np.log2(INPUT_HEADROOM * max_inputs.clip(1) / 127))
        # Binary channels with large weights get small scales, which equalizes the weight ranges.
        binary = encoding.binary_size // cell_count
        fractions = np.nan_to_num(max_weights[:binary] / max_weights.max())
        self.scales[:binary] = 1 / np.ceil(127 * fractions).clip(1, 127)
        self._shape = cell_count, len(self.scales) + -len(self.scales) % GROUP
        channels, cells = np.indices((len(self.scales), cell_count)).reshape(2, -1)
        self._offsets = cells * self._shape[1] + channels
        bit_scales, float_scales = np.split(self.scales[channels], [encoding.binary_size])
        self._ones = _add_zero_point(1 / bit_scales)
        repeats = np.array([1] * encoding.varying_size + [encoding.cells] * encoding.constant, int)
        self._sources = np.arange(len(repeats)).repeat(repeats)
        self._float_scales = float_scales[repeats.cumsum() - 1]

    def __call__(self, rows: np.ndarray) -> QuantizedTensor | None:
        """`rows` is [positions, row_bytes] uint8. Returns None if a float is out of range."""
        floats = rows[:, self.encoding.bit_bytes :].view(np.float32)
        floats = floats[:, : len(self._float_scales)] / self._float_scales
        if not np.abs(floats).max(initial=0) <= 127:
            return None
        data = np.full((len(rows), *self._shape), INPUT_ZERO_POINT, np.uint8)
        inputs = rows.view(np.uint64), self._ones, _add_zero_point(floats), self._sources
        cpu_kernels.scatter_inputs(*inputs, self._offsets, data.reshape(len(data), -1))
        return QuantizedTensor(data, 1.0, INPUT_ZERO_POINT)


class Int8Layer(nn.Module):
    """A dense layer or convolution. With an output `scale`, it applies ReLU and requantizes."""

    def __init__(self, layer: Any, board: tuple[int, int], scale: float | None) -> None:
        super().__init__()
        self._weight = weight = layer.weight.float()
        self.scale, self._width = scale, len(weight)
        self._board = board if weight.ndim == 4 else ()
        self._tiling = get_tiling(board, weight.shape[2]) if self._board else get_tiling((1, 1), 1)
        self._bias = functional.pad(layer.bias.float(), (0, -self._width % LANES)).numpy()
        self._constants: tuple = ()

    def forward(self, x: QuantizedTensor, shortcut: Any = None) -> QuantizedTensor | Tensor:
        """`shortcut` is a QuantizedTensor, or a float bias [positions, channels, 1, 1]."""
        count, tiling, channels = len(x.data), self._tiling, len(self._bias)
        data = x.data if self._board else x.data.reshape(count, 1, -1)
        self._constants = self._constants or self._quantize_weights(x)
        shortcut_scale = 1.0
        if isinstance(shortcut, QuantizedTensor):
            shortcut, shortcut_scale = shortcut.data, shortcut.scale
        elif shortcut is not None:
            shortcut = functional.pad(shortcut.flatten(1), (0, channels - self._width)).numpy()
        out = np.empty((count, data.shape[1], channels), np.uint8 if self.scale else np.float32)
        block_size, rescale = tiling.block_size, np.float32(shortcut_scale / (self.scale or 1))
        tiles = tiling.get_tiles(block_size), tiling.get_tiles(count % block_size)
        arguments = data, block_size, *tiles, *self._constants, shortcut, rescale, out
        apply_layer_on_threads(arguments, count * data.shape[1] * self._weight.numel())
        if self.scale:
            return QuantizedTensor(out, self.scale)
        return torch.from_numpy(out[:, :, : self._width]).mT.reshape(count, -1, *self._board)

    def _quantize_weights(self, x: QuantizedTensor) -> tuple:
        """The constants of `apply_layer`, for the layout, scale and zero point of every input."""
        (_, cells, channels), taps = x.data.shape, self._tiling.tap_masks
        weight = self._weight.reshape(self._width, -1, taps.shape[1] if self._board else cells).mT
        padding = 0, channels - weight.shape[2], 0, 0, 0, -self._width % LANES
        weight = functional.pad(weight, padding).reshape(len(self._bias), taps.shape[1], -1)
        weight_scales = weight.abs().amax((1, 2)).clamp_min(1e-12) / MAX_WEIGHT
        integers = (weight / weight_scales[:, None, None]).round()
        by_register = integers.reshape(len(integers) // LANES, LANES, -1, GROUP).transpose(1, 2)
        scales = weight_scales.numpy() * x.scale
        biases = self._bias - x.zero_point * scales * (taps @ integers.sum(2).numpy().T)
        if self.scale:
            scales, biases = scales / self.scale, biases / self.scale + 0.5
        weights = by_register.to(torch.int8).contiguous().numpy()
        return self._tiling.compute_read_ranges(weight.shape[2]), weights, scales, biases


class Int8Pool(nn.Module):
    def __init__(self, channels: int, with_maxima: bool) -> None:
        super().__init__()
        self._channels, self._rows = channels, 1 + with_maxima

    def forward(self, x: QuantizedTensor) -> Tensor:
        count, cells, channels = x.data.shape
        pooled = np.empty((count, 2, channels), np.float32)
        cpu_kernels.pool_cells(x.data, pooled)
        pooled *= np.array([[x.scale / cells], [x.scale]], np.float32)
        return torch.from_numpy(pooled[:, : self._rows, : self._channels].reshape(count, -1))


def _add_zero_point(values: np.ndarray) -> np.ndarray:
    """Rounds floats from -127 to 127 to uint8."""
    return (values + (INPUT_ZERO_POINT + 0.5)).astype(np.uint8)
