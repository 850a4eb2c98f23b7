"""The file through which `agogo stop` ends a launch, with no signal and so with no PID.

A launch creates the file, writes its host name, and holds its lock until everything is saved. The
kernel releases the lock of a killed launch. Both sides append lines to the file.
"""

import fcntl
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agogo_dist.storage.layout import LAUNCH, MANIFEST
from agogo_dist.utils.errors import AgogoError

STOP_LINE, SUCCESS_LINE = b"stop\n", b"succeeded\n"


@contextmanager
def listen_for_stop(run: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function that returns whether a stop is requested. The caller has the run's lock."""
    (path := run / LAUNCH).unlink(missing_ok=True)  # a request to an earlier launch is stale
    with path.open("ab", buffering=0) as file:
        with suppress(OSError):  # a file system with no locks must not prevent training
            fcntl.flock(file, fcntl.LOCK_EX)
        header_size = file.write(f"{socket.gethostname()}\n".encode())
        try:
            yield lambda: os.fstat(file.fileno()).st_size > header_size
            file.write(SUCCESS_LINE)
        finally:
            path.unlink(missing_ok=True)


def stop_launch(run: Path, on_requested: Callable[[], None]) -> None:
    """Request that the launch of `run` saves and ends, and wait until it has."""
    try:
        descriptor = os.open(run / LAUNCH, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW)
    except FileNotFoundError, NotADirectoryError:
        cause = "is not running" if (run / MANIFEST).exists() else "is not a run directory"
        raise AgogoError(f"{run} {cause}") from None
    with os.fdopen(descriptor, "r+b", buffering=0) as file:
        host = file.readline(256).decode(errors="replace").strip()
        if host and host != socket.gethostname():
            raise AgogoError(
                f"{run} was launched on the host {host}, and this is {socket.gethostname()}:"
                " run agogo stop there"
            )
        if not host or not _is_locked(file):
            raise AgogoError(f"{run} is not running")
        file.write(STOP_LINE)
        on_requested()
        fcntl.flock(file, fcntl.LOCK_SH)
        file.seek(0)
        if SUCCESS_LINE not in file.readlines()[1:]:
            raise AgogoError(
                f"{run} has ended, but its launch failed or was killed: see its output"
            )


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
