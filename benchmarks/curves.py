"""Plot the strength against time that the Connect Four trainers wrote with `--curve FILE`.

python -m benchmarks.curves FILE docs/images/strength.png
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

TIME_FRACTIONS = 0.05, 0.1, 0.2, 0.4, 0.7, 1.0
"""Of a run's time, at which its model is measured."""


def append_point(path, trainer, minutes, mistakes):
    with path.open("a", newline="") as file:
        csv.writer(file).writerow([trainer, minutes, mistakes])


def plot_curves(source, target):
    from matplotlib.figure import Figure

    curves = defaultdict(lambda: defaultdict(list))
    for trainer, minutes, mistakes in csv.reader(Path(source).read_text().splitlines()):
        curves[trainer][float(minutes)].append(100 * float(mistakes))
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for trainer, points in curves.items():
        minutes, runs = zip(*sorted(points.items()), strict=True)
        axes.plot(minutes, np.mean(runs, 1), "o-", label=trainer)
        axes.fill_between(minutes, np.min(runs, 1), np.max(runs, 1), alpha=0.2)
    axes.set(xlabel="Minutes of training", ylabel="Mistakes at 600 simulations, %")
    axes.set(xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    plot_curves(*sys.argv[1:])
