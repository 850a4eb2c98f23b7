"""Builds networks, and converts their weights to and from NumPy."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from agogo_dist.config.network import NetConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.networks.base import Network
from agogo_dist.networks.mlp import MLP
from agogo_dist.networks.resnet import ResNet
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

NETWORK_CLASSES: dict[str, type[Network]] = {"resnet": ResNet, "mlp": MLP}
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Architecture:
    """A network maps observations [batch, *encoding.shape] to logits [batch, moves], values
    [batch] from -1 to 1 and, optionally, auxiliary outputs [batch, extras]."""

    encoding: Encoding
    config: NetConfig
    code: UserCode | None = None  # the file that defines a custom network

    @property
    def network_class(self) -> type[Network]:
        """For a custom network the base class, whose flags enable no optimization."""
        return NETWORK_CLASSES.get(self.config.kind, Network)

    def build(self, weights: Weights | None = None, seed: int = 0) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if self.config.kind == "custom":
                net = self._build_custom()
            else:
                net = self.network_class(self.encoding, self.config)
        if weights is not None:
            net.load_state_dict(to_tensors(weights))
        return net

    def reshape_observations(self, flat: Tensor) -> Tensor:
        """From [batch, size] to [batch, *encoding.shape], in the network's memory format."""
        observations = flat.reshape(-1, *self.encoding.shape)
        if self.network_class.is_convolutional:
            return observations.contiguous(memory_format=torch.channels_last)
        return observations

    def _build_custom(self) -> nn.Module:
        assert self.code and self.config.target
        shape, moves = self.encoding.shape, self.encoding.moves
        name = self.config.target.rpartition(".")[2]
        if not hasattr(module := self.code.load_module(), name):
            raise AgogoError(f"{self.code.path} does not define {name}")
        with self.code.translate_errors():
            net = getattr(module, name)(shape, moves, **self.config.arguments)
            with torch.no_grad():
                shapes = [tuple(output.shape) for output in net.eval()(torch.zeros(3, *shape))]
        if shapes not in ([(3, moves), (3,)], [(3, moves), (3,), (3, self.encoding.extras)]):
            raise AgogoError(
                f"{self.config.target} must return logits and values; for 3 positions their shapes"
                f" should be {[(3, moves), (3,)]}, but are {shapes}"
            )
        return net.train()


def get_weights(net: nn.Module) -> Weights:
    return to_arrays(net.state_dict())


def to_arrays(tensors: dict[str, Tensor]) -> Weights:
    """Contiguous copies on the CPU, which load on any machine."""
    return {name: np.array(value.numpy(force=True), order="C") for name, value in tensors.items()}


def to_tensors(arrays: Weights) -> dict[str, Tensor]:
    return {name: torch.tensor(value) for name, value in arrays.items()}
