"""What all actors share: a loop of tasks, calls from peers, and the heartbeat."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import ray

from agogo_dist.distributed.handles import Peers, RayHandle
from agogo_dist.distributed.stalls import Stall, StallDetector
from agogo_dist.games.watchdog import raise_if_rule_stalled
from agogo_dist.utils.memory import suspend_gc
from agogo_dist.utils.messages import TASK_SECONDS, Control, Phase, TaskResult

IDLE_FRACTION, SHUTDOWN_IDLE_FRACTION = 0.2, 0.02
"""Of a task's duration: the pause after a task that found no work."""


class Heartbeat(NamedTuple):
    stall: Stall
    has_worked: bool
    finished_phase: Phase | None
    events: list[object]


class BaseActor:
    """Tasks and peers' calls exclude each other, so a role needs no lock of its own."""

    has_worked = False
    """Preset in actors that only serve others."""
    has_long_tasks = False
    """Its pauses grow with `Control.task_seconds`, which limits the calls in a large cluster."""
    _set_up: Callable[..., None]
    """Creates the role from the arguments of `start`."""

    def __init__(self) -> None:
        self._control, self._peers, self._events = Control(), Peers(), deque[object]()
        self._services: dict[type, Any] = {}
        self._lock, self._stall_detector = threading.Lock(), StallDetector()
        self._finished_phase: Phase | None = None
        self._error: BaseException | None = None
        threading.excepthook = lambda hook: self._report_error(hook.exc_value)

    def start(self, *arguments: Any) -> None:
        """Separate from `__init__`, during which Ray would run no heartbeat."""
        with suspend_gc():
            self._set_up(*arguments)
        threading.Thread(target=self._run_loop, daemon=True).start()

    @ray.method(concurrency_group="heartbeat")
    def exchange_heartbeat(self, control: Control, peers: Peers | None) -> Heartbeat:
        """Runs on its own thread, however long a task takes. `peers` is None if unchanged."""
        self._control, self._peers = control, peers or self._peers
        error, finished_phase = self._error, self._finished_phase
        events = [self._events.popleft() for _ in range(len(self._events))]
        if error and not events:
            # Ray would treat a SystemExit as a request to end the actor.
            raise error if isinstance(error, Exception) else RuntimeError(f"{error!r} in a thread")
        raise_if_rule_stalled()
        stall = self._stall_detector.sample_stall()
        return Heartbeat(stall, self.has_worked, None if error else finished_phase, events)

    def invoke(self, service: type, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """The receiving end of a `RayHandle`."""
        return self._run_exclusively(lambda: method(self._services[service], *args, **kwargs))

    def _run_task(self, control: Control) -> TaskResult:
        return TaskResult.DONE

    def _connect_head[Service](self, service: type[Service]) -> RayHandle[Service]:
        return RayHandle(service, lambda: self._peers.head)

    def _run_loop(self) -> None:
        def run_task() -> TaskResult:
            result = self._run_task(control := self._control)
            self.has_worked |= result == TaskResult.WORKED
            self._finished_phase = control.phase if result == TaskResult.DONE else None
            return result

        while True:
            if self._run_exclusively(run_task) != TaskResult.WORKED:
                is_training = self._control.phase == Phase.TRAIN
                fraction = IDLE_FRACTION if is_training else SHUTDOWN_IDLE_FRACTION
                max_seconds = math.inf if self.has_long_tasks else TASK_SECONDS
                time.sleep(fraction * min(self._control.task_seconds, max_seconds))

    def _run_exclusively[T](self, function: Callable[[], T]) -> T:
        """After an error the role's state is suspect, so nothing more runs."""
        with self._lock:
            if self._error:
                raise RuntimeError("the actor has failed, and awaits its restart")
            try:
                return function()
            except Exception as error:
                self._report_error(error)
                raise

    def _report_error(self, error: BaseException | None) -> None:
        """A heartbeat raises the first error of any thread, once all events are delivered."""
        self._error = self._error or error
