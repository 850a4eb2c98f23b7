"""Small games and predictors for tests, and a minimax solver as an oracle."""

import re
from functools import cache

import numpy as np
from numba import njit

from agogo_dist.config.network import NetConfig
from agogo_dist.config.schema import SearchConfig, SelfPlayConfig
from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import OVER
from agogo_dist.games.registry import create_game
from agogo_dist.games.rules import Rules
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.networks.factory import Architecture, get_weights
from agogo_dist.selfplay.worker import SelfPlayWorker
from agogo_dist.storage.model import Model
from agogo_dist.utils.user_code import UserCode

TICTACTOE = create_game("tictactoe", rows=3, columns=3, k=3)
CONNECT4 = create_game("connect4", rows=6, columns=7, k=4)
SMALL_MLP = NetConfig("mlp", blocks=1, width=32)


def create_position(game, moves=""):
    return game.replay_moves([moves.split()])[0]


def create_untrained_model(game=TICTACTOE, net=SMALL_MLP, seed=0):
    architecture = Architecture(game.encoding, net)
    return Model(game, architecture, get_weights(architecture.build(seed=seed)))


def create_arbitrary_network(game):
    """Pseudorandom outputs, in integer arithmetic so that they do not depend on the batch."""
    shape = game.encoding.row_bytes, game.encoding.moves + 1
    weights = np.random.default_rng(0).integers(1000, size=shape)
    return lambda inputs: (inputs @ weights % 1009 / 1009 - 0.5).astype(np.float32)


def create_arbitrary_predictor(game):
    network = create_arbitrary_network(game)
    return CachedPredictor(
        game, lambda inputs: lambda: InferenceResult(network(inputs)), megabytes=1
    )


def play_selfplay_games(game, count, seed=0, search=None, **config):
    """Record batches that hold at least `count` games."""
    selfplay = SelfPlayWorker(
        game,
        create_arbitrary_predictor(game),
        search or SearchConfig(simulations=8),
        SelfPlayConfig(**{"games": 32, **config}),
        np.random.default_rng(seed),
    )
    batches = []
    while sum(map(len, batches)) < count:
        if (games := selfplay.play(0)) is not None:
            batches.append(games)
    return batches


@cache
def solve_game(game):
    """All non-terminal states, and [states, moves]: the mover's minimax values (NaN if illegal)."""
    solved = {}

    def get_player_0_value(state):
        status = game.get_status(state)
        if status.player[0] == OVER:
            return status.result[0]
        sign, key = 1 - 2 * int(status.player[0]), state.tobytes()
        if key not in solved:
            values = np.full(game.encoding.moves, np.nan)
            for move in np.flatnonzero(status.legal[0]):
                child = state.copy()
                game.apply_actions(child, np.array([move]))
                values[move] = sign * get_player_0_value(child)
            solved[key] = state[0], values
        return sign * np.nanmax(solved[key][1])

    get_player_0_value(game.create_initial_states(1))
    return tuple(map(np.array, zip(*solved.values(), strict=True)))


def count_mistakes(game, moves):
    values = solve_game(game)[1]
    return int((values[np.arange(len(moves)), moves] != np.nanmax(values, axis=1)).sum())


class Sticks(Rules):
    """Take 1, 2 or 3 sticks; after taking 2, move again. Whoever takes the last one loses."""

    name, settings, max_moves = "sticks", {}, 11
    encoding = Encoding(shape=(2,), moves=3)

    def first_state(self):
        return np.array([11, 0, 0])  # sticks, player, last mover

    @staticmethod
    @njit
    def player(state):
        return state[1] if state[0] else OVER

    @staticmethod
    @njit
    def legal_moves(state, legal):
        legal[: state[0]] = True

    @staticmethod
    @njit
    def play(state, move):
        state[0] -= move + 1
        state[2] = state[1]
        state[1] ^= move != 1

    @staticmethod
    @njit
    def result(state):
        if state[0]:
            return 0.0, 0.0
        return (1.0, -1.0) if state[2] else (-1.0, 1.0)

    @staticmethod
    @njit
    def observe(state, observation):
        observation[:] = state[:2]

    def draw(self, state):
        return "|" * state[0]


STICKS = Sticks()

RACE_SOURCE = """
import numpy as np

from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import OVER
from agogo_dist.games.rules import Rules


class Race(Rules):
    # Add 1 or 2 to a total. Whoever reaches 9 wins.

    encoding = Encoding(shape=(11,), moves=2)
    max_moves = 9

    def first_state(self):
        return [0, 0]

    @staticmethod
    def player(state):
        return OVER if state[0] >= 9 else state[1]

    @staticmethod
    def legal_moves(state, legal):
        legal[:] = True

    @staticmethod
    def play(state, move):
        state[0] += move + 1
        state[1] ^= 1

    @staticmethod
    def result(state):
        return (1.0, -1.0) if state[1] else (-1.0, 1.0)

    @staticmethod
    def observe(state, observation):
        observation[state[0]] = 1
"""


def create_race_game(*replacements, is_compiled=False):
    """A user's game: RACE_SOURCE after (old, new) replacements. Python rules load faster."""
    source = RACE_SOURCE
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    if not is_compiled:
        source = re.sub(r"@staticmethod\n    def (\w+)\(", r"def \1(self, ", source)
    return create_game("custom", UserCode("race.py", source))
