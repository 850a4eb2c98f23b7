"""Detects a call of a user's rule that does not return. Compiled code cannot be interrupted, so
the detection runs on another thread."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING

from agogo_dist.utils.errors import AgogoError

if TYPE_CHECKING:
    import numpy as np

TIMEOUT_SECONDS = 10.0
POLL_SECONDS = 0.25
MAX_POLL_GAP_SECONDS = 2.5
"""A longer gap between polls counts as this long, since the process may have been suspended."""
EXEMPT_MODULES = "numba.core.", "importlib."
"""Compilation and imports inside a rule do not count towards the timeout."""


@dataclass(eq=False)
class RuleCall:
    """A context manager around one call of a rule, or one loop of `rule_names` over `states`."""

    path: str
    rule_names: Sequence[str]
    states: np.ndarray | None = None
    cursor: np.ndarray | tuple[int, int] = (0, 0)
    """Indices into `states` and `rule_names`. The loop writes them before each call."""
    _thread_id: int = field(default_factory=threading.get_ident)
    _caller_frame: FrameType | None = None
    _polled_cursor: tuple[int, ...] = ()
    _poll_time: float = 0.0
    _stalled_seconds: float = 0.0

    def __enter__(self) -> None:
        self._caller_frame = sys._getframe(1)
        _active_calls.append(self)

    def __exit__(self, *exception: object) -> None:
        _active_calls.remove(self)
        self._caller_frame = None

    def raise_if_stalled(self) -> None:
        now, cursor = time.monotonic(), tuple(self.cursor)
        if cursor != self._polled_cursor or self._is_exempt():
            self._stalled_seconds = 0.0
        else:
            self._stalled_seconds += min(now - self._poll_time, MAX_POLL_GAP_SECONDS)
        self._polled_cursor, self._poll_time = cursor, now
        if self._stalled_seconds >= TIMEOUT_SECONDS:
            row, rule_index = cursor
            state = "" if self.states is None else f", in the state {self.states[row].tolist()}"
            raise AgogoError(
                f"{self.path}: {self.rule_names[rule_index]} has not returned after"
                f" {TIMEOUT_SECONDS:g} s (an infinite loop?){state}"
            )

    def _is_exempt(self) -> bool:
        frame = sys._current_frames().get(self._thread_id)
        while frame and frame is not self._caller_frame:
            if frame.f_globals.get("__name__", "").startswith(EXEMPT_MODULES):
                return True
            frame = frame.f_back
        return False


_active_calls: list[RuleCall] = []


def raise_if_rule_stalled() -> None:
    """Raise AgogoError if a user's rule has run on another thread for TIMEOUT_SECONDS.

    Time is counted between calls of this function, so call it every second or two.
    """
    for call in _active_calls[::-1]:  # a copy, with nested calls first
        call.raise_if_stalled()


def call_with_watchdog[T](function: Callable[[], T]) -> T:
    """Run `function` on a daemon thread, which is abandoned if a rule stalls."""
    future = Future[T]()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    while not wait([future], POLL_SECONDS).done:
        raise_if_rule_stalled()
    return future.result()


@contextmanager
def exit_on_stalled_rule() -> Iterator[None]:
    """For commands, which run rules on the main thread: print the error and exit with status 1."""
    exit_event = threading.Event()

    def poll_rules() -> None:
        try:
            while not exit_event.wait(POLL_SECONDS):
                raise_if_rule_stalled()
        except AgogoError as error:
            with suppress(OSError):
                print(f"error: {error}", file=sys.stderr, flush=True)
                sys.stdout.flush()
            os._exit(1)

    threading.Thread(target=poll_rules, daemon=True).start()
    try:
        yield
    finally:
        exit_event.set()
