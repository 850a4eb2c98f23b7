"""`Agent`: position analysis with a trained model and MCTS."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from agogo_dist.config.schema import MAX_SIMULATIONS, SearchConfig
from agogo_dist.games.game import NO_MOVE, States
from agogo_dist.inference.backend import TorchBackend
from agogo_dist.inference.factory import create_backend
from agogo_dist.mcts.predictor import Predictor
from agogo_dist.mcts.search import MCTS
from agogo_dist.mcts.tree import TreeBatch
from agogo_dist.storage.model import Model, read_model
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import read_user_code

PLAY_SEARCH_CONFIG = SearchConfig(root="puct", simulations=600, leaves=16, prior_temperature=1.5)
SIMULATIONS = PLAY_SEARCH_CONFIG.simulations
Moves = str | Iterable[str]


@dataclass(frozen=True)
class Analysis:
    best: str | None
    """None where the game is over."""
    value: float
    """From -1 to 1, for the side to move. After the end, for the side that did not move last."""
    policy: dict[str, float]
    """Each legal move's fraction of the visits, or with no search its prior probability."""
    proven: bool
    """Whether the value is exact."""
    simulations: int


class Agent:
    def __init__(self, model: Model, device: torch.device | None = None) -> None:
        self.game, self._backend_arguments = model.game, (model.architecture, model.weights, device)
        self.search = MCTS(model.game)
        self.after_search: Callable[[TreeBatch], None] = lambda _: None

    @cached_property
    def predictor(self) -> Predictor:
        """The fastest backend, which may be quantized. Search needs speed more than precision."""
        return create_backend(self.game, *self._backend_arguments).create_predictor(self.game)

    @cached_property
    def exact_predictor(self) -> Predictor:
        return TorchBackend(*self._backend_arguments).create_predictor(self.game)

    def observe(self, moves: Moves = ()) -> np.ndarray:
        """float32 [*encoding.shape]: the network's input for the position after `moves`."""
        return self.game.get_observations(self.game.replay_moves([_split_moves(moves)])[0])[0]

    def analyze(
        self, moves: Moves = (), simulations: int = SIMULATIONS, seconds: float = math.inf
    ) -> Analysis:
        """Search the position after `moves`, such as "4 4 3", until either limit is reached."""
        return self.analyze_all([moves], simulations, seconds)[0]

    def analyze_all(
        self, positions: Iterable[Moves], simulations: int = SIMULATIONS, seconds: float = math.inf
    ) -> list[Analysis]:
        """Positions share the network's batches, unless each is given `seconds` of its own."""
        states, last_movers = self.game.replay_moves([_split_moves(moves) for moves in positions])
        return list(self.analyze_states(states, 1 - last_movers, simulations, seconds))

    def analyze_states(
        self, states: States, perspectives: np.ndarray, simulations: int, seconds: float
    ) -> Iterator[Analysis]:
        """Where a game is over, its value is for the player in `perspectives`, int [positions]."""
        check_simulations(simulations)
        config = replace(PLAY_SEARCH_CONFIG, simulations=simulations)
        batch_size = self.get_batch_size(simulations, seconds)
        for start in range(0, len(states), batch_size):
            batch = slice(start, start + batch_size)
            yield from self._analyze_batch(states[batch], perspectives[batch], config, seconds)

    def get_batch_size(self, simulations: int, seconds: float) -> int:
        return self.search.get_batch_size(simulations) if seconds == math.inf else 1

    def _analyze_batch(
        self, states: States, perspectives: np.ndarray, config: SearchConfig, seconds: float
    ) -> Iterator[Analysis]:
        legal = self.game.get_status(states).legal
        predictor = self.predictor if config.simulations else self.exact_predictor
        result = self.search.run(states, predictor, config, seconds=seconds)
        self.after_search(self.search.tree_batch)
        is_over = result.move == NO_MOVE
        values = np.where(is_over & (perspectives == 1), -result.value, result.value) + 0.0
        policies, counts = result.policy.tolist(), result.visits.sum(1).tolist()
        for i, state in enumerate(states):
            moves = legal[i].nonzero()[0].tolist()
            names = dict(zip(moves, self.game.get_move_names(state, moves), strict=True))
            yield Analysis(
                best=names.get(int(result.move[i])),
                value=round(float(values[i]), 6),
                policy={name: round(policies[i][move], 8) for move, name in names.items()},
                proven=bool(result.proven[i]),
                simulations=counts[i],
            )


def load(path: str | Path, code: Sequence[str | Path] = ()) -> Agent:
    """From a model file or a run directory. `code` lists the user's own files that it needs."""
    return Agent(read_model(Path(path).expanduser(), read_user_code(code)))


def check_simulations(simulations: int) -> None:
    if not 0 <= simulations <= MAX_SIMULATIONS:
        raise AgogoError(f"simulations must be from 0 to {MAX_SIMULATIONS:,}, not {simulations}")


def _split_moves(moves: Moves) -> list[str]:
    names = moves.split() if isinstance(moves, str) else [str(move) for move in moves]
    return [] if names == ["-"] else names
