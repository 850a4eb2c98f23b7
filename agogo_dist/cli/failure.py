"""Exits without a traceback on user errors, interrupts and closed output streams."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn, TextIO

from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.uris import redact_text

INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT


def install_interrupt_handler() -> None:
    """For a command's entry point: Ctrl-C then never ends in a traceback, and is never lost."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    default_hook = sys.unraisablehook

    def handle_interrupt(number: int, frame: FrameType | None) -> None:
        while frame:  # an extension module turns an exception in its import into another
            if frame.f_code.co_filename.startswith("<frozen importlib"):
                _exit_interrupted()
            frame = frame.f_back
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:  # in a finalizer, or a callback of LLVM
            _exit_interrupted()
        default_hook(unraisable)

    signal.signal(signal.SIGINT, handle_interrupt)
    sys.unraisablehook = handle_unraisable


def _exit_interrupted() -> NoReturn:
    with suppress(OSError):
        os.write(2, b"interrupted\n")
    os._exit(INTERRUPTED_EXIT_CODE)


@contextmanager
def report_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        _redirect_to_devnull(sys.stdout)
        sys.exit(141)
    except (AgogoError, OSError) as error:
        lines = [f"error: {each}" for each in (error, *getattr(error, "__notes__", ()))]
        sys.exit(redact_text("\n".join(lines), sys.argv))
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED_EXIT_CODE)


class FaultTolerantStream:
    """Ignores write errors, so that a dropped SSH connection does not end the training."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _redirect_to_devnull(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _redirect_to_devnull(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
