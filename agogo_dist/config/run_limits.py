"""The limits of a launch."""

import math
import time

from agogo_dist.config.schema import RunConfig


class RunLimits:
    """The remaining minutes, games and steps of a launch."""

    def __init__(self, run: RunConfig, start_time: float, earlier_seconds: float = 0.0) -> None:
        """`earlier_seconds`, the duration of earlier launches, counts towards `total_minutes`."""
        self._start_time, self._earlier_seconds = start_time, earlier_seconds
        self._max_games = math.inf if run.games is None else run.games
        self._max_steps = math.inf if run.steps is None else run.steps
        self._total_seconds = 60 * (run.total_minutes or math.inf)
        remaining_seconds = max(0.0, self._total_seconds - earlier_seconds)
        self._max_seconds = min(60 * (run.minutes or math.inf), remaining_seconds)
        self.allows_training = all((self._max_games, self._max_steps, self._max_seconds))
        self.games = self.positions = self.steps = 0
        self.selfplay_start_seconds: float | None = None
        """The elapsed time when self-play began."""
        self.shutdown_seconds = 0.0
        """Reserved for the last gate and the last save."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def seconds_left(self) -> float:
        return self._max_seconds - self.elapsed

    @property
    def steps_left(self) -> float:
        return self._max_steps - self.steps

    @property
    def progress(self) -> float:
        """From 0 to 1, by whichever limit is nearest. Always 0 if there is none."""
        run_seconds = self._earlier_seconds + self.elapsed
        run_progress = _get_fraction(run_seconds, self._total_seconds - self.shutdown_seconds)
        return max(self._launch_progress, run_progress)

    @property
    def _launch_progress(self) -> float:
        return max(
            _get_fraction(self.elapsed, self._max_seconds - self.shutdown_seconds),
            _get_fraction(self.games, self._max_games),
            _get_fraction(self.steps, self._max_steps),
        )

    @property
    def estimated_seconds_left(self) -> float | None:
        progress = self._launch_progress
        return self.elapsed * (1 - progress) / progress if progress else None


def _get_fraction(used: float, limit: float) -> float:
    return used / limit if used < limit else 1.0
