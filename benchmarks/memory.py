"""The memory of a whole Connect Four run, as its buffer fills and then stays full.

python -m benchmarks.memory
"""

import time
from contextlib import suppress
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import psutil

from benchmarks import runs

BUFFER_MEGABYTES, MINUTES = 8, 3


def measure_megabytes(process):
    """What each process alone holds, so that shared libraries do not count."""
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += each.memory_full_info().uss
    return total / 2**20


if __name__ == "__main__":
    with TemporaryDirectory() as temp:
        directory, when_full = Path(temp), []
        limits = f"buffer.megabytes={BUFFER_MEGABYTES}", f"run.minutes={MINUTES}"
        run = runs.start_launch(directory, "game=connect4", *limits)
        while run.poll() is None:
            record = (runs.read_progress(directory) or [{}])[-1]
            if record.get("window_bytes") and record["seconds_left"] > 10:
                total, buffer = (
                    measure_megabytes(psutil.Process(run.pid)),
                    record["window_bytes"] / 2**20,
                )
                print(
                    f"{record['positions']:>9,} positions: buffer {buffer:.1f} MB, all {total:.0f}"
                )
                if buffer > 0.97 * BUFFER_MEGABYTES:
                    when_full.append(total)
            time.sleep(10)
    third = len(when_full) // 3
    ratio = mean(when_full[-third:]) / mean(when_full[:third])
    print(f"with a full buffer, the last third uses {ratio:.3f} times the memory of the first")
