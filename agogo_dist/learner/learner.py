"""Gradient steps with data augmentation, and an exponential moving average (EMA) of the weights."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agogo_dist.config.schema import LearnerConfig
from agogo_dist.games.encoding import Symmetry
from agogo_dist.learner.batch_norm import synchronize_batch_norms
from agogo_dist.learner.optimizers import create_optimizers, get_learning_rate_factor
from agogo_dist.learner.replicas import ReplicaGroup
from agogo_dist.networks.device import GraphPool, select_device, select_dtype
from agogo_dist.networks.factory import Architecture, Weights, get_weights, to_arrays, to_tensors
from agogo_dist.networks.losses import LOSS_NAMES, compute_losses
from agogo_dist.networks.tracing import trace_layers
from agogo_dist.networks.unpack import Unpacker
from agogo_dist.replay.buffer import TrainingBatch
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.memory import tune_malloc

EAGER_STEPS = 3  # before CUDA graph capture, so that the optimizers have allocated their state


class DivergenceError(AgogoError):
    pass


class LearnerState(NamedTuple):
    steps: int
    tensors: Weights  # `net.*`, `average.*` (the EMA) and `<optimizer>.<parameter index>.<slot>`


class Learner:
    def __init__(
        self,
        architecture: Architecture,
        symmetries: list[Symmetry],
        config: LearnerConfig,
        weights: Weights,
        rng: np.random.Generator,
        device: torch.device | None = None,
        group: ReplicaGroup | None = None,
    ) -> None:
        """The replicas of `group` together take the steps of one learner on all their batches."""
        self.group = group or ReplicaGroup()
        self.config, self.rng, self.device = config, rng, device or select_device()
        tune_malloc()
        self.architecture, self.steps, self._steps_since_start = architecture, 0, 0
        self.net = architecture.build(weights).to(self.device)
        if architecture.network_class.is_convolutional:
            self.net.to(memory_format=torch.channels_last)
        self.ema_network = copy.deepcopy(self.net)
        self._learning_rate = torch.tensor(0.0, device=self.device)
        self._optimizers = create_optimizers(self.net, config, self._learning_rate)
        self._dtype = select_dtype(self.device)
        self._unpack = Unpacker(architecture.encoding, self.device, torch.float32)
        self._cell_permutations = self._stack_permutations([each.cells for each in symmetries])
        self._move_permutations = self._stack_permutations([each.moves for each in symmetries])
        self._loss_sums = torch.zeros(len(LOSS_NAMES), device=self.device)
        self._loss_names: list[str] = []
        self._batch: list[Tensor] = []
        self._launch_step: Callable[[], None] = self._run_step
        self._can_capture = self.device.type == "cuda" and architecture.network_class.is_capturable
        if self.group.size > 1:
            self._can_capture = False
            synchronize_batch_norms(self.net, self.group)

    def train(self, samples: TrainingBatch, progress: float = 0.0) -> dict[str, float]:
        """Takes one step per `batch_size` samples, and returns the mean losses."""
        size = self.config.batch_size
        if not (steps := len(samples.value) // size):
            return {}
        symmetry = self.rng.integers(len(self._move_permutations) or 1, size=len(samples.value))
        columns = [torch.tensor(column, device=self.device) for column in (*samples, symmetry)]
        self._batch = self._batch or [column[:size].clone() for column in columns]
        self._loss_sums.zero_()
        batches = list(zip(*(column.split(size)[:steps] for column in columns), strict=True))
        if self.group.size > 1:  # different processors round differently, so replicas would drift
            self.group.broadcast_parameters(self.net.parameters())
        snapshot = [(tensor, tensor.clone()) for tensor in self._get_mutable_tensors()]
        for batch in batches:
            torch._foreach_copy_(self._batch, batch)
            factor = get_learning_rate_factor(self._steps_since_start, progress)
            self._learning_rate.fill_(self.config.learning_rate * factor)
            if self._steps_since_start == EAGER_STEPS and self._can_capture:
                self._launch_step = GraphPool().capture(self._run_step, warm_up_count=1)
            else:
                self._launch_step()
            self.steps += 1
            self._steps_since_start += 1
        means = self.group.compute_mean(self._loss_sums / steps)
        losses = dict(zip(self._loss_names, means.tolist(), strict=False))
        if self._find_non_finite_weight() or not math.isfinite(sum(losses.values())):
            source = self._locate_divergence(snapshot, batches)
            raise DivergenceError(
                f"training diverged by step {self.steps}: {source} is NaN or infinite;"
                " if that recurs, lower learner.learning_rate"
            )
        self._update_ema(steps)
        return losses

    def get_candidate(self) -> Weights:
        return get_weights(self.ema_network)

    def get_state(self) -> LearnerState:
        tensors = self.net.state_dict(prefix="net.")
        tensors |= self.ema_network.state_dict(prefix="average.")
        for name, optimizer in self._optimizers.items():
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"{name}.{index}.{slot}": value for slot, value in slots.items()}
        return LearnerState(self.steps, to_arrays(tensors))

    def restore(self, state: LearnerState) -> None:
        """An optimizer other than the saved one starts with empty state."""
        self.steps, tensors = state.steps, to_tensors(state.tensors)
        self.net.load_state_dict(_select_by_prefix("net.", tensors))
        self.ema_network.load_state_dict(_select_by_prefix("average.", tensors))
        for name, optimizer in self._optimizers.items():
            parameters = [p for group in optimizer.param_groups for p in group["params"]]
            for index, parameter in enumerate(parameters):
                for slot, value in _select_by_prefix(f"{name}.{index}.", tensors).items():
                    # Fused optimizers need each slot in the memory format of its parameter.
                    template = parameter if value.shape == parameter.shape else value
                    restored = torch.empty_like(template, device=self.device).copy_(value)
                    optimizer.state[parameter][slot] = restored

    def _run_step(self) -> None:
        """For CUDA graph capture, it uses only preallocated tensors and never synchronizes."""
        inputs, policy, value, extras, symmetry = self._batch
        encoding, config = self.architecture.encoding, self.config
        observations, legal = self._unpack(inputs)
        if len(self._move_permutations):  # data augmentation: a random symmetry per sample
            cells, moves = self._cell_permutations[symmetry], self._move_permutations[symmetry]
            planes = observations.unflatten(1, (-1, cells.shape[1]))
            observations = planes.gather(2, cells[:, None].expand_as(planes))
            legal, policy = legal.gather(1, moves), policy.gather(1, moves)
            if encoding.ownership:
                extras = torch.cat([extras.gather(1, cells), extras[:, encoding.cells :]], 1)
        observations = self.architecture.reshape_observations(observations)
        is_mixed = self._dtype != torch.float32
        with torch.autocast(self.device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            outputs = self.net(observations)
        losses = compute_losses(outputs, legal, (policy, value, extras), encoding)
        self.net.zero_grad()
        config.compute_total_loss(losses).backward()
        if self.group.size > 1:
            self.group.average_gradients(self.net.parameters())
        if config.clip == "norm":
            nn.utils.clip_grad_norm_(self.net.parameters(), config.clip_at, foreach=True)
        elif config.clip == "value":
            nn.utils.clip_grad_value_(self.net.parameters(), config.clip_at, foreach=True)
        for optimizer in self._optimizers.values():
            optimizer.step()
        self._loss_names = list(losses)
        self._loss_sums[: len(losses)] += torch.stack(list(losses.values())).detach()

    def _stack_permutations(self, permutations: list[np.ndarray]) -> Tensor:
        """[1 + symmetries, length] int64 with the identity first, or empty if there are none."""
        identity = [np.sort(permutation) for permutation in permutations[:1]]
        return torch.tensor(np.array(identity + permutations, np.int64), device=self.device)

    def _update_ema(self, steps: int) -> None:
        horizon = min(self.config.average_steps, 1 + self.steps / 20)  # short early in training
        ema, latest = ([*_get_float_tensors(net).values()] for net in (self.ema_network, self.net))
        torch._foreach_lerp_(ema, latest, 1 - (1 - 1 / horizon) ** steps)

    def _get_mutable_tensors(self) -> list[Tensor]:
        states = [slots for each in self._optimizers.values() for slots in each.state.values()]
        return [value for state in (self.net.state_dict(), *states) for value in state.values()]

    def _find_non_finite_weight(self) -> str | None:
        weights = _get_float_tensors(self.net)
        finite = torch.stack(torch._foreach_norm(list(weights.values()))).isfinite().tolist()
        return None if all(finite) else list(weights)[finite.index(False)]

    def _locate_divergence(self, snapshot: list[tuple[Tensor, Tensor]], batches: list[Any]) -> str:
        """One step spreads a NaN to every weight, so the steps are repeated with tracing."""
        for tensor in self._get_mutable_tensors():
            tensor.zero_()  # the initial value of optimizer state that the snapshot lacks
        for tensor, value in snapshot:
            tensor.copy_(value)
        with trace_layers(self.net, with_gradients=True) as trace:
            for batch in batches:
                torch._foreach_copy_(self._batch, batch)
                self._run_step()
                names = [stats.name for stats in trace if not stats.is_finite]
                if name := names[0] if names else self._find_non_finite_weight():
                    return name
        return "the loss"


def _get_float_tensors(net: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in net.state_dict().items() if value.is_floating_point()}


def _select_by_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
