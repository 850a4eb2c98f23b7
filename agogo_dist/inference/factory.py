"""Selects the fastest inference backend for a network and a device."""

import torch

from agogo_dist.games.game import Game
from agogo_dist.inference.backend import TorchBackend
from agogo_dist.inference.quantization.cpu_backend import Int8Backend
from agogo_dist.inference.quantization.cpu_kernels import IS_SUPPORTED
from agogo_dist.networks.device import select_device
from agogo_dist.networks.factory import Architecture, Weights


def create_backend(
    game: Game,
    architecture: Architecture,
    weights: Weights,
    device: torch.device | None = None,
    cuda_int8: bool = False,
) -> TorchBackend:
    device = device or select_device()
    # The plain MLP has tanh activations, and the int8 kernels implement only ReLU.
    is_quantizable = architecture.network_class.is_quantizable and not architecture.config.plain
    if device.type == "cpu" and IS_SUPPORTED and is_quantizable:
        return Int8Backend(game, architecture, weights)
    if device.type == "cuda" and cuda_int8:
        from agogo_dist.inference.quantization.cuda_backend import CudaInt8Backend  # needs Triton

        return CudaInt8Backend(game, architecture, weights, device)
    return TorchBackend(architecture, weights, device)
