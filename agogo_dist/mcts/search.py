"""Batched MCTS, as used by self-play, gating, play and analysis."""

import math
import time
from collections.abc import Callable, Generator

import numpy as np

from agogo_dist.config.schema import SearchConfig
from agogo_dist.games.game import Game, States
from agogo_dist.games.simd import LANES
from agogo_dist.mcts import policy, selection, sequential_halving
from agogo_dist.mcts.nodes import NODE
from agogo_dist.mcts.policy import SearchResult
from agogo_dist.mcts.predictor import Leaves, Prediction, Predictor
from agogo_dist.mcts.priors import MIN_PRIOR
from agogo_dist.mcts.tree import TreeBatch, Variation
from agogo_dist.utils.memory import tune_malloc

MAX_BATCH_BYTES, MAX_BATCH_SIZE = 512 * 2**20, 512
MIN_EXPONENTIAL = 1e-10  # a float32 sample can be 0

LeafGenerator = Generator[Leaves, Prediction, SearchResult]


class MCTS:
    """Searches a batch of positions: Gumbel or PUCT at the root, and PUCT below it."""

    def __init__(self, game: Game) -> None:
        tune_malloc()
        self.tree_batch = TreeBatch(game)
        legal = game.get_status(game.create_initial_states(1)).legal
        edge_bytes = int(legal.sum()) * (
            self.tree_batch.priors.itemsize + self.tree_batch.moves.itemsize
        )
        self.node_bytes = game.state_bytes + NODE.itemsize + edge_bytes
        """An estimate of the memory that one simulation adds to a tree."""
        self._reuses_subtree = False

    def get_batch_size(self, simulations: int) -> int:
        """The number of positions whose trees fit in MAX_BATCH_BYTES."""
        return max(1, min(MAX_BATCH_SIZE, MAX_BATCH_BYTES // ((1 + simulations) * self.node_bytes)))

    def reuse_subtree(self, states: States) -> int:
        """Continue the next search from the subtree of `states[0]`. Returns its node count."""
        self._reuses_subtree = self.tree_batch.move_root(states[0])
        return self.tree_batch.node_count * self._reuses_subtree

    def get_variations(self) -> list[Variation]:
        return self.tree_batch.get_variations()

    def run(
        self,
        states: States,
        predictor: Predictor,
        config: SearchConfig,
        rng: np.random.Generator | None = None,
        seconds: float = math.inf,
        allowed: np.ndarray | None = None,
    ) -> SearchResult:
        generator = self.generate_leaves(states, config, rng, seconds=seconds, allowed=allowed)
        try:
            leaves = next(generator)
            while True:
                leaves = generator.send(predictor(leaves))
        except StopIteration as stop:
            return stop.value

    def generate_leaves(
        self,
        states: States,
        config: SearchConfig,
        rng: np.random.Generator | None = None,
        plies: np.ndarray | int = 0,
        seconds: float = math.inf,
        allowed: np.ndarray | None = None,
        limit_rounds: bool = False,
    ) -> LeafGenerator:
        """Yield leaves and receive their predictions, so that the caller can overlap the two.

        `rng` enables Gumbel or Dirichlet noise, and `plies` [trees] selects the move temperature.
        A tree stops after `config.simulations` or `seconds`, or when its root or all the root's
        moves are proven. The mask `allowed` [moves] or [trees, moves] replaces the roots' moves.

        A root with few moves needs more rounds of sequential halving, which delays the batch.
        `limit_rounds` stops it after the rounds of a root with `config.candidates` moves.
        """
        deadline, tree_batch = time.monotonic() + seconds, self.tree_batch
        temperature = config.prior_temperature if config.simulations else 1.0
        reuses_subtree, self._reuses_subtree = self._reuses_subtree, False
        if not reuses_subtree or allowed is not None:
            yield from tree_batch.init_roots(states, temperature, config.simulations > 0, allowed)
        priors = tree_batch.get_root_priors()
        noise = _sample_gumbel_noise(len(priors), rng)
        puct_parameters = float(config.c_puct), float(config.first_play_urgency)

        def run_simulations(
            select: Callable[..., int], arguments: tuple, max_leaves: int, rounds: float = math.inf
        ) -> Generator[Leaves, Prediction]:
            simulation_counts = np.zeros(tree_batch.tree_count, np.int64)
            while time.monotonic() < deadline and (rounds := rounds - 1) >= 0:
                tree_batch.reserve_nodes(tree_batch.tree_count * max_leaves)
                trees = tree_batch.nodes, tree_batch.priors, tree_batch.node_count
                node_count = select(*trees, simulation_counts, *arguments, puct_parameters)
                if node_count == tree_batch.node_count:
                    return
                yield from tree_batch.expand_leaves(node_count, temperature)

        if config.root == "gumbel":
            candidates = min(config.candidates, tree_batch.game.encoding.moves)
            schedules = sequential_halving.get_schedules(candidates, config.simulations)
            scores = np.zeros(len(priors) + LANES, np.float32)
            np.add(np.log(priors), noise, out=scores[:-LANES])
            arguments: tuple = schedules, scores, float(config.value_scale)
            rounds = 1 + schedules[-1].max(initial=0) if limit_rounds else math.inf
            yield from run_simulations(
                selection.select_gumbel_leaves, arguments, candidates, rounds
            )
            return policy.compute_gumbel_result(tree_batch, scores, config.value_scale)
        if rng:
            edge_counts = tree_batch.nodes["edge_count"][: tree_batch.tree_count]
            tree_batch.set_root_priors(_add_dirichlet_noise(priors, edge_counts, config, rng))
        arguments = config.simulations, config.leaves
        yield from run_simulations(selection.select_puct_leaves, arguments, config.leaves)
        is_early = np.broadcast_to(plies, len(states)) < config.temperature_moves
        return policy.compute_puct_result(tree_batch, noise, config.temperature * is_early)


def _sample_gumbel_noise(count: int, rng: np.random.Generator | None) -> np.ndarray:
    """[count] float32, or zeros with no `rng`. Several times faster than `rng.gumbel`."""
    if not rng:
        return np.zeros(count, np.float32)
    return -np.log(rng.standard_exponential(count, np.float32) + MIN_EXPONENTIAL)


def _add_dirichlet_noise(
    priors: np.ndarray, edge_counts: np.ndarray, config: SearchConfig, rng: np.random.Generator
) -> np.ndarray:
    """`priors` is [root edges], and `edge_counts` is [trees]."""
    trees = np.repeat(np.arange(len(edge_counts)), edge_counts)
    noise = rng.gamma(config.noise_alpha / edge_counts[trees]) + MIN_PRIOR
    return (1 - config.noise) * priors + config.noise * noise / np.bincount(trees, noise)[trees]
