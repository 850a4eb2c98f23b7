"""The evaluator role: gates the learner's candidates, and between them rates the models."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agogo_dist.config.schema import Settings
from agogo_dist.evaluation.matchmaking import MODEL_PREFIX, schedule_matches
from agogo_dist.evaluation.ratings import Ratings
from agogo_dist.storage.history import Record
from agogo_dist.storage.model_store import BestModel, ModelStore, Tensors
from agogo_dist.utils.messages import Control, Emit, Handle, LogRecord, Phase, TaskResult, Usage

if TYPE_CHECKING:
    from agogo_dist.evaluation.evaluator import Evaluator

MIN_GATE_INTERVAL_SECONDS = 2.0
MAX_GATE_INTERVAL_FRACTION = 0.2
"""Of the run's age. A new run improves fast, so its undecided gates end early and recur sooner."""
MAX_RATING_FRACTION = 0.2
GATE_STEP_GROWTH, RATING_STEP_GROWTH = 1.005, 1.02
"""The least growth of the step count between two gates or ratings, which bounds their number."""


class EvaluatorStats(NamedTuple):
    is_rating: bool = False
    final_seconds: float = 0.0
    """The expected duration of the last gate and rating."""


class EvaluationScheduler:
    def __init__(
        self,
        evaluator: Evaluator,
        settings: Settings,
        best: BestModel,
        matches: list[Record],
        get_candidate: Callable[[], tuple[int, Tensors]],
        store: Handle[ModelStore],
        emit: Emit,
    ) -> None:
        self._evaluator, self._config, self._best = evaluator, settings.gate, best
        self._matches, self._get_candidate = matches, get_candidate
        self._store, self._emit, self._rng = store, emit, np.random.default_rng(settings.seed)
        self._pairings: list[tuple[str, str]] = []
        self._gate_seconds = self._rating_seconds = 0.0
        self._next_gate_time = self._next_rating_time = 0.0
        self._rated_steps, self._candidate_count, self._has_final_pairings = -1, 0, False
        self._emit_stats()

    def run_task(self, control: Control) -> TaskResult:
        if control.candidates < self._candidate_count:  # so `control.gated_steps` is stale
            return TaskResult.WAITING
        if control.phase == Phase.GATE:
            if control.steps > control.gated_steps:
                return self._gate_candidate(control, control.max_gate_seconds)
            if self._best.number and not self._has_final_pairings:
                self._has_final_pairings = True
                self._schedule_matches(control)
        elif control.phase != Phase.TRAIN:
            return TaskResult.DONE
        elif not self._pairings:
            now, steps = time.monotonic(), control.steps
            if now >= self._next_rating_time and steps > RATING_STEP_GROWTH * self._rated_steps:
                self._schedule_matches(control)
            is_due = now >= self._next_gate_time and steps > GATE_STEP_GROWTH * control.gated_steps
            if is_due and not self._pairings:
                interval = MAX_GATE_INTERVAL_FRACTION * control.run_seconds
                seconds = min(control.max_gate_seconds, interval * self._get_gate_fraction(control))
                return self._gate_candidate(control, seconds)
        if not self._pairings:
            return TaskResult.DONE
        self._play_match(control, *self._pairings.pop(0))
        return TaskResult.WORKED

    def _gate_candidate(self, control: Control, seconds: float) -> TaskResult:
        steps, weights = self._get_candidate()
        if steps <= control.gated_steps:  # the learner has restarted from a checkpoint
            return TaskResult.WAITING
        start_time, start_cpu_time = time.monotonic(), time.process_time()
        result = self._evaluator.gate_candidate(weights, self._best.weights, seconds)
        self._gate_seconds = cpu_seconds = time.process_time() - start_cpu_time
        if result.promoted:
            self._best = BestModel(max(control.promotions, self._best.number) + 1, steps, weights)
            self._store.call(ModelStore.save_best, self._best)
        interval = max(cpu_seconds / self._get_gate_fraction(control), MIN_GATE_INTERVAL_SECONDS)
        self._next_gate_time, self._candidate_count = start_time + interval, control.candidates + 1
        fields = {"candidate_steps": steps, "best": self._best.number, **result._asdict()}
        self._emit_result("gate", fields, time.monotonic() - start_time, cpu_seconds)
        return TaskResult.WORKED

    def _schedule_matches(self, control: Control) -> None:
        if fraction := self._get_rating_fraction(control):
            self._rated_steps, self._next_rating_time = control.steps, time.monotonic()
            numbers, self._rating_seconds = self._store.call(ModelStore.list_models), 0.0
            allowed_seconds = fraction * control.run_seconds
            self._pairings = schedule_matches(self._matches, numbers, allowed_seconds, self._rng)

    def _play_match(self, control: Control, first: str, second: str) -> None:
        players = [player for name in (first, second) if (player := self._load_player(name))]
        if len(players) < 2:
            return
        simulations = self._matches[0]["simulations"] if self._matches else self._config.simulations
        self._emit_stats(is_rating=True)
        start_cpu_time = time.process_time()
        match = {"first": first, "second": second, "simulations": simulations}
        match |= self._evaluator.rate(players, simulations)
        cpu_seconds = time.process_time() - start_cpu_time
        self._matches.append(match)
        self._next_rating_time += cpu_seconds / self._get_rating_fraction(control)
        if first.startswith(MODEL_PREFIX):
            self._rating_seconds += cpu_seconds
            match["elo"] = Ratings(self._matches)[first]
        self._emit_result("rating", match, cpu_seconds, cpu_seconds)

    def _load_player(self, name: str) -> Tensors | str | None:
        if not name.startswith(MODEL_PREFIX):
            return name
        return self._store.call(ModelStore.load_opponent, int(name.removeprefix(MODEL_PREFIX)))

    def _emit_result(self, kind: str, fields: Record, seconds: float, cpu_seconds: float) -> None:
        self._emit(Usage(evaluator_seconds=seconds, compute_seconds=cpu_seconds))
        self._emit(LogRecord(kind, fields | {"cpu_seconds": cpu_seconds}))
        self._emit_stats()

    def _emit_stats(self, is_rating: bool = False) -> None:
        self._emit(EvaluatorStats(is_rating, self._gate_seconds + self._rating_seconds))

    def _get_gate_fraction(self, control: Control) -> float:
        """Of the evaluator's time, which does not grow with the cluster."""
        return min(1.0, self._config.share * control.cpu_count)

    def _get_rating_fraction(self, control: Control) -> float:
        return min(MAX_RATING_FRACTION, self._config.rating_share * control.cpu_count)
