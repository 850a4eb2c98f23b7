"""Detects a call that does not return, by sampling an actor's stacks at each heartbeat.

A call is timed where it leaves this package: for a user's file, a library or compiled code.
Long work that consists of many such calls is never a stall, and the working threads pay nothing.
"""

import linecache
import sys
import threading
import time
from collections.abc import Hashable
from traceback import walk_stack
from types import FrameType
from typing import NamedTuple

WORKING_MODULES = (
    "agogo_dist.distributed.actors",
    "agogo_dist.inference.server",
    "agogo_dist.learner.loop",
    "agogo_dist.replay.",
    "agogo_dist.storage.model_store",
)
"""A thread with no frame of these modules is idle, as is a server that waits in `selectors`."""
WAITING_MODULES = (
    "agogo_dist.distributed.handles",
    "agogo_dist.inference.server",
    "agogo_dist.inference.transport",
    "agogo_dist.learner.replicas",
)
SLOW_LIBRARIES = (
    "concurrent.futures._base",
    "importlib.",
    "numba.core.",
    "torch._dynamo.convert_frame",
    "torch._inductor.",
)
SLOW_CALL_WEIGHT = 0.1
"""Of the time spent in imports, in compilation, or waiting for a peer or another thread."""
MAX_SAMPLE_GAP_SECONDS = 3.0
"""A longer gap counts as this long, since the process may have been suspended."""
USER_MODULE_PREFIX = "user_"


class Stall(NamedTuple):
    seconds: float = 0.0
    """Since the call was first sampled."""
    location: str = ""
    is_in_game: bool = False
    is_in_user_code: bool = False


class StallDetector:
    def __init__(self) -> None:
        self._seconds_by_call: dict[Hashable, float] = {}
        self._sample_time = time.monotonic()

    def sample_stall(self) -> Stall:
        """The oldest call in progress. One in a user's file comes first: others may wait for it."""
        now = time.monotonic()
        gap, self._sample_time = min(now - self._sample_time, MAX_SAMPLE_GAP_SECONDS), now
        previous, self._seconds_by_call, stalls = self._seconds_by_call, {}, []
        for thread_id, frame in sys._current_frames().items():
            stack = [each for each, _ in walk_stack(frame)]
            if thread_id == threading.get_ident() or not _find_frames(stack, *WORKING_MODULES):
                continue
            caller = _find_frames(stack, "agogo_dist.")[0]
            user_frames = _find_frames(stack, USER_MODULE_PREFIX)
            if not user_frames and _find_frames(stack[:1], "selectors"):
                continue
            callees = user_frames or stack[: stack.index(caller)]
            call = (
                _identify_frame(callees[-1])
                if callees
                else (_identify_frame(caller), caller.f_lasti)
            )
            self._seconds_by_call[call] = 0.0
            if call in previous:
                is_waiting = not user_frames and _find_frames([caller], *WAITING_MODULES)
                is_slow = is_waiting or _find_frames(stack, *SLOW_LIBRARIES)
                seconds = previous[call] + gap * (SLOW_CALL_WEIGHT if is_slow else 1)
                self._seconds_by_call[call] = seconds
                location = _describe_frame([*user_frames, caller][0])
                is_in_game = bool(_find_frames(stack, "agogo_dist.games."))
                stalls.append(Stall(seconds, location, is_in_game, bool(user_frames)))
        return max(stalls, key=lambda each: (each.is_in_user_code, each.seconds), default=Stall())


def _find_frames(stack: list[FrameType], *module_prefixes: str) -> list[FrameType]:
    return [
        each for each in stack if each.f_globals.get("__name__", "").startswith(module_prefixes)
    ]


def _identify_frame(frame: FrameType) -> object:
    """A frame's id is reused, and a reference to it would keep its tensors alive."""
    return frame.f_locals.setdefault("_stall_token", object())


def _describe_frame(frame: FrameType) -> str:
    source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
    return f"{frame.f_code.co_qualname}, line {frame.f_lineno}: {source}"
