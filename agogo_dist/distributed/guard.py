"""A script that cleans up after a killed driver: `guard.py DIRECTORY PID...`

It waits for the end of its standard input, which the driver holds open.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def clean_up_at_eof(directory: str, pids: list[int]) -> None:
    # A `Process` records its creation time, and `kill` refuses a PID that was reused since.
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    clean_up_at_eof(sys.argv[1], [*map(int, sys.argv[2:])])
