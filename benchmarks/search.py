"""Simulations per second on one core: rules, encoding, cache and MCTS, with a stub network.

python -m benchmarks.search
python -m benchmarks.search --baseline CHECKOUT   # ratios to a checkout that has its own .venv
"""

import argparse
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np

from agogo_dist.config.schema import SearchConfig, SelfPlayConfig
from agogo_dist.games.registry import create_game
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.selfplay import worker
from benchmarks.timing import Stopwatch

SECONDS = 4
GAMES = [
    create_game("connect4", rows=6, columns=7, k=4),
    create_game("connect4", rows=9, columns=12, k=5),
    create_game("mnk", rows=15, columns=15, k=5),
    create_game("go", size=9),
    create_game("go", size=19),
]
WARM_UP_GAMES = 0, 3  # these compile all the code that is timed
SEARCHES = [("gumbel", 32, 512), ("puct", 200, 64)]  # root, simulations, games

# Runs in each checkout with that checkout's own benchmark, whose function was once `measure`.
MEASUREMENT_SERVER = """
import sys, time, types
from benchmarks import search, timing
timing.time = types.SimpleNamespace(perf_counter=time.process_time, process_time=time.process_time)
measure = getattr(search, "measure_throughput", None) or search.measure
for line in sys.stdin:
    game, root, simulations, games, seconds = line.split()
    config, search.SECONDS = search.SearchConfig(root, int(simulations)), float(seconds)
    print(measure(search.GAMES[int(game)], config, int(games))[0], flush=True)
"""


def measure_throughput(game, search, games):
    """Times complete self-play games, including recording, so that every game phase counts."""
    rng, worker.INITIAL_FRACTION = np.random.default_rng(0), 1  # all games start at once
    outputs = rng.normal(0, 0.3, (8192, game.encoding.moves + 1)).astype(np.float32)
    predictor = CachedPredictor(
        game, lambda inputs: lambda: InferenceResult(outputs[: len(inputs)])
    )
    config = SelfPlayConfig(games=games, opening_moves=game.max_moves // 3)
    selfplay = worker.SelfPlayWorker(game, predictor, search, config, rng)
    selfplay.play(0)
    selfplay.play(1)
    selfplay.simulations = predictor.evaluations = 0
    with Stopwatch() as stopwatch:
        selfplay.play(SECONDS)
    return selfplay.simulations / stopwatch.seconds, predictor.evaluations / stopwatch.seconds


def print_throughputs():
    for game in GAMES:
        for root, budget, games in SEARCHES:
            simulations, evaluations = measure_throughput(game, SearchConfig(root, budget), games)
            print(
                f"{game}, {root} {budget}:"
                f" {simulations:,.0f} simulations/s, {evaluations:,.0f} evaluations/s"
            )


def start_server(python, checkout):
    command, pipe = [python, "-c", MEASUREMENT_SERVER], subprocess.PIPE
    return subprocess.Popen(command, cwd=checkout, stdin=pipe, stdout=pipe, text=True)


def request_throughput(server, *arguments):
    print(*arguments, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def print_ratios(baseline):
    """The two checkouts alternate on each row, and are timed by CPU time."""
    with (
        start_server(baseline / ".venv/bin/python", baseline) as old_server,
        start_server(sys.executable, Path(__file__).parents[1]) as new_server,
    ):
        servers = old_server, new_server
        for server, index, search in itertools.product(servers, WARM_UP_GAMES, SEARCHES):
            request_throughput(server, index, *search, 1)
        for (index, game), search in itertools.product(enumerate(GAMES), SEARCHES):
            old, new = (request_throughput(server, index, *search, SECONDS) for server in servers)
            print(
                f"{game}, {search[0]} {search[1]}: {new:,.0f} simulations per CPU second,"
                f" {new / old:.2f} times the baseline's {old:,.0f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--baseline", type=Path)
    if baseline := parser.parse_args().baseline:
        print_ratios(baseline.absolute())
    else:
        print_throughputs()
