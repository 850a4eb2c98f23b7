"""The learner role: prefetches batches from the replay buffer, trains, and saves checkpoints."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from agogo_dist.replay.buffer import TrainingBatch
from agogo_dist.replay.coordinator import ReplayCoordinator
from agogo_dist.replay.rate_limiter import INITIAL_STEPS_PER_TASK
from agogo_dist.replay.sampler import Sampler
from agogo_dist.storage.model_store import ModelStore, Tensors
from agogo_dist.utils.messages import (
    SAVE_SECONDS,
    TASK_SECONDS,
    Control,
    Emit,
    Handle,
    Phase,
    TaskResult,
    Usage,
)

if TYPE_CHECKING:
    from agogo_dist.learner.learner import Learner


class LearnerStats(NamedTuple):
    steps: int
    checkpoint_steps: int
    is_start: bool = False
    is_drained: bool = False
    """`run.games` is reached, and the rate limiter allows no further step."""


class StepAttempt(NamedTuple):
    """Reported before the steps, which a failure may then lose."""

    steps: int


class Losses(NamedTuple):
    steps: int
    means: dict[str, float]


class ReplicaLoop:
    """A replica other than the leader. It samples its own batches, and trains when the leader does.

    The leader broadcasts each task: the progress, the steps to prefetch and the shards' sizes.
    An empty task ends the training.
    """

    def __init__(self, learner: Learner, sampler: Sampler, emit: Emit) -> None:
        self._learner, self._group, self._sampler = learner, learner.group, sampler
        self._emit, self._is_stopped = emit, False
        self._wait_for_batch: Callable[[], TrainingBatch | None] = lambda: None

    def run_task(self, control: Control) -> TaskResult:
        return self._run_shared_task(self._take_batch(), ())

    def _take_batch(self) -> TrainingBatch | None:
        wait_for_batch, self._wait_for_batch = self._wait_for_batch, lambda: None
        return wait_for_batch()

    def _run_shared_task(self, batch: TrainingBatch | None, task: Sequence[float]) -> TaskResult:
        if self._is_stopped or not (task := self._group.broadcast_values(task)):
            self._is_stopped = True
            return TaskResult.DONE
        progress, next_steps, *shard_sizes = task
        if next_steps:
            sample_count = int(next_steps) * self._learner.config.batch_size
            self._wait_for_batch = self._sampler.request_samples(sample_count, shard_sizes)
        if not self._group.is_true_for_all(batch is not None) or batch is None:
            return TaskResult.WAITING
        start_cpu_time = time.thread_time()
        self._train_batch(batch, progress)
        self._emit(Usage(compute_seconds=time.thread_time() - start_cpu_time))
        return TaskResult.WORKED

    def _train_batch(self, batch: TrainingBatch, progress: float) -> None:
        self._learner.train(batch, progress)


class LearnerLoop(ReplicaLoop):
    """The leader, or the only replica. It plans each task, and reports and saves for all."""

    def __init__(
        self,
        learner: Learner,
        sampler: Sampler,
        emit: Emit,
        max_steps: int | None,
        coordinator: Handle[ReplayCoordinator],
        store: Handle[ModelStore],
    ) -> None:
        super().__init__(learner, sampler, emit)
        self._coordinator, self._store = coordinator, store
        self._max_steps = math.inf if max_steps is None else max_steps
        self._steps_per_task, self._checkpoint_steps = INITIAL_STEPS_PER_TASK, learner.steps
        self._next_save_time = 0.0
        emit(LearnerStats(learner.steps, learner.steps, is_start=True))

    def run_task(self, control: Control) -> TaskResult:
        if control.phase != Phase.TRAIN:
            self._save_checkpoint()
            return self._run_shared_task(None, ())
        if time.monotonic() >= self._next_save_time:
            self._save_checkpoint()
        if control.first_step is None:
            return TaskResult.WAITING
        batch, launch_steps = self._take_batch(), self._learner.steps - control.first_step
        planned_steps = launch_steps + (self._count_steps(batch) if batch else 0)
        grant = self._coordinator.call(
            ReplayCoordinator.grant_steps,
            self._steps_per_task,
            self._group.size,
            self._max_steps - planned_steps,
            is_first=not planned_steps,
        )
        progress = max(control.progress, launch_steps / self._max_steps)
        result = self._run_shared_task(batch, [progress, grant.steps, *grant.shard_sizes])
        is_drained = grant.is_complete and not grant.steps and not batch
        self._emit(LearnerStats(self._learner.steps, self._checkpoint_steps, False, is_drained))
        return result

    def get_candidate(self) -> tuple[int, Tensors]:
        return self._learner.steps, self._learner.get_candidate()

    def _count_steps(self, batch: TrainingBatch) -> int:
        return len(batch.value) // self._learner.config.batch_size

    def _train_batch(self, batch: TrainingBatch, progress: float) -> None:
        self._emit(StepAttempt(steps := self._count_steps(batch)))
        start_time = time.monotonic()
        losses = self._learner.train(batch, progress)
        seconds = time.monotonic() - start_time
        fitting_steps = int(steps * TASK_SECONDS / seconds)
        self._steps_per_task = max(1, min(fitting_steps, 2 * self._steps_per_task))
        samples = self._group.size * len(batch.value)
        self._emit(Losses(steps, losses))
        self._emit(Usage(samples=samples, learner_seconds=seconds))

    def _save_checkpoint(self) -> None:
        if (steps := self._learner.steps) != self._checkpoint_steps:
            self._store.call(ModelStore.save_checkpoint, *self._learner.get_state())
            self._checkpoint_steps, self._next_save_time = steps, time.monotonic() + SAVE_SECONDS
            self._emit(LearnerStats(steps, steps))
