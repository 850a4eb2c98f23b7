"""Runs a built-in network in int8, and falls back to floats if the quantization error is large."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agogo_dist.games.game import Game
from agogo_dist.inference.backend import TorchBackend, concatenate_outputs
from agogo_dist.inference.quantization.calibration import HEADROOM, Calibration, is_within_tolerance
from agogo_dist.inference.quantization.cpu_layers import InputQuantizer, Int8Layer, Int8Pool
from agogo_dist.networks.factory import Architecture, Weights
from agogo_dist.networks.layers import GlobalPool, NormalizedLayer
from agogo_dist.networks.tracing import trace_layers

BATCH_POINTS, CALIBRATION_POINTS = 2**15, 10_000  # positions times cells


class Int8Backend(TorchBackend):
    def __init__(self, game: Game, architecture: Architecture, weights: Weights) -> None:
        shape, network_class = architecture.encoding.shape, architecture.network_class
        self._board = (shape[1], shape[2]) if network_class.is_convolutional else (1, 1)
        cell_count = math.prod(self._board)
        batch_size = int(np.clip(BATCH_POINTS // cell_count, 16, 2048))
        super().__init__(architecture, weights, torch.device("cpu"), batch_size)
        position_count = int(np.clip(CALIBRATION_POINTS // cell_count, 32, 512))
        self._calibration = Calibration(game, position_count)
        self._quantize_network()
        self._weights = copy.deepcopy(weights)

    def load(self, weights: Weights) -> None:
        """Skips weights that are already loaded, since calibration is expensive."""
        if not all(np.array_equal(weights[name], old) for name, old in self._weights.items()):
            super().load(weights)
            self._quantize_network()
            self._weights = copy.deepcopy(weights)

    def _cast_network(self, net: nn.Module) -> nn.Module:
        """Keeps the folded fp32 network for `_quantize_network`, which converts it in place."""
        self._int8_net: Any = net
        return super()._cast_network(copy.deepcopy(net))

    def _predict(self, rows: Tensor) -> Tensor:
        if not self.is_accurate or (inputs := self._quantize_inputs(rows.numpy())) is None:
            return super()._predict(rows)
        return concatenate_outputs(self._int8_net(inputs))

    @torch.inference_mode()
    def _quantize_network(self) -> None:
        net, float_net, encoding = self._int8_net, self._net, self.architecture.encoding
        calibration, held_out = self._calibration.sample_inputs(self._forward)
        heads = float_net.get_int8_heads()
        requantized = {each for each in float_net.modules() if isinstance(each, NormalizedLayer)}
        with trace_layers(float_net, requantized.union(heads[:-1]).__contains__) as trace:
            self._forward(calibration)
        scales = {stats.name: HEADROOM * max(1e-6, stats.high) / 255 for stats in trace}
        # An input beyond its range is detected and never clipped, so it needs no validation.
        observations, legal = self._unpack(torch.cat([calibration, held_out]))
        planes = observations.unflatten(1, (-1, math.prod(self._board)))
        input_weight = net.get_boundary_layers()[0].layer.weight
        self._quantize_inputs = InputQuantizer(encoding, *map(_get_maxima, (planes, input_weight)))
        input_weight.movedim(1, -1).mul_(torch.from_numpy(self._quantize_inputs.scales))
        for name, layer in list(net.named_modules()):
            if isinstance(layer, NormalizedLayer):
                net.set_submodule(name, Int8Layer(layer.layer, self._board, scales[name]))
            elif isinstance(layer, GlobalPool):
                net.set_submodule(name, Int8Pool(self.architecture.config.width, layer.with_maxima))
            elif float_net.get_submodule(name) in heads:
                net.set_submodule(name, Int8Layer(layer, self._board, scales.get(name)))
        outputs = concatenate_outputs(net(self._quantize_inputs(held_out.numpy())))
        expected = self._forward(held_out)
        self.is_accurate = is_within_tolerance(outputs, expected, legal[len(calibration) :])


def _get_maxima(tensor: Tensor) -> np.ndarray:
    """[channels] float32: the largest magnitude in each channel of [count, channels, ...]."""
    return tensor.transpose(0, 1).flatten(1).abs().amax(1).float().numpy()
