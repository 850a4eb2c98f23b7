"""Train 9 x 9 Go, unless the run exists, and play it against GNU Go at level 10.

python -m benchmarks.go_strength RUN
"""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import click

from benchmarks import runs

OPPONENT = "--mode gtp --level 10 --chinese-rules --positional-superko --capture-all-dead"


@click.command(help=__doc__)
@click.argument("directory", type=Path)
@click.option("--minutes", default=60.0)
@click.option("--games", default=100)
@click.option("--gnugo", default="/usr/games/gnugo")
def main(directory, minutes, games, gnugo):
    if not directory.exists():
        overrides = "game=go", "game.size=9", "game.komi=7.5", "seed=1", f"run.minutes={minutes}"
        print(runs.describe_cpu_usage(directory, runs.run_launch(directory, *overrides)))
    match = [
        runs.AGOGO,
        "match",
        directory,
        f"gtp:{gnugo} {OPPONENT}",
        "--simulations=800",
        "--json",
    ]
    processes = [  # GNU Go uses one core
        subprocess.Popen(
            [*match, f"--games={games // 2}", f"--seed={seed}"],
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        for seed in range(2)
    ]
    seats = {"first": Counter(), "second": Counter()}
    for process in processes:
        for seat, counts in json.loads(process.communicate()[0])["seats"].items():
            seats[seat].update(counts)
    print(f"as Black {dict(seats['first'])}, as White {dict(seats['second'])}")


if __name__ == "__main__":
    main()
