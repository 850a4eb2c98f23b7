"""Tuning of the garbage collector, of malloc and of the interpreter's exit."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn


@contextmanager
def suspend_gc() -> Iterator[None]:
    """Disable collection, then freeze the millions of long-lived objects of torch and Numba."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_without_finalization() -> NoReturn:
    """Exit with status 0, and leave the objects of torch and Numba for the kernel to free."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


@cache
def tune_malloc() -> None:
    """Stop glibc from unmapping large freed blocks: the page faults halve the CPU's throughput."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)
