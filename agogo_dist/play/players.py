"""The player factory: random, rollout:N, gumbel:N, external engines and models."""

from dataclasses import replace

import numpy as np

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.game import Game
from agogo_dist.games.go import Go
from agogo_dist.games.random_play import sample_moves
from agogo_dist.inference.factory import create_backend
from agogo_dist.mcts.predictor import Predictor, create_rollout_predictor
from agogo_dist.mcts.search import MCTS
from agogo_dist.play.agent import check_simulations
from agogo_dist.play.gtp.adapter import GoAdapter
from agogo_dist.play.gtp.client import GtpClient
from agogo_dist.play.interfaces import GUMBEL, RANDOM, ROLLOUT, ExternalEngine, GameAdapter, Player
from agogo_dist.storage.model import Model
from agogo_dist.utils.errors import AgogoError

MODEL = "model"
PROTOCOLS: dict[str, type[ExternalEngine]] = {"gtp:": GtpClient}


def create_adapter(game: Game) -> GameAdapter:
    return GoAdapter(game) if isinstance(game, Go) else GameAdapter(game)


def parse_player(name: str, simulations: int) -> tuple[str, int]:
    """Its kind (RANDOM, MODEL or its prefix), and its own simulation count or `simulations`."""
    prefix = name[: name.find(":") + 1] or name
    if prefix in (ROLLOUT, GUMBEL):
        digits = name.removeprefix(prefix)
        if not digits.isdecimal() or not (simulations := int(digits[:12])):
            raise AgogoError(f"{name}: expected a count of simulations, such as {prefix}200")
    check_simulations(simulations)
    return prefix if prefix in (RANDOM, ROLLOUT, GUMBEL, *PROTOCOLS) else MODEL, simulations


def create_player(
    source: str | Model | Predictor,
    game: Game,
    search: SearchConfig,
    rng: np.random.Generator,
    timeout_seconds: float = 300.0,
    opposes_engine: bool = False,
) -> Player:
    """From a player's name, a model or a predictor. The caller closes an `ExternalEngine`."""
    if isinstance(source, Model):
        source = create_backend(game, source.architecture, source.weights).create_predictor(game)
    elif isinstance(source, str):
        kind, simulations = parse_player(source, search.simulations)
        if kind == RANDOM:
            return lambda states, _: sample_moves(game.get_status(states).legal, rng)
        if kind in PROTOCOLS:
            return PROTOCOLS[kind](game, source.removeprefix(kind), timeout_seconds)
        assert kind != MODEL, f"{source} is a path: pass the Model"
        source = create_rollout_predictor(game, rng)
        if kind == GUMBEL:  # stored ratings depend on its strength, so it ignores `search`
            return create_mcts_player(game, source, SearchConfig(simulations=simulations), rng)
        search = replace(search, simulations=simulations)
    adapter = create_adapter(game) if opposes_engine else GameAdapter(game)
    opponent = adapter.create_engine_opponent(source, search.simulations)
    return opponent or create_mcts_player(game, source, search)


def create_mcts_player(
    game: Game, predictor: Predictor, config: SearchConfig, rng: np.random.Generator | None = None
) -> Player:
    search = MCTS(game)
    return lambda states, _: search.run(states, predictor, config, rng).move
