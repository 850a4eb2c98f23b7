"""Whole runs on one GPU with default settings, beside pgx and mctx. It takes under 10 minutes.

    python -m benchmarks.gpu_run POSITIONS.csv GO_REFERENCE_MODEL OUTPUT_DIRECTORY

POSITIONS.csv comes from `benchmarks.connect4_positions`, and OUTPUT_DIRECTORY keeps the runs.
With --tiny it runs on any machine, to show that it works; those figures mean nothing.
"""

import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import torch

import agogo_dist
from agogo_dist.config.network import NetConfig
from agogo_dist.games.random_play import sample_random_inputs
from agogo_dist.games.registry import create_game
from agogo_dist.inference.factory import create_backend
from agogo_dist.networks.device import select_device
from agogo_dist.networks.factory import Architecture, get_weights
from benchmarks import runs
from benchmarks.connect4_mistakes import SolvedPositions
from benchmarks.timing import measure_calls_per_second

SELFPLAY_GAMES = {
    "connect_four": ["game=connect4"],
    "go_9x9": ["game=go", "selfplay.full_share=1", "selfplay.decided_at=null"],
}


def compare_selfplay(game, net, overrides, simulations, peer_batches, seconds):
    """Both sides search every move in full with the same untrained ResNet, and neither learns."""
    command = [sys.executable, "-m", "benchmarks.pgx_selfplay", game]
    command += map(str, (net.blocks, net.width, simulations, *peer_batches))
    environment = os.environ | {"JAX_PLATFORMS": select_device().type}
    rates = [float(line) for line in subprocess.check_output(command, env=environment).split()]
    shape = "net=resnet", f"net.blocks={net.blocks}", f"net.width={net.width}"
    rate, evaluations = runs.measure_selfplay(
        seconds, *SELFPLAY_GAMES[game], *shape, *overrides, f"search.simulations={simulations}"
    )
    peer = ", ".join(f"{each:,.0f} at {n}" for n, each in zip(peer_batches, rates, strict=True))
    print(f"{game} self-play: {rate / max(rates):.2f} times the best of pgx and mctx ({peer})")
    print(f"  agogo-dist: {rate:,.0f} simulations/s, {evaluations:,.0f} evaluations/s")


def measure_server(net, batch, cuda_int8):
    game = create_game("go", size=9)
    architecture = Architecture(game.encoding, net)
    weights, inputs = (
        get_weights(architecture.build()),
        sample_random_inputs(game, batch, np.random.default_rng(0)),
    )
    server = create_backend(game, architecture, weights, cuda_int8=cuda_int8)
    waits = [server.submit(inputs)]

    def evaluate_batch():  # with one more batch in flight, as in a server
        waits.append(server.submit(inputs))
        waits.pop(0)()

    rate = batch * measure_calls_per_second(evaluate_batch)
    print(f"server on 9 x 9, {type(server).__name__}, batch {batch}: {rate:,.0f} positions/s")


def train_connect4(directory, positions, overrides):
    runs.run_launch(directory, "game=connect4", "seed=1", *overrides)
    print(f"connect4, {describe_run(directory)}")
    positions.print_report(agogo_dist.load(directory).predictor)


def train_go(directory, reference, overrides, match_games, simulations):
    runs.run_launch(directory, "game=go", "seed=1", *overrides)
    print(f"go, {describe_run(directory)}")
    result = agogo_dist.match(directory, reference, match_games, simulations)
    print(f"  score against the reference: {result.score:.1%} in {result.games} games")


def describe_run(directory):
    progress = runs.read_progress(directory)
    playing, learning = (
        next(index for index, record in enumerate(progress) if record[name])
        for name in ("simulations", "steps")
    )
    last = progress[-1]
    # Each start lies between its first record and the record before, so this is an upper bound.
    delay = progress[learning]["seconds"] - (progress[playing - 1]["seconds"] if playing else 0)
    return (
        f"{last['seconds']:.0f} s: {last['games']:,} games, {last['steps']:,} steps,"
        f" the first step at most {delay:.0f} s after self-play started"
    )


@click.command(help=__doc__)
@click.argument("positions", type=SolvedPositions)
@click.argument("go_reference", type=click.Path(exists=True))
@click.argument("output_directory", type=Path)
@click.option("--tiny", is_flag=True)
@click.option("--cuda-int8", is_flag=True, help="Set inference.cuda_int8.")
def main(positions, go_reference, output_directory, tiny, cuda_int8):
    overrides = ["net=resnet", "inference.cuda_int8=true"] * cuda_int8
    if not tiny:
        if select_device().type != "cuda":
            sys.exit("This needs a CUDA GPU, or --tiny.")
        print(torch.cuda.get_device_name(), f"torch {torch.__version__}", sep=", ")
    net = NetConfig("resnet", *((1, 16) if tiny else (6, 96)))
    for game in SELFPLAY_GAMES:
        compare_selfplay(
            game, net, overrides, *((2, [4], 1) if tiny else (64, [1024, 4096, 16384], 14))
        )
    measure_server(net, 4 if tiny else 4096, cuda_int8)
    tiny_run = ["run.steps=1", "selfplay.games=8", "search.simulations=2", "learner.batch_size=8"]
    connect4_run, go_run = [tiny_run] * 2 if tiny else [["run.minutes=1"], ["run.minutes=3"]]
    train_connect4(output_directory / "connect4", positions, connect4_run + overrides)
    match_settings = (2, 2) if tiny else (200, 200)
    train_go(output_directory / "go", go_reference, go_run + overrides, *match_settings)


if __name__ == "__main__":
    main()
