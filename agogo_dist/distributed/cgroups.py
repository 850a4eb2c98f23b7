"""A container's CPU and memory limits, from the files that Ray reads.

Ray's own functions cannot be used: they are needed before Ray may be imported.
"""

import math
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def read_cpu_limit() -> float:
    version_1 = _read_integers("cpu/cpu.cfs_quota_us") + _read_integers("cpu/cpu.cfs_period_us")
    match version_1 or _read_integers("cpu.max"):
        case [quota, period]:
            return quota / period
    return math.inf


def read_memory_limit() -> float:
    limits = _read_integers("memory/memory.limit_in_bytes") or _read_integers("memory.max")
    return min(limits, default=math.inf)


def _read_integers(name: str) -> list[int]:
    """Omits `max` and -1, which mean no limit."""
    path = ROOT / name
    words = path.read_text().split() if path.exists() else []
    return [int(word) for word in words if word.isdigit()]
