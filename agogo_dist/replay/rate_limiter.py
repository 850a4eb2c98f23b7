"""Holds the replay ratio: self-play or the learner waits, whichever is ahead."""

from agogo_dist.config.schema import LearnerConfig

INITIAL_STEPS_PER_TASK = 2
MAX_BACKLOG_TASKS = 5
"""Self-play pauses when the backlog exceeds this many of the learner's tasks."""


class RateLimiter:
    """Each inserted position adds `learner.reuse` samples to the learner's backlog."""

    def __init__(self, config: LearnerConfig, earlier_backlog: float = 0.0) -> None:
        self._config, self.steps_per_task, self.replica_count = config, INITIAL_STEPS_PER_TASK, 1
        # Bounded, since a change of `reuse` between launches makes it arbitrarily large.
        self.backlog = min(max(0.0, earlier_backlog), self._max_backlog)

    @property
    def is_selfplay_ahead(self) -> bool:
        return self.backlog > self._max_backlog

    def add_positions(self, position_count: int) -> None:
        self.backlog += position_count * self._config.reuse

    def take_steps(self, max_steps: float, min_steps: int = 0) -> int:
        """The step count of the learner's next task, which is removed from the backlog."""
        available_steps = max(min_steps, self.backlog // self._step_samples)
        steps = int(min(available_steps, self.steps_per_task, max_steps))
        self.backlog -= steps * self._step_samples
        return steps

    @property
    def _max_backlog(self) -> float:
        return MAX_BACKLOG_TASKS * self.steps_per_task * self._step_samples

    @property
    def _step_samples(self) -> int:
        return self.replica_count * self._config.batch_size
