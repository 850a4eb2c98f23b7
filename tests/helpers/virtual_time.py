"""Threads that run one at a time, on a clock that advances only when all of them wait."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

MAX_CLOCK_SECONDS = 3600.0


class Killed(BaseException):
    """Ends the threads of a killed process."""


class Waiter(NamedTuple):
    deadline: float
    condition: Callable[[], bool]
    wake_up: threading.Lock


class VirtualClock:
    """It replaces the `time` module. A thread belongs to a process, which has `is_killed`."""

    def __init__(self):
        self.now, self._waiters, self._local = 0.0, [], threading.local()
        self.monotonic = self.time = self.thread_time = self.process_time = lambda: self.now

    def get_process(self):
        return getattr(self._local, "process", None)

    def sleep(self, seconds):
        self.wait_until(lambda: False, max(seconds, 1e-6))

    def wait_until(self, condition, timeout=math.inf):
        process = self.get_process()
        wake_up = self._add_waiter(timeout, lambda: condition() or (process and process.is_killed))
        self._run_next_thread()
        wake_up.acquire()
        if process and process.is_killed:
            raise Killed
        if not process and self.now > MAX_CLOCK_SECONDS:
            raise SystemExit("the launch does not end")

    def start_thread(self, process, target, on_error):
        def run_target():
            self._local.process = process
            wake_up.acquire()
            try:
                if not process.is_killed:
                    target()
            except Killed:
                pass
            except BaseException as error:
                on_error(error)
            self._run_next_thread()

        wake_up = self._add_waiter(0.0, lambda: True)
        threading.Thread(target=run_target, daemon=True).start()

    def _add_waiter(self, timeout, condition):
        (wake_up := threading.Lock()).acquire()
        self._waiters.append(Waiter(self.now + timeout, condition, wake_up))
        return wake_up

    def _run_next_thread(self):
        waiter = next((each for each in self._waiters if each.condition()), None)
        if not waiter:
            waiter = min(self._waiters, key=lambda each: each.deadline)
            self.now = max(self.now, waiter.deadline)
        self._waiters.remove(waiter)
        waiter.wake_up.release()


class VirtualLock:
    """First come, first served."""

    def __init__(self, clock):
        self._clock, self._ticket_count, self._served_count = clock, 0, 0

    def __enter__(self):
        ticket, self._ticket_count = self._ticket_count, self._ticket_count + 1
        if ticket != self._served_count:
            self._clock.wait_until(lambda: ticket == self._served_count)

    def __exit__(self, *_):
        self._served_count += 1
