"""Reads a run's metrics.jsonl, which a launch may be appending to."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from agogo_dist.storage.layout import MANIFEST, METRICS
from agogo_dist.utils.errors import AgogoError

Record = dict[str, Any]
"""Has a `kind`, and the run's `seconds` and `steps`."""
History = defaultdict[str, list[Record]]
"""Records by kind, oldest first."""

PROGRESS_PREFIX = b'{"kind": "progress"'
NEWEST_COUNT, OLDER_COUNT = 60, 600
"""How many progress records are read: the newest, and an even sample of the others."""


def check_is_run(run: Path) -> None:
    if not (run / MANIFEST).is_file():
        raise AgogoError(f"{run} is not a run directory: it has no {MANIFEST}")


def read_history(run: Path) -> History:
    check_is_run(run)
    lines = (run / METRICS).read_bytes().split(b"\n") if (run / METRICS).exists() else []
    progress = [line for line in lines if line.startswith(PROGRESS_PREFIX)]
    sample = progress[: -NEWEST_COUNT : 1 + len(progress) // OLDER_COUNT] + progress[-NEWEST_COUNT:]
    history: History = defaultdict(list)
    for line in [line for line in lines if not line.startswith(PROGRESS_PREFIX)] + sample:
        with suppress(ValueError):  # a partially written line
            record = json.loads(line)
            history[record["kind"]].append(record)
    return history
