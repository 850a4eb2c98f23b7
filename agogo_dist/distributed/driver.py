"""The driver: takes a launch through its phases, and sums the statistics that the actors report."""

import time
from contextlib import suppress

from agogo_dist.config.run_limits import RunLimits
from agogo_dist.config.schema import Settings
from agogo_dist.distributed.actor_pool import ActorPool
from agogo_dist.distributed.actors import ActorContext, HeadContext
from agogo_dist.distributed.failures import describe_error
from agogo_dist.distributed.installation import describe_installation
from agogo_dist.distributed.managed_actor import ManagedActor
from agogo_dist.distributed.no_training import explain_no_training
from agogo_dist.distributed.nodes import Nodes
from agogo_dist.distributed.placement import ActorSpec, Placement, sum_hardware
from agogo_dist.distributed.signals import Interrupts
from agogo_dist.evaluation.scheduler import EvaluatorStats
from agogo_dist.inference.backend import CPU_BATCH_SIZE
from agogo_dist.learner.loop import LearnerStats, Losses, StepAttempt
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.metrics.logger import MetricsLogger
from agogo_dist.replay.coordinator import LaunchState, ReplayStats
from agogo_dist.selfplay.loop import RequestFailure
from agogo_dist.storage.model import Model
from agogo_dist.storage.model_store import ModelStats
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.messages import SAVE_SECONDS, TASK_SECONDS, Control, LogRecord, Phase, Usage

EXIT_SECONDS = 3.0
TASK_RAMP_SECONDS, MIN_TASK_FRACTION = 5.0, 0.2
MAX_TASKS_PER_SECOND = 100
"""Of all workers together. Each task is a call to a shard of the replay buffer."""


