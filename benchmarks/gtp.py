"""Visits a second in one 9 x 9 game over GTP, against KataGo's CPU build, with 6 x 96 ResNets.

    python -m benchmarks.gtp KATAGO KATAGO_MODEL MODEL

conda-forge's katago has g170-b6c96-s175395328-d26788732.bin.gz among its test files. MODEL is a
trained 9 x 9 model, which is padded with zeros to that size: an untrained one would search more
widely, and so in larger batches. Then its search plays one that takes a leaf at a time.
"""

import os
import shlex
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import agogo_dist
from agogo_dist.config.network import NetConfig
from agogo_dist.evaluation.game_loop import play_pairs
from agogo_dist.games.go import Go
from agogo_dist.games.openings import sample_match_openings
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG
from agogo_dist.play.gtp.client import GtpClient
from agogo_dist.play.players import create_mcts_player
from agogo_dist.storage.model import Model, read_model
from benchmarks.runs import AGOGO
from benchmarks.timing import Stopwatch

GAME, VISITS, MOVES = Go(size=9), 800, 30
KATAGO_CONFIG = """
rules = chinese
maxPlayouts = {visits}
numSearchThreads = {threads}
numEigenThreadsPerModel = {threads}
ponderingEnabled = false
allowResignation = false
resignThreshold = -1
logAllGTPCommunication = false
logSearchInfo = false
logToStderr = false
"""


def pad_model(model):
    """A model with the same outputs, and the inference cost of a 6 x 96 ResNet."""
    architecture = Architecture(GAME.encoding, NetConfig("resnet", 6, 96))
    weights = {
        name: np.zeros_like(array) for name, array in get_weights(architecture.build()).items()
    }
    for name, small in model.weights.items():
        large = weights[name]
        if name == "heads.summary.weight":  # it reads means, and then maxima
            small, large = (each.reshape(len(each), 2, -1) for each in (small, large))
        if small.ndim:
            large[tuple(map(slice, small.shape))] = small
    return Model(GAME, architecture, weights)


def measure_visit_rate(*command):
    with closing(GtpClient(GAME, shlex.join(map(str, command)), 300)) as engine:
        engine.start_game()
        engine.send_command("genmove b")
        with Stopwatch() as watch:
            for move in range(MOVES):
                engine.send_command(f"genmove {'wb'[move % 2]}")
    return MOVES * VISITS / watch.seconds


def measure_batching_score(model, pairs):
    agent = agogo_dist.load(model)
    players = (
        create_mcts_player(
            agent.game, agent.predictor, replace(PLAY_SEARCH_CONFIG, simulations=VISITS, leaves=n)
        )
        for n in (PLAY_SEARCH_CONFIG.leaves, 1)
    )
    openings = sample_match_openings(agent.game, pairs, None, np.random.default_rng(0))
    scores = play_pairs(agent.game, *players, openings).scores.mean(1)
    return f"{scores.mean():.1%} ± {2 * scores.std() / np.sqrt(len(scores)):.1%}"


@click.command(help=__doc__)
@click.argument("katago")
@click.argument("katago_model")
@click.argument("trained", type=Path)
@click.option("--pairs", default=200, help="Of games, in the match.")
def main(katago, katago_model, trained, pairs):
    cores = sorted(os.sched_getaffinity(0))
    with TemporaryDirectory() as temp:
        model, config = Path(temp, "model.safetensors"), Path(temp, "katago.cfg")
        model.write_bytes(pad_model(read_model(trained, [])).encode())
        for threads in sorted({1, len(cores)}):
            os.sched_setaffinity(0, cores[:threads])
            config.write_text(KATAGO_CONFIG.format(visits=VISITS, threads=threads))
            katago_rate = measure_visit_rate(
                katago, "gtp", "-model", katago_model, "-config", config
            )
            agogo_rate = measure_visit_rate(
                AGOGO, "gtp", model, f"--simulations={VISITS}", "--resign=0"
            )
            ratio = agogo_rate / katago_rate
            print(f"{threads} threads: {agogo_rate:,.0f} against {katago_rate:,.0f}, {ratio:.1f}x")
    if pairs:
        print(
            f"{PLAY_SEARCH_CONFIG.leaves} leaves a pass score"
            f" {measure_batching_score(trained, pairs)} against one"
        )


if __name__ == "__main__":
    main()
