"""Runs a built-in ResNet in int8 on a CUDA GPU, unless the quantization error is large."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from agogo_dist.games.game import Game
from agogo_dist.inference.backend import TorchBackend, concatenate_outputs
from agogo_dist.inference.quantization.calibration import (
    HEADROOM,
    Calibration,
    is_within_tolerance,
)
from agogo_dist.inference.quantization.cuda_layers import MAX_INT8, quantize_resnet
from agogo_dist.networks.factory import Architecture, Weights
from agogo_dist.networks.layers import NormalizedLayer

CALIBRATION_POSITIONS = 256
MIN_CHANNEL_RANGE = 0.25
"""As a fraction of the layer's range, since a channel that is rarely active may exceed its own."""


class CudaInt8Backend(TorchBackend):
    def __init__(
        self, game: Game, architecture: Architecture, weights: Weights, device: torch.device
    ) -> None:
        super().__init__(architecture, weights, device)
        self._float_net = self._net
        self._int8_net: nn.Module | None = None
        self._calibration = Calibration(game, CALIBRATION_POSITIONS)
        self.load(weights)

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        def predict_in_fp32(rows: Tensor) -> Tensor:
            return concatenate_outputs(net(self._unpack_in_fp32(rows)[0]))

        net = self._build_folded_network(weights)
        self._float_net.load_state_dict(net.state_dict())
        calibration, held_out = self._calibration.sample_inputs(predict_in_fp32)
        expected, (observations, legal) = predict_in_fp32(held_out), self._unpack_in_fp32(held_out)
        scales = _calibrate_scales(net, self._unpack_in_fp32(calibration)[0])
        quantize_resnet(net, scales, self._dtype)
        self._int8_net = int8_net = self._int8_net or net
        int8_net.load_state_dict(net.state_dict())
        outputs = concatenate_outputs(int8_net(observations.to(self._dtype)))
        self.is_accurate = is_within_tolerance(outputs, expected, legal)
        self._net = int8_net if self.is_accurate else self._float_net

    def _unpack_in_fp32(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Observations [positions, *shape] float32, and legal moves [positions, moves] bool."""
        observations, legal = self._unpack(rows.to(self.device))
        return self.architecture.reshape_observations(observations.float()), legal


def _calibrate_scales(net: nn.Module, observations: Tensor) -> dict[nn.Module, Tensor]:
    """The scale [channels] of each convolution's output, in order of execution."""
    scales = {}

    def record_scales(layer: nn.Module, _: Any, output: Tensor) -> None:
        ranges = output.amax((0, 2, 3)).clamp_min(1e-6)
        scales[layer] = HEADROOM * ranges.maximum(MIN_CHANNEL_RANGE * ranges.max()) / MAX_INT8

    with ExitStack() as hooks:
        for layer in net.modules():
            if isinstance(layer, NormalizedLayer):
                hooks.enter_context(layer.register_forward_hook(record_scales))
        net(observations)
    return scales
