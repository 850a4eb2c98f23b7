"""File system helpers: atomic writes, output paths, the cache directory and quarantine."""

import errno
import os
import time
from pathlib import Path

from agogo_dist.utils.errors import AgogoError

PARTIAL_SUFFIX, QUARANTINE_DIRECTORY = ".partial", "damaged"


def write_atomic(path: Path, content: bytes | memoryview) -> None:
    partial_path = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with partial_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def check_output_path(path: Path, *suffixes: str) -> None:
    """Require one of `suffixes`, so that swapped arguments cannot overwrite a model."""
    if path.suffix.lower() not in suffixes:
        raise AgogoError(f"the output file {path} must end in {suffixes[0]}")
    if not path.parent.is_dir():
        raise AgogoError(f"cannot write {path}: the directory {path.parent} does not exist")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def find_unused_directory(path: Path) -> Path:
    while path.exists():
        path = path.with_name(f"{path.name}+")
    return path


def get_cache_directory() -> Path:
    directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agogo-dist")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def quarantine_file(path: Path, run_directory: Path | None = None) -> str:
    """Move a corrupt file aside and return a warning. `run_directory` defaults to two levels up."""
    directory = (run_directory or path.parent.parent) / QUARANTINE_DIRECTORY
    directory.mkdir(exist_ok=True)
    new_path = path.rename(directory / f"{time.time_ns()}-{path.name}")
    return f"{path} is damaged; it was moved to {new_path}, and the run continues without it"