class Driver:
    def __init__(
        self,
        settings: Settings,
        nodes: Nodes,
        placement: Placement,
        run: RunDirectory,
        best: Model,
        limits: RunLimits,
        logger: MetricsLogger,
    ) -> None:
        self._settings, self._run, self._limits, self._logger = settings, run, limits, logger
        self._totals = totals = run.totals
        self._code, self._best_number = (best.game.code, best.architecture.code), best.number
        self._earlier_samples = totals.samples
        self._earlier_backlog = settings.learner.reuse * totals.positions - totals.samples
        self._phase, self._next_save_time, self._attempted_steps = Phase.TRAIN, 0.0, 0
        self._first_step: int | None = None
        self._learner_stats, self._evaluator_stats = LearnerStats(0, 0), EvaluatorStats()
        self._window_fields, self._request_errors = dict[str, int](), set[str]()
        limits.shutdown_seconds = EXIT_SECONDS
        cost = _estimate_step_multiplications(settings, best)
        self._pool = ActorPool(nodes, placement, self._get_arguments, self._handle_event, cost)

    def supervise(self, interrupts: Interrupts) -> None:
        """After a failure it saves what it can, and then raises the first error."""
        self._interrupts, errors = interrupts, self._pool.errors
        for run_phase in (self._train, self._stop_and_save, self._gate_last, self._finish):
            try:
                run_phase()
            except Exception as error:
                errors.append(error)
        if errors:
            for text in {describe_error(each) for each in errors} - {describe_error(errors[0])}:
                with suppress(OSError):  # a notice is shown before it is logged
                    self._logger.notify(f"another error: {text}")
            raise errors[0]
        if self._limits.allows_training and not interrupts.count:
            self._check_trained()

    # Phases

    def _train(self) -> None:
        pool, limits = self._pool, self._limits
        while limits.allows_training and limits.steps_left > 0 and not self._is_overdue:
            if self._learner_stats.is_drained:
                return
            if limits.selfplay_start_seconds is None and all(
                any(actor.is_ready for actor in group) for group in (pool.workers, pool.servers)
            ):
                limits.selfplay_start_seconds = limits.elapsed
            if self._logger.is_due:
                self._report_progress()
            if time.monotonic() >= self._next_save_time:
                self._save_totals()
            self._poll_actors()

    def _stop_and_save(self) -> None:
        pool, timeout = self._pool, 2 * self._task_seconds + EXIT_SECONDS
        self._enter_phase(Phase.STOP)
        deadline = time.monotonic() + timeout
        while self._is_busy(*pool.workers, *pool.servers) and time.monotonic() < deadline:
            if not all(actor.is_ready for actor in pool.replay_actors):
                deadline = time.monotonic() + timeout  # the workers must resend their games
            self._poll_actors()
        self._wait_for_stalled_rules()
        pool.remove_selfplay()
        self._enter_phase(Phase.SAVE)
        while self._is_busy(pool.learners[0], *pool.replay_actors):
            self._poll_actors()
        self._save_totals()

    def _gate_last(self) -> None:
        """A second signal skips the last gate, and so does an error."""
        pool, totals, interrupts = self._pool, self._totals, self._interrupts
        if pool.errors:
            return
        self._enter_phase(Phase.GATE)
        if interrupts.count and totals.steps > totals.gated_steps:
            self._logger.notify("saved; gating the last candidate (Ctrl-C again skips that)")
        deadline = time.monotonic() + EXIT_SECONDS
        while totals.steps > totals.gated_steps and interrupts.count < 2 and not pool.errors:
            is_blocked = self._evaluator_stats.is_rating and time.monotonic() >= deadline
            if is_blocked and not pool.has_stalled_rule:
                self._evaluator_stats = EvaluatorStats()
                pool.restart_evaluator()  # the last candidate has priority
            self._poll_actors()
        while self._is_busy(pool.evaluator) and not (interrupts.count or pool.errors):
            if self._limits.seconds_left <= EXIT_SECONDS / 2:
                break
            self._poll_actors()
        self._wait_for_stalled_rules()

    def _finish(self) -> None:
        self._pool.stop_all_actors()
        self._report_progress(is_last=True)
        self._run.save_totals()

    def _check_trained(self) -> None:
        saved_steps = self._learner_stats.checkpoint_steps - (self._first_step or 0)
        lost_steps = self._attempted_steps - saved_steps
        learner_error = next(filter(None, (each.last_error for each in self._pool.learners)), None)
        if lost_steps > saved_steps and learner_error:
            raise AgogoError(
                f"the learner failed, and lost {lost_steps} of this launch's"
                f" {self._attempted_steps} steps: {learner_error}"
            )
        if saved_steps <= 0:
            failure = self._pool.last_failure or min(self._request_errors, default=None)
            cause = failure or explain_no_training(self._settings, self._limits)
            raise AgogoError(f"this launch took no training step: {cause}")

    def _enter_phase(self, phase: Phase) -> None:
        self._phase = phase
        self._pool.request_heartbeats()

    def _is_busy(self, *actors: ManagedActor) -> bool:
        """No role can finish a phase without the replay buffer."""
        return not self._pool.replay_actors[0].is_abandoned and any(
            actor.is_ready and actor.process.heartbeat.finished_phase != self._phase
            for actor in actors
        )

    def _wait_for_stalled_rules(self) -> None:
        """Stopping its actor would hide a rule that never returns."""
        while self._pool.has_stalled_rule and not self._pool.errors:
            self._poll_actors()

    @property
    def _is_overdue(self) -> bool:
        is_late = self._limits.seconds_left <= self._limits.shutdown_seconds
        return bool(is_late or self._interrupts.count or self._pool.errors)

    @property
    def _task_seconds(self) -> float:
        return TASK_SECONDS * max(1, len(self._pool.workers) / MAX_TASKS_PER_SECOND)

    @property
    def _task_fraction(self) -> float:
        """The first tasks are short, so that the first games reach the learner early."""
        start_seconds = self._limits.selfplay_start_seconds or self._limits.elapsed
        fraction = (self._limits.elapsed - start_seconds) / TASK_RAMP_SECONDS
        return min(1.0, max(MIN_TASK_FRACTION, fraction))

    # Messages

    def _get_arguments(self, spec: ActorSpec, serial: int) -> tuple:
        seed = self._settings.seed, self._totals.launches, serial
        context = ActorContext(self._settings, *self._code, seed)
        match spec.role:
            case "coordinator" | "buffer":
                samples = self._totals.samples - self._earlier_samples
                launch = LaunchState(self._run.history[-1], self._earlier_backlog, samples)
                head = HeadContext(self._run.path.absolute(), launch, spec.group_size)
                return (context, head, spec.number) if spec.role == "buffer" else (context, head)
            case "learner":
                return context, spec.number, spec.group_size
            case "evaluator":
                return context, [*self._logger.history["rating"]]
            case "probe":
                return context, describe_installation()
        return (context,)

    def _poll_actors(self) -> None:
        pool, limits, totals = self._pool, self._limits, self._totals
        pool.is_overdue = self._is_overdue
        reserved_seconds = limits.shutdown_seconds if self._phase == Phase.TRAIN else EXIT_SECONDS
        gate_seconds = 0.0 if self._interrupts.count else limits.seconds_left - reserved_seconds
        control = Control(
            phase=self._phase,
            task_seconds=self._task_seconds * self._task_fraction,
            model_number=self._best_number,
            first_step=self._first_step,
            progress=limits.progress,
            learner_threads=pool.layout.learner_threads,
            cpu_count=sum_hardware(pool.layout.nodes).cpus,
            max_gate_seconds=gate_seconds,
            run_seconds=self._logger.update_clock(),
            steps=totals.steps,
            gated_steps=totals.gated_steps,
            candidates=totals.candidates,
            promotions=totals.promotions,
        )
        pool.poll(control)

    def _handle_event(self, event: object) -> None:
        totals, limits, logger = self._totals, self._limits, self._logger
        match event:
            case str():
                logger.notify(event)
            case Usage():
                logger.aggregator.add_amounts(**vars(event))
                totals.simulations += event.simulations
                totals.evaluations += event.evaluations
                totals.samples += event.samples
                totals.compute_seconds += event.compute_seconds
            case Losses(steps, means):
                sums = {f"{name}_loss": steps * mean for name, mean in means.items()}
                logger.aggregator.add_amounts(steps=steps, **sums)
            case StepAttempt(steps):
                self._attempted_steps += steps
            case MetricsAggregator():
                logger.aggregator.merge_metrics(event)
            case LogRecord(kind, fields):
                if kind == "gate":
                    totals.candidates += 1
                    totals.gated_steps = fields["candidate_steps"]
                    self._handle_event(ModelStats(fields["best"]))
                logger.log_record(kind, **fields)
            case ModelStats(number) if number > self._best_number:
                self._best_number, totals.promotions = number, max(totals.promotions, number)
                self._pool.request_heartbeats()
            case ReplayStats():
                totals.games, totals.positions = event.games, event.positions
                limits.games, limits.positions = event.launch_games, event.launch_positions
                self._window_fields = {"window": event.window, "window_bytes": event.window_bytes}
            case LearnerStats(steps):
                if self._first_step is None:
                    self._first_step = steps
                if event.is_start:  # from a checkpoint, so any later steps are lost
                    totals.gated_steps = min(steps, totals.gated_steps)
                self._learner_stats, totals.steps = event, steps
                limits.steps = steps - self._first_step
            case EvaluatorStats():
                self._evaluator_stats = event
                limits.shutdown_seconds = EXIT_SECONDS + event.final_seconds
            case RequestFailure(cause):
                if (text := f"an inference request failed: {cause}") not in self._request_errors:
                    self._request_errors.add(text)
                    logger.notify(text)

    def _save_totals(self) -> None:
        self._next_save_time = time.monotonic() + SAVE_SECONDS
        self._logger.update_clock()
        self._run.save_totals()

    def _report_progress(self, is_last: bool = False) -> None:
        layout = self._pool.layout
        *counts, learners = map(layout.count_actors, ("selfplay", "inference", "buffer", "learner"))
        fields = self._window_fields | self._logger.aggregator.take_metrics(*counts)
        fields |= {"learners": learners, "nodes": len(layout.nodes)}
        self._logger.log_progress(fields, is_last)


def _estimate_step_multiplications(settings: Settings, model: Model) -> int:
    """An upper bound for a training step or an inference batch: each weight at each cell."""
    weight_count = sum(array.size for array in model.weights.values())
    cell_count = 1 if settings.net.kind == "mlp" else model.game.encoding.cells
    return weight_count * cell_count * max(3 * settings.learner.batch_size, CPU_BATCH_SIZE)
