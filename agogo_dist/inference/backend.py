"""Runs a network in torch, on a CPU or with CUDA graphs. `factory.py` selects the backend."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import Game
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.networks.device import GraphPool, select_device, select_dtype
from agogo_dist.networks.factory import Architecture, Weights
from agogo_dist.networks.layers import NormalizedLayer
from agogo_dist.networks.unpack import Unpacker
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.memory import tune_malloc

CPU_BATCH_SIZE = 512  # larger batches do not fit in the CPU cache
GPU_MAX_POSITIONS, GPU_MAX_CELLS, GPU_MAX_LOGITS = 8192, 2**20, 2**24  # per batch


class NaNOutputError(AgogoError):
    pass


class TorchBackend:
    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        device: torch.device | None = None,
        cpu_batch_size: int = CPU_BATCH_SIZE,
    ) -> None:
        self.architecture, self.device = architecture, device or select_device()
        tune_malloc()
        self._is_capturable = architecture.network_class.is_capturable
        self._dtype = select_dtype(self.device) if self._is_capturable else torch.float32
        self._net: Any = self._cast_network(self._build_folded_network(weights))
        self._unpack = Unpacker(architecture.encoding, self.device, self._dtype)
        encoding, self._on_gpu = architecture.encoding, self.device.type == "cuda"
        self.pipeline_depth = 2 if self._on_gpu else 1
        self._batch_size = _choose_gpu_batch_size(encoding) if self._on_gpu else cpu_batch_size
        size = _pad_batch_size(self._batch_size)
        self._inputs = torch.zeros(size, encoding.row_bytes, dtype=torch.uint8, device=self.device)
        self._outputs = torch.empty(size, encoding.moves + 1, device=self.device)
        self._graph_pool = GraphPool() if self._on_gpu and self._is_capturable else None
        self._graphs: dict[tuple[nn.Module, int], Callable[[], None]] = {}

    def load(self, weights: Weights) -> None:
        """Updates the weights in place, so captured CUDA graphs stay valid."""
        net = self._cast_network(self._build_folded_network(weights))
        self._net.load_state_dict(net.state_dict())

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """From [positions, row_bytes] uint8 to [positions, moves + 1] float32: logits, value."""
        return self.submit(inputs)()

    @torch.inference_mode()
    def submit(self, inputs: np.ndarray) -> Callable[[], np.ndarray]:
        """On a GPU, it returns before the outputs are computed. The result waits for them."""
        rows = torch.empty(inputs.shape, dtype=torch.uint8, pin_memory=self._on_gpu)
        rows.numpy()[:] = inputs
        outputs = torch.empty(len(rows), self._outputs.shape[1], pin_memory=self._on_gpu)
        for start in range(0, len(rows), self._batch_size):
            part = slice(start, start + self._batch_size)
            outputs[part].copy_(self._predict(rows[part]), non_blocking=True)
        event = torch.cuda.current_stream().record_event() if self._on_gpu else None

        def wait_for_outputs() -> np.ndarray:
            if event is not None:
                event.synchronize()
            if np.isnan(outputs.numpy()).any():
                raise NaNOutputError("the network's output is NaN")
            return outputs.numpy()

        return wait_for_outputs

    def create_predictor(self, game: Game) -> CachedPredictor:
        return CachedPredictor(game, lambda inputs: lambda: InferenceResult(self(inputs)))

    def _predict(self, rows: Tensor) -> Tensor:
        """The result is valid until the next call."""
        size = _pad_batch_size(len(rows))
        self._inputs[: len(rows)].copy_(rows, non_blocking=True)
        if self._graph_pool:
            # Smaller graphs reuse the memory of a larger one, but only if that was captured first.
            self._get_graph(self._graph_pool, 1 << (size - 1).bit_length())
            self._get_graph(self._graph_pool, size)()
        else:
            self._run_batch(size)
        return self._outputs[: len(rows)]

    def _build_folded_network(self, weights: Weights) -> nn.Module:
        net = self.architecture.build(weights).eval().requires_grad_(False)
        for module in list(net.modules()):
            if isinstance(module, NormalizedLayer):
                module.fold_batch_norm()
        return net.to(self.device)

    def _cast_network(self, net: nn.Module) -> nn.Module:
        if not self._is_capturable:
            return net
        return net.to(dtype=self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _forward(self, rows: Tensor) -> Tensor:
        observations = self.architecture.reshape_observations(self._unpack(rows)[0])
        return concatenate_outputs(self._net(observations))

    def _run_batch(self, size: int) -> None:
        """Maps the first `size` rows of the input buffer to those of the output buffer."""
        self._outputs[:size] = self._forward(self._inputs[:size])

    def _get_graph(self, pool: GraphPool, size: int) -> Callable[[], None]:
        if (key := (self._net, size)) not in self._graphs:
            self._graphs[key] = pool.capture(lambda: self._run_batch(size), warm_up_count=1)
        return self._graphs[key]


def concatenate_outputs(outputs: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([outputs[0].float(), outputs[1][:, None]], 1)


def _choose_gpu_batch_size(encoding: Encoding) -> int:
    """A power of two that bounds the memory of activations and of logits."""
    size = min(GPU_MAX_POSITIONS, GPU_MAX_CELLS // encoding.cells, GPU_MAX_LOGITS // encoding.moves)
    return 1 << max(1, size).bit_length() - 1


def _pad_batch_size(count: int) -> int:
    """Eight sizes per power of two, since each size retains a CUDA graph or a oneDNN kernel."""
    multiple = 1 << max(0, count.bit_length() - 4)
    return count + -count % multiple
