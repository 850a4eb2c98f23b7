"""Ctrl-C, SIGTERM and `agogo stop` as a request to stop, which the driver checks between polls."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
ACKNOWLEDGEMENT = "Stopping..."


class Interrupts:
    def __init__(self, is_on_cluster: bool, is_stop_requested: Callable[[], bool]) -> None:
        """A run on a cluster or over SSH outlives its terminal. Any other saves and stops."""
        self.signal_count, self._is_stop_requested = 0, is_stop_requested
        self._is_on_cluster, self._is_starting, self._startup = is_on_cluster, True, ExitStack()
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._survives_hang_up = is_on_cluster or is_under_nohup or "SSH_CONNECTION" in os.environ
        signals = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        self._previous_handlers = {number: signal.getsignal(number) for number in signals}

    @property
    def count(self) -> int:
        """`agogo stop` counts as one signal."""
        return self.signal_count + self._is_stop_requested()

    def __enter__(self) -> Interrupts:
        self._set_handlers(ignore_hang_up=True)  # which Ray's processes inherit
        if self._previous_handlers:
            self._startup.enter_context(_acknowledge_from_subprocess())
        return self

    def __exit__(self, *_: object) -> None:
        self._startup.close()
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def install_handlers(self) -> None:
        """Call it after `ray.init`, which takes SIGTERM for itself."""
        self._set_handlers(self._survives_hang_up)
        self._is_starting = False
        self._startup.close()

    def _set_handlers(self, ignore_hang_up: bool) -> None:
        for number in self._previous_handlers:
            is_ignored = number == signal.SIGHUP and ignore_hang_up
            signal.signal(number, signal.SIG_IGN if is_ignored else self._handle_signal)

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        self.signal_count += 1
        if self.signal_count == 1 and not self._is_starting:
            with suppress(OSError):  # unbuffered, since the signal may interrupt another write
                os.write(2, f"{ACKNOWLEDGEMENT}\n".encode())
        # An exception in the start-up of a private Ray would orphan its processes.
        if self.signal_count > 2 and (self._is_on_cluster or not self._is_starting):
            raise KeyboardInterrupt  # the shutdown is blocked


@contextmanager
def _acknowledge_from_subprocess() -> Iterator[None]:
    """`ray.init` holds the GIL for seconds, but the wakeup fd gets each signal immediately."""
    script = f'[ -z "$(head -c 1)" ] || echo {ACKNOWLEDGEMENT} >&2; cat >/dev/null'
    with subprocess.Popen(
        ["sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        previous_fd = signal.set_wakeup_fd(process.stdin.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous_fd)
