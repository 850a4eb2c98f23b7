"""The node and edge arrays of a batch of MCTS trees: leaf expansion and subtree reuse."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from agogo_dist.games.game import NO_MOVE, Game, States
from agogo_dist.games.simd import CACHE_LINE_BYTES, LANES
from agogo_dist.mcts import backpropagation, expansion
from agogo_dist.mcts.nodes import (
    COMPLETE,
    EDGE,
    NODE,
    NONE,
    STALE,
    UNCHECKED,
    compact_subtree,
    gather_edges,
)
from agogo_dist.mcts.predictor import Leaves, Prediction, predict_uniform
from agogo_dist.mcts.priors import normalize_roots


class Variation(NamedTuple):
    moves: list[int]
    """A root move, followed by its principal variation."""
    visits: int
    value: float
    prior: float


class TreeBatch:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.nodes = np.empty(0, NODE)
        self.priors, self.moves = np.empty(0, np.float32), np.empty(0, np.int32)
        self.states = game.create_initial_states(0)
        self.tree_count = self.node_count = self.edge_count = 0
        self._is_root_reusable = self._may_omit_moves = False

    def init_roots(
        self, states: States, temperature: float, detect_wins: bool, allowed: np.ndarray | None
    ) -> Generator[Leaves, Prediction]:
        """Start a tree at each of `states`, reusing the arrays. `allowed` is a move mask."""
        self._is_root_reusable = detect_wins and allowed is None
        self._may_omit_moves = self.game.prunes_moves or allowed is not None
        self.tree_count, self.node_count, self.edge_count = len(states), 0, 0
        self.reserve_nodes(self.tree_count)
        self.nodes["parent"][: self.tree_count] = NONE
        self.states[: self.tree_count] = states
        yield from self._expand(self.tree_count, temperature, self._is_root_reusable, allowed)
        normalize_roots(self.nodes[: self.tree_count], self.priors)

    def move_root(self, state: np.ndarray) -> bool:
        """Make `state` the root of the only tree, and return whether that tree contains it."""
        if self.tree_count != 1:
            return False
        is_root = self._is_root_reusable and (self.states[0] == state).all()
        matches = np.flatnonzero((self.states[: 1 if is_root else self.node_count] == state).all(1))
        matches = matches[(matches > 0) | self._is_root_reusable]
        if not len(matches):
            return False
        if matches[0]:
            arrays = self.nodes[: self.node_count], self.priors, self.moves
            new_indices = np.full(self.node_count, NONE)
            self.edge_count = compact_subtree(*arrays, matches[0], new_indices)
            kept_indices = np.flatnonzero(new_indices != NONE)
            self.node_count, self._is_root_reusable = len(kept_indices), True
            self.states[: len(kept_indices)] = self.states[kept_indices]
            normalize_roots(self.nodes[:1], self.priors)
        return True

    def get_variations(self) -> list[Variation]:
        """One for each visited root move of the first tree, the best first."""
        variations = []
        for first in self.get_visited_edges(0):
            path = [first]
            while len(children := self.get_visited_edges(path[-1]["child"])):
                path.append(children[0])
            moves = [int(edge["move"]) for edge in path]
            variations.append(Variation(moves, *first[["visits", "q", "prior"]].item()))
        return variations

    def reserve_nodes(self, count: int) -> None:
        self.nodes = _ensure_capacity(self.nodes, self.node_count, count)
        self.states = _ensure_capacity(self.states, self.node_count, count)

    def expand_leaves(self, node_count: int, temperature: float) -> Generator[Leaves, Prediction]:
        """Compute the states of the selected leaves, up to `node_count`, and evaluate them."""
        first_leaf = self.node_count
        leaves = self.nodes[first_leaf:node_count]
        parents, moves = np.empty(len(leaves), np.int64), np.empty(len(leaves), np.int64)
        expansion.fill_leaf_origins(leaves, self.moves, parents, moves)
        self.game.copy_states(self.states, parents, first_leaf)
        self.game.apply_actions(self.states[first_leaf:node_count], moves)
        yield from self._expand(node_count, temperature, detect_wins=True, allowed=None)

    def get_root_priors(self) -> np.ndarray:
        """[root edges] float32. The roots' edges are the first, in the order of the trees."""
        return np.abs(self.priors[: self.nodes["edge_count"][: self.tree_count].sum()])

    def set_root_priors(self, priors: np.ndarray) -> None:
        self.priors[: len(priors)] = np.copysign(priors, self.priors[: len(priors)])
        nodes = self.nodes[: self.node_count]
        nodes["next_edge"][: self.tree_count] = STALE
        children = np.flatnonzero((nodes["parent"] != NONE) & (nodes["parent"] < self.tree_count))
        nodes["prior"][children] = priors[nodes["edge"][children]]

    def get_edges(self, node: int) -> np.ndarray:
        """[count] EDGE, in the order of their moves."""
        edges = np.empty(0 if node == NONE else self.nodes["edge_count"][node], EDGE)
        if len(edges):
            gather_edges(self.nodes, self.priors, self.moves, int(node), edges)
        return edges

    def get_visited_edges(self, node: int) -> np.ndarray:
        """[count] EDGE: proven wins first, then by descending visit count."""
        edges = self.get_edges(node)
        edges["visits"] += (edges["proof"] > 0) & (edges["visits"] == 0)  # an immediate win
        edges = edges[edges["visits"] > 0]
        is_won = (edges["proof"] > 0) & (edges["q"] >= 1)
        return edges[np.lexsort((-edges["visits"], ~is_won))]

    def _check_coverage(self, first_leaf: int) -> None:
        """Prove the draws and losses above the new leaves at which no legal move was omitted."""
        arguments = self.nodes, first_leaf, self.node_count
        while len(indices := backpropagation.find_unchecked_nodes(*arguments)):
            legal_counts = self.game.get_status(self.states[indices]).legal.sum(1)
            backpropagation.set_coverage(self.nodes, indices, legal_counts)

    def _expand(
        self, node_count: int, temperature: float, detect_wins: bool, allowed: np.ndarray | None
    ) -> Generator[Leaves, Prediction]:
        """Evaluate the nodes up to `node_count`, whose states are set."""
        first, self.node_count = self.node_count, node_count
        states = self.states[first:node_count]
        players, results, legal, winning_moves = self.game.get_search_status(states)
        if not detect_wins:
            winning_moves[:] = NO_MOVE
        rows, displaced = np.empty(len(states), np.int64), np.empty(len(states), np.int64)
        count, displaced_count = expansion.partition_leaves(players, winning_moves, rows, displaced)
        leaves = Leaves(states[:count], legal[:count])
        if displaced_count:  # overwriting them temporarily copies less than filtering all states
            displaced = displaced[:displaced_count]
            displaced_states = states.take(displaced, axis=0)
            states[displaced] = states.take(rows[displaced], axis=0)
            leaves = Leaves(leaves.states, legal.take(rows[:count], axis=0))
        logits, values = (yield leaves) if count else predict_uniform(leaves)
        logits, values = np.asarray(logits, np.float32), np.array(values, np.float32)
        if displaced_count:
            states[displaced] = displaced_states
        if allowed is not None:
            legal = np.broadcast_to(allowed, legal.shape).copy()
        extra_count = int(np.count_nonzero(legal)) + LANES
        self.priors = _ensure_capacity(self.priors, self.edge_count, extra_count)
        self.moves = _ensure_capacity(self.moves, self.edge_count, extra_count)
        arrays = self.nodes[first:], self.priors, self.moves, self.edge_count
        self.edge_count = expansion.add_edges(
            *arrays, rows, winning_moves, legal.ravel(), logits, 1 / temperature
        )
        coverage = UNCHECKED if self._may_omit_moves else COMPLETE
        expansion.evaluate_leaves(self.nodes, first, rows, players, results, values, coverage)
        if self._may_omit_moves and count < len(states):
            self._check_coverage(first)


def _ensure_capacity(array: np.ndarray, used_count: int, extra_count: int) -> np.ndarray:
    """`array`, or a larger copy that is padded with zeros."""
    if used_count + extra_count <= len(array):
        return array
    shape = 2 * (used_count + extra_count), *array.shape[1:]
    if array.dtype == NODE:  # aligned, so that a node is in one cache line
        buffer = np.zeros(shape[0] * array.itemsize + CACHE_LINE_BYTES, np.uint8)
        resized = np.ndarray(shape, NODE, buffer, -buffer.ctypes.data % CACHE_LINE_BYTES)
    else:
        resized = np.zeros(shape, array.dtype)
    resized[:used_count] = array[:used_count]
    return resized
