"""Time what users call, on large inputs. CONNECT4_RUN is a long run, of which a copy is resumed.

python -m benchmarks.interfaces CONNECT4_RUN
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from agogo_dist.games.in_a_row import ConnectFour
from agogo_dist.games.openings import sample_openings
from benchmarks import runs
from benchmarks.timing import Stopwatch

POSITIONS, GAMES = 100_000, 1000
KALAH = Path(__file__).parents[1] / "examples" / "kalah.py"


def time_command(*arguments):
    with Stopwatch() as watch:
        subprocess.run([runs.AGOGO, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return watch.seconds


def time_commands(run, temp):
    game, rng, file = ConnectFour(), np.random.default_rng(0), temp / "positions.txt"
    _, moves, plies = sample_openings(game, rng.integers(1, 30, size=POSITIONS), rng)
    lines = (" ".join(map(str, row[:count] + 1)) for row, count in zip(moves, plies, strict=True))
    file.write_text("\n".join(lines))
    for simulations in (0, 32):
        seconds = time_command("analyze", run, file, f"--simulations={simulations}")
        print(f"analyze, {POSITIONS:,} positions at {simulations} simulations: {seconds:.1f} s")
    for name, other in {"itself": run, "rollout:200": "rollout:200"}.items():
        seconds = time_command("match", run, other, f"--games={GAMES}", f"--out={temp / name[:4]}")
        print(f"match, {GAMES:,} games against {name}: {seconds:.1f} s")


def time_resume(run, temp):
    copy = shutil.copytree(run, temp / "run")
    for directory in (temp / "new", copy):
        with Stopwatch() as watch:
            runs.run_launch(directory, "run.steps=1")
        positions = runs.read_progress(directory)[-1]["positions"]
        print(f"one step of a run with {positions:,} positions: {watch.seconds:.1f} s")


def time_training(name, minutes, *overrides):
    with TemporaryDirectory() as temp:
        cpu_seconds = runs.run_launch(temp, f"run.minutes={minutes}", *overrides)
        progress = runs.read_progress(Path(temp))
    first = next((each["seconds"] for each in progress if each["steps"]), np.inf)
    last = progress[-1]
    print(
        f"{name}, {minutes} min: {last['simulations'] / last['seconds']:,.0f} simulations/s,"
        f" {last['games']:,} games, {last['steps']:,} steps, the first by {first:.0f} s;"
        f" {cpu_seconds / last['seconds']:.2f} cores busy"
    )


def time_other_games(temp):
    plain = temp / "plain_kalah.py"  # a rule that takes self is not compiled
    plain.write_text(re.sub(r"@staticmethod\s+(def \w+\()", r"\1self, ", KALAH.read_text()))
    time_training("Kalah, compiled", 1, "game=custom", f"game.path={KALAH}")
    time_training("Kalah, plain Python", 1, "game=custom", f"game.path={plain}")
    time_training("Go 19 x 19", 2, "game=go", "game.size=19")


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        time_commands(Path(sys.argv[1]), Path(directory))
        time_resume(Path(sys.argv[1]), Path(directory))
        time_other_games(Path(directory))
