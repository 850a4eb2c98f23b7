"""A launch of one step with warm caches, as a ratio to that of a baseline checkout.

    python -m benchmarks.launch BASELINE_CHECKOUT [KEY=VALUE ...]

The baseline has its own `.venv`. CPU time is that of the whole machine, which must be idle.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks import runs
from benchmarks.timing import Stopwatch


def time_launch(checkout, overrides):
    """The wall time and the CPU time of a new run, in seconds."""
    with TemporaryDirectory() as directory, Stopwatch() as watch:
        cpu_seconds = runs.run_launch(directory, "run.steps=1", *overrides, checkout=checkout)
    return watch.seconds, cpu_seconds


@click.command(help=__doc__)
@click.argument("baseline", type=click.Path(True, file_okay=False, path_type=Path))
@click.argument("overrides", nargs=-1)
@click.option("--pairs", type=click.IntRange(1), default=5, help="Timed launches of each side.")
@click.option("--warm-up/--no-warm-up", default=True, help="First launch each side once, untimed.")
def main(baseline, overrides, pairs, warm_up):
    checkouts = baseline.absolute(), None
    for checkout in checkouts if warm_up else ():
        time_launch(checkout, overrides)
    ratios = []
    for _ in range(pairs):
        before, after = (time_launch(checkout, overrides) for checkout in checkouts)
        ratios.append(np.divide(after, before))
        print(
            "baseline {:.1f} s ({:.1f} CPU s), now {:.1f} s ({:.1f} CPU s)".format(*before, *after)
        )
    print("median ratio: {:.2f} in wall time, {:.2f} in CPU time".format(*np.median(ratios, 0)))


if __name__ == "__main__":
    main()
