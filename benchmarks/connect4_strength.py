"""Train Connect Four with each seed, and give its mistakes and where its CPU time went.

    python -m benchmarks.connect4_strength POSITIONS.csv DIRECTORY [KEY=VALUE ...]

DIRECTORY keeps the runs. The machine must be idle, since all of its CPU time is counted.
"""

from pathlib import Path
from statistics import mean

import click

import agogo_dist
from benchmarks import curves, runs
from benchmarks.connect4_mistakes import SolvedPositions


@click.command(help=__doc__)
@click.argument("positions", type=SolvedPositions)
@click.argument("directory", type=Path)
@click.argument("overrides", nargs=-1)
@click.option("--minutes", default=10.0)
@click.option("--seeds", default=3)
@click.option("--curve", type=Path, help="Add strength against time to this file.")
def main(positions, directory, overrides, minutes, seeds, curve):
    rates = []
    for seed in range(1, seeds + 1):
        run, settings = (
            directory / f"seed{seed}",
            (f"seed={seed}", f"run.minutes={minutes}", *overrides),
        )
        if not run.exists():
            print(f"seed {seed}: {runs.describe_cpu_usage(run, runs.run_launch(run, *settings))}")
        rates.append(positions.print_report(agogo_dist.load(run).predictor))
        for fraction in curves.TIME_FRACTIONS if curve else ():
            agent = agogo_dist.load(runs.find_best_model_at(run, 60 * minutes * fraction))
            mistakes = (
                rates[-1] if fraction == 1 else positions.find_mistakes(agent.predictor).mean()
            )
            curves.append_point(curve, "agogo-dist", minutes * fraction, mistakes)
    print(f"mean {mean(rates):.2%}, from {min(rates):.2%} to {max(rates):.2%}")


if __name__ == "__main__":
    main()
