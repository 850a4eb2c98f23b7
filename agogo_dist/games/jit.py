"""Numba decorators for rules and MCTS, with a disk cache that is keyed on their source."""

import hashlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest import mock

import numba
from numba.extending import register_jitable

from agogo_dist.utils.files import get_cache_directory

_PACKAGE_DIRECTORY = Path(__file__).parent
_SOURCE_PATHS = sorted(
    [*_PACKAGE_DIRECTORY.rglob("*.py"), *_PACKAGE_DIRECTORY.glob("../mcts/*.py")]
)
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCE_PATHS))).hexdigest()


def jit(function: Any, **options: Any) -> Any:
    """Cached `njit`. Numba's own invalidation misses changes to callees in other files."""
    directory = _find_cache_directory(numba.config.CACHE_DIR or _PACKAGE_DIRECTORY / "__pycache__")
    with mock.patch.object(numba.config, "CACHE_DIR", str(directory)):
        return numba.njit(function, cache=True, **options)


@cache
def _find_cache_directory(preferred_parent: str | Path) -> Path:
    """It must be writable, or Numba falls back to a directory that all versions share."""
    directory = Path(preferred_parent, f"rules-{_DIGEST[:16]}")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError:
        return get_cache_directory() / directory.name
    return directory


def jit_without_refcounts(function: Any) -> Any:
    """For code that allocates no array, where reference counting can dominate the run time."""
    return jit(function, _nrt=False, error_model="numpy")


def jit_helper(function: Any) -> Any:
    """For helpers that only compiled code calls. Unlike `jit_inline`, it compiles them once."""
    return register_jitable(_nrt=False, error_model="numpy", forceinline=True)(function)


def jit_inline(function: Any) -> Any:
    """For small helpers. Reference counting in a call would cost several times their body."""
    return numba.njit(function, inline="always")
