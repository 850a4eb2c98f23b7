"""The driver's record of one actor's health, and the policy for its timeouts and restarts."""

import time
from dataclasses import dataclass, field
from typing import Any

from agogo_dist.distributed.base_actor import Heartbeat
from agogo_dist.distributed.handles import Peers
from agogo_dist.distributed.placement import ActorSpec
from agogo_dist.distributed.stalls import Stall
from agogo_dist.utils.messages import Phase

HEARTBEAT_TIMEOUT_SECONDS = 12.0
"""Ray can take a minute to detect a lost node, and never detects a frozen process."""
SLOW_START_SECONDS, START_TIMEOUT_SECONDS = 45.0, 300.0
MIN_UPTIME_SECONDS, MAX_CONSECUTIVE_FAILURES = 30.0, 5
STALL_SECONDS, MAX_STALLS = 45.0, 3
"""The least timeout of a call. It doubles with each consecutive stall."""
SHUTDOWN_STALL_SECONDS = 15.0
"""Above the timeout of a game's rules, whose error is more specific."""
CPU_MULTIPLICATIONS_PER_SECOND, GPU_MULTIPLICATIONS_PER_SECOND = 2e9, 2e11
"""Lower bounds, for a device that is slow and shared."""


@dataclass(eq=False)
class ActorProcess:
    """The state that a restart discards."""

    handle: Any = None
    serial: int = 0
    ready_time: float | None = None
    heartbeat: Heartbeat = field(default_factory=lambda: Heartbeat(Stall(), False, None, []))
    peers: Peers = field(default_factory=Peers)
    sent_peers: Peers | None = None
    sent_phase: Phase | None = None
    is_heartbeat_pending: bool = False
    unresponsive_seconds: float = 0.0


@dataclass(eq=False)
class ManagedActor:
    spec: ActorSpec
    process: ActorProcess = field(default_factory=ActorProcess)
    consecutive_failures: int = 0
    stall_count: int = 0
    longest_call_seconds: float = 0.0
    """Of the sampled calls that did return."""
    last_error: str | None = None
    is_abandoned: bool = False

    @property
    def is_ready(self) -> bool:
        return self.process.ready_time is not None

    @property
    def ready_handle(self) -> Any:
        return self.process.handle if self.is_ready else None

    def needs_heartbeat(self, phase: Phase) -> bool:
        """Outside the round-robin order: after a change, during a stall, or for a leader."""
        process = self.process
        is_outdated = process.sent_peers is not process.peers or process.sent_phase is not phase
        return is_outdated or process.heartbeat.stall.seconds > 0 or self.spec.is_leader

    def record_heartbeat(self, heartbeat: Heartbeat) -> None:
        process, previous_seconds = self.process, self.process.heartbeat.stall.seconds
        if heartbeat.stall.seconds < previous_seconds:
            self.longest_call_seconds = max(self.longest_call_seconds, previous_seconds)
        process.heartbeat, process.is_heartbeat_pending = heartbeat, False
        process.unresponsive_seconds = 0.0

    def get_heartbeat_timeout(self, is_overdue: bool) -> float:
        if self.is_ready:
            return HEARTBEAT_TIMEOUT_SECONDS
        return SLOW_START_SECONDS if is_overdue else START_TIMEOUT_SECONDS

    def get_stall_timeout(self, is_overdue: bool, step_multiplications: float) -> float:
        rate = GPU_MULTIPLICATIONS_PER_SECOND if self.spec.gpus else CPU_MULTIPLICATIONS_PER_SECOND
        base_seconds = SHUTDOWN_STALL_SECONDS if is_overdue else STALL_SECONDS * 2**self.stall_count
        return max(base_seconds, 3 * self.longest_call_seconds) + step_multiplications / rate

    def record_failure(self, cause: str, is_overdue: bool) -> bool:
        """Returns whether the actor may be restarted."""
        process, heartbeat, self.last_error = self.process, self.process.heartbeat, cause
        end_time = time.monotonic() - process.unresponsive_seconds - heartbeat.stall.seconds
        uptime = 0.0 if process.ready_time is None else end_time - process.ready_time
        is_early = not heartbeat.has_worked or uptime < MIN_UPTIME_SECONDS
        is_repeated = self.stall_count or (is_early and self.consecutive_failures)
        if is_early:
            self.consecutive_failures += 1
        else:
            self.consecutive_failures = self.stall_count = 0
        has_retries = self.consecutive_failures < MAX_CONSECUTIVE_FAILURES
        return has_retries and self.stall_count < MAX_STALLS and not (is_overdue and is_repeated)
