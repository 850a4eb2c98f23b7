"""Ablations: short runs without each method, beside runs with the defaults.

    python -m benchmarks.methods POSITIONS.csv [GAME ...]

Connect Four is scored by its mistakes. In the other games, which no default was tuned on, each
model plays the defaults' of another seed. The defaults get more seeds, which show the spread.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

from agogo_dist.evaluation.game_loop import play_pairs
from agogo_dist.games.openings import sample_match_openings
from agogo_dist.games.random_play import sample_random_inputs
from agogo_dist.inference.backend import TorchBackend
from agogo_dist.inference.factory import create_backend
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG, Agent
from agogo_dist.play.players import create_mcts_player
from agogo_dist.storage.model import read_model
from agogo_dist.utils.user_code import read_user_code
from benchmarks import runs
from benchmarks.connect4_mistakes import SolvedPositions
from benchmarks.timing import measure_calls_per_second

EXAMPLES = Path(__file__).parents[1] / "examples"
BARE, KALAH = EXAMPLES / "bare_connect4.py", EXAMPLES / "kalah.py"
ABLATIONS = {
    "Muon": ["learner=adamw", "learner.learning_rate=0.004"],
    "Gumbel": ["search=puct"],
    "openings": ["selfplay.opening_moves=0"],
    "planes": ["game=custom", f"game.path={BARE}"],
    "MLP": ["net=resnet"],
    "value scale": ["search.value_scale=0.1"],
    "playout cap randomization": ["selfplay.full_share=1", "selfplay.decided_at=null"],
    "ownership": ["learner.ownership_weight=0", "learner.score_weight=0"],
}
CONNECT_FOUR = "Muon", "Gumbel", "openings", "planes", "MLP"
UNTUNED = {
    "go": (["game=go", "game.size=8"], ["value scale", "playout cap randomization", "ownership"]),
    "kalah": (["game=custom", f"game.path={KALAH}"], ["Muon", "Gumbel", "openings"]),
    "wide": (["game.rows=7", "game.columns=9"], ["openings", "planes", "MLP"]),
}
PAIRS, MATCH = 200, replace(PLAY_SEARCH_CONFIG, simulations=32)


def train_models(seeds, minutes, *overrides):
    for seed in range(1, seeds + 1):
        with runs.create_temporary_run(
            f"seed={seed}", f"run.minutes={minutes}", *overrides
        ) as directory:
            yield read_model(directory, read_user_code([BARE, KALAH]))


def measure_score(model, other, search=MATCH, **changes):
    """The `changes` to the search are for `model` alone."""
    sides = (model, replace(search, **changes)), (other, search)
    players = (
        create_mcts_player(each.game, Agent(each).predictor, settings) for each, settings in sides
    )
    openings = sample_match_openings(model.game, PAIRS, None, np.random.default_rng(0))
    return play_pairs(model.game, *players, openings).scores.mean()


def print_row(name, figures, digits):
    print(f"{name}: {', '.join(f'{figure:.{digits}%}' for figure in figures)}", flush=True)


def print_int8_speed(model):
    network, rng = (model.architecture, model.weights), np.random.default_rng(0)
    inputs = sample_random_inputs(model.game, 1024, rng)
    fast, exact = (
        measure_calls_per_second(partial(each, inputs), 1)
        for each in (create_backend(model.game, *network), TorchBackend(*network))
    )
    print(f"int8 predicts {fast / exact:.2f} times as fast", flush=True)


def ablate_connect_four(positions, seeds, minutes):
    def measure_mistake_rate(model, predictor="predictor", **changes):
        return positions.find_mistakes(getattr(Agent(model), predictor), **changes).mean()

    default_models = list(train_models(seeds + 2, minutes))
    print_row("Connect Four, defaults", map(measure_mistake_rate, default_models), 2)
    print_row(
        "without policy temperature",
        [measure_mistake_rate(m, prior_temperature=1) for m in default_models],
        2,
    )
    print_row(
        "without int8 in play",
        [measure_mistake_rate(m, "exact_predictor") for m in default_models],
        2,
    )
    print_int8_speed(default_models[0])
    for name in CONNECT_FOUR:
        print_row(
            f"without {name}",
            map(measure_mistake_rate, train_models(seeds, minutes, *ABLATIONS[name])),
            2,
        )


def ablate_untuned_game(game, seeds, minutes):
    settings, methods = UNTUNED[game]
    *default_models, other = train_models(seeds + 1, minutes, *settings)
    print_row(f"{game}, defaults", [measure_score(model, other) for model in default_models], 0)
    longer = replace(PLAY_SEARCH_CONFIG, simulations=200)
    print_row(
        "without policy temperature",
        [measure_score(m, m, longer, prior_temperature=1) for m in default_models],
        0,
    )
    print_int8_speed(other)
    for name in methods:
        models = train_models(seeds, minutes, *settings, *ABLATIONS[name])
        print_row(f"without {name}", [measure_score(model, other) for model in models], 0)


@click.command(help=__doc__)
@click.argument("positions", type=SolvedPositions)
@click.argument("games", nargs=-1, type=click.Choice(["connect4", *UNTUNED]))
@click.option("--minutes", default=1.0)
@click.option("--seeds", default=1)
def main(positions, games, minutes, seeds):
    for game in games or ("connect4", *UNTUNED):
        if game in UNTUNED:
            ablate_untuned_game(game, seeds, minutes)
        else:
            ablate_connect_four(positions, seeds, minutes)


if __name__ == "__main__":
    main()
