"""The expansion phase of MCTS: the leaves' states, edges and initial values."""

import numpy as np

from agogo_dist.games import simd
from agogo_dist.games.cell_flags import pack_word, pop_lowest_bit
from agogo_dist.games.jit import jit_without_refcounts
from agogo_dist.games.simd import WORD_BITS
from agogo_dist.mcts.backpropagation import backpropagate
from agogo_dist.mcts.nodes import NONE, STALE, UNNORMALIZED


@jit_without_refcounts
def fill_leaf_origins(
    leaves: np.ndarray, moves: np.ndarray, parents: np.ndarray, leaf_moves: np.ndarray
) -> None:
    """Fill `parents` and `leaf_moves`, [leaves] int64: each leaf's parent, and the move from it."""
    for index, leaf in enumerate(leaves):
        parents[index], leaf_moves[index] = leaf.parent, moves[leaf.edge]


@jit_without_refcounts
def partition_leaves(
    players: np.ndarray, winning_moves: np.ndarray, rows: np.ndarray, displaced: np.ndarray
) -> tuple[int, int]:
    """Order first the leaves that need a prediction, by as few swaps as possible.

    `rows` [leaves] int64 receives the permutation, which is its own inverse, and `displaced` the
    solved leaves that it moves. Returns the number that need a prediction, and of those displaced.
    """
    count = displaced_count = 0
    for leaf in range(len(rows)):
        rows[leaf] = leaf
        count += (players[leaf] >= 0) & (winning_moves[leaf] < 0)
    other = count
    for leaf in range(count):
        if players[leaf] < 0 or winning_moves[leaf] >= 0:
            while players[other] < 0 or winning_moves[other] >= 0:
                other += 1
            rows[leaf], rows[other], displaced[displaced_count] = other, leaf, leaf
            other, displaced_count = other + 1, displaced_count + 1
    return count, displaced_count


@jit_without_refcounts
def add_edges(
    leaves: np.ndarray,
    priors: np.ndarray,
    moves: np.ndarray,
    edge_count: int,
    rows: np.ndarray,
    winning_moves: np.ndarray,
    legal: np.ndarray,
    logits: np.ndarray,
    scale: float,
) -> int:
    """Add each leaf's winning move, or else its legal moves. Returns the new `edge_count`.

    `legal` is [leaves * moves] bool. `rows` indexes `logits`, [predictions, moves] float32.
    """
    end, move_count = np.uint64(edge_count), logits.shape[1]
    for leaf, row in enumerate(rows):
        node, offset = leaves[leaf], leaf * move_count
        node.first_edge, node.next_edge = end, UNNORMALIZED
        if row < len(logits):
            leaf_logits = logits[row]
            for start in range(0, move_count, WORD_BITS):
                word = pack_word(legal, offset + start, offset + move_count, 1)
                while word:
                    bit, word = pop_lowest_bit(word)
                    move = np.uint64(start + bit)
                    priors[end], moves[end] = leaf_logits[move] * np.float32(scale), move
                    end += np.uint64(1)
        elif winning_moves[leaf] >= 0:
            priors[end], moves[end], node.next_edge = 1, winning_moves[leaf], STALE
            end += np.uint64(1)
        node.edge_count = np.int64(end) - node.first_edge
    return int(end)


@jit_without_refcounts
def evaluate_leaves(
    nodes: np.ndarray,
    first_leaf: int,
    rows: np.ndarray,
    players: np.ndarray,
    results: np.ndarray,
    values: np.ndarray,
    coverage: int,
) -> None:
    """Set and backpropagate the leaves' values. `values` is float32, indexed by `rows`."""
    for leaf, row in enumerate(rows):
        simd.prefetch(nodes, nodes[first_leaf + min(leaf + 8, len(rows) - 1)].parent)
        node = nodes[first_leaf + leaf]
        node.player, node.coverage = max(0, players[leaf]), coverage
        if row < len(values):
            node.q, node.proof = values[row], 0
        elif players[leaf] < 0:
            node.q, node.proof = results[leaf], 1
        else:
            node.q, node.proof = 1.0, 2
        node.predicted_value, node.total, node.weight = node.q, node.q, 1
        if node.parent == NONE:
            node.first_child, node.visits = NONE, 0
        else:
            backpropagate(nodes, first_leaf + leaf, 1, 1)
