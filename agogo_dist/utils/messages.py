"""What a role exchanges with the driver and with its peers. Nothing here depends on Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Concatenate, NamedTuple, Protocol

TASK_SECONDS = 1.0
"""The approximate duration of one task of a self-play worker or of the learner."""
SAVE_SECONDS = 10.0
"""The interval between saves of the games, of the checkpoint and of the totals."""


class Phase(Enum):
    TRAIN = auto()
    STOP = auto()
    """Workers deliver their last games, and the learner saves a checkpoint."""
    SAVE = auto()
    """The workers are gone, and the replay role saves what it has."""
    GATE = auto()
    """The evaluator gates the last candidate, and rates the best model."""


class Control(NamedTuple):
    """The driver's state, which each heartbeat carries to an actor."""

    phase: Phase = Phase.TRAIN
    task_seconds: float = TASK_SECONDS
    model_number: int = 0
    first_step: int | None = None
    """The learner's step count at the start of this launch, once the driver knows it."""
    progress: float = 0.0
    learner_threads: int = 1
    cpu_count: int = 1
    max_gate_seconds: float = 0.0
    run_seconds: float = 0.0
    steps: int = 0
    gated_steps: int = 0
    candidates: int = 0
    promotions: int = 0


class TaskResult(Enum):
    WORKED = auto()
    WAITING = auto()
    DONE = auto()
    """The role has nothing left to do in this phase."""


@dataclass(frozen=True)
class Usage:
    """The work and the busy time of one task, which the driver sums."""

    simulations: int = 0
    evaluations: int = 0
    samples: int = 0
    compute_seconds: float = 0.0
    """CPU time in searches and networks."""
    selfplay_seconds: float = 0.0
    inference_seconds: float = 0.0
    buffer_seconds: float = 0.0
    learner_seconds: float = 0.0
    evaluator_seconds: float = 0.0


class LogRecord(NamedTuple):
    kind: str
    fields: dict[str, Any]


Emit = Callable[[object], None]
"""Queues an event for the next heartbeat: a role's statistics, its `Usage`, a `LogRecord`, or a
notice (`str`)."""


class Handle[Service](Protocol):
    """Calls a peer's methods. A call is repeated on the peer's replacement if the peer fails."""

    def submit[**P, R](
        self, method: Callable[Concatenate[Service, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        """The returned function waits for the result."""

    def call[**P, R](
        self, method: Callable[Concatenate[Service, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return self.submit(method, *args, **kwargs)()


class LocalHandle[Service](Handle[Service]):
    """Calls a service in the same process, at once."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def submit(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[[], Any]:
        result = method(self._service, *args, **kwargs)
        return lambda: result
