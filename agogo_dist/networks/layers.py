"""Layers that the built-in networks share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

from agogo_dist.networks.device import select_dtype

BRANCH_GAIN = 0.3  # residual branches start small, so a deep network starts near a shallow one


class NormalizedLayer(nn.Module):
    """A linear or convolutional layer, then batch norm, an optional shortcut, and ReLU."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, gain: float) -> None:
        super().__init__()
        norm_class = nn.BatchNorm1d if isinstance(layer, nn.Linear) else nn.BatchNorm2d
        self.layer: Any = layer
        self.norm: Any = norm_class(len(layer.weight))
        nn.init.constant_(self.norm.weight, gain)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        layer = self.layer
        if self.norm is None and isinstance(layer, nn.Conv2d):
            if shortcut is not None:  # it may be a [batch, channels, 1, 1] bias
                shortcut = shortcut.expand_as(x).contiguous(memory_format=torch.channels_last)
            # On ROCm, `is_cuda` and `cudnn.is_available` are true too, but the fused calls raise.
            if x.is_cuda and torch.version.hip is None and torch.backends.cudnn.is_available():
                return _apply_fused_cudnn(layer, x, shortcut)
            if x.is_cpu and x.dtype == torch.bfloat16 == select_dtype(x.device):
                return _apply_fused_onednn(layer, x, shortcut)
        x = layer(x) if self.norm is None else self.norm(layer(x))
        return (x if shortcut is None else x.add_(shortcut)).relu_()

    def fold_batch_norm(self) -> None:
        """Merges the batch norm into the layer, for inference only."""
        fuse = fuse_conv_bn_eval if isinstance(self.layer, nn.Conv2d) else fuse_linear_bn_eval
        self.layer, self.norm = fuse(self.layer, self.norm), None


class GlobalPool(nn.Module):
    """From [batch, channels, rows, columns] to each channel's mean, then optionally its maximum."""

    def __init__(self, with_maxima: bool = False) -> None:
        super().__init__()
        self.with_maxima = with_maxima

    def forward(self, x: Tensor) -> Tensor:
        # Unlike `mean` and `amax`, these preserve channels-last, also in their gradients.
        pools: list[Any] = [functional.avg_pool2d, functional.max_pool2d][: 1 + self.with_maxima]
        return torch.cat([pool(x, x.shape[2:]).flatten(1) for pool in pools], 1)


class ResidualBlock(nn.Module):
    """Two layers and a shortcut. With `pooling`, the first layer adds a global pooling bias."""

    def __init__(self, create_layer: Callable, width: int, pooling: bool = False) -> None:
        super().__init__()
        self.first = create_layer(width, width)
        self.second = create_layer(width, width, gain=BRANCH_GAIN)
        self.whole_board = nn.Sequential(GlobalPool(), nn.Linear(width, width)) if pooling else None

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.whole_board is None else self.whole_board(x)[:, :, None, None]
        return self.second(self.first(x, bias), x)


def _apply_fused_cudnn(layer: Any, x: Tensor, shortcut: Tensor | None) -> Tensor:
    """One kernel for the convolution, the bias, the shortcut and the ReLU."""
    geometry = layer.stride, layer.padding, layer.dilation, layer.groups
    if shortcut is None:
        return torch.cudnn_convolution_relu(x, layer.weight, layer.bias, *geometry)
    return torch.cudnn_convolution_add_relu(x, layer.weight, shortcut, 1, layer.bias, *geometry)


def _apply_fused_onednn(layer: Any, x: Tensor, shortcut: Tensor | None) -> Tensor:
    """The same fusion on a CPU, as torch.compile would emit it. It is faster only in bf16."""
    fused = torch.ops.mkldnn._convolution_pointwise
    arguments = layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, layer.groups
    if shortcut is None:
        return fused.default(x, *arguments, "relu", [], "")
    return fused.binary(x, shortcut, *arguments, "add", 1.0, "relu", [], "")


def create_conv_layer(in_channels: int, out_channels: int, gain: float = 1.0) -> NormalizedLayer:
    return NormalizedLayer(nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False), gain)


def create_dense_layer(in_features: int, out_features: int, gain: float = 1.0) -> NormalizedLayer:
    return NormalizedLayer(nn.Linear(in_features, out_features, bias=False), gain)


def split_output(output: Tensor, move_count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Logits [batch, moves], float32 values [batch], and auxiliary outputs [batch, extras]."""
    return output[:, :move_count], output[:, move_count].float().tanh(), output[:, move_count + 1 :]
