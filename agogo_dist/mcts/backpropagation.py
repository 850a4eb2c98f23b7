"""The backpropagation of values and of proofs."""

from typing import Any

import numpy as np

from agogo_dist.games.jit import jit, jit_helper, jit_without_refcounts
from agogo_dist.mcts.nodes import COMPLETE, EXHAUSTED, NONE, UNCHECKED, get_sign


@jit_helper
def backpropagate(nodes: np.ndarray, index: int, visits: int, virtual_visits: int) -> None:
    """Add `visits` from node `index` up. Its parent must already count its earlier visits' `q`."""
    node = nodes[index]
    old_q = node.q
    while node.parent != NONE:
        parent = nodes[node.parent]
        change = np.float64(node.q) * (node.visits + visits) - np.float64(old_q) * node.visits
        node.visits += visits
        node.virtual_visits -= virtual_visits
        old_q = parent.q
        if node.proof or parent.proof:
            _recompute_value(nodes, parent)
        else:
            parent.total += get_sign(parent, node) * change
            parent.weight += visits
            parent.q = parent.total / parent.weight
        node = parent
    node.visits += visits


@jit
def find_unchecked_nodes(nodes: np.ndarray, first_leaf: int, node_count: int) -> np.ndarray:
    """[count] int64: the new leaves' UNCHECKED ancestors whose proof depends only on coverage."""
    found, found_count = np.empty(node_count - first_leaf, np.int64), 0
    for leaf in range(first_leaf, node_count):
        index = leaf
        while index != NONE and nodes[index].proof:
            index = nodes[index].parent
        if index == leaf or index == NONE or nodes[index].coverage != UNCHECKED:  # noqa: SIM109
            continue
        proven_count, child = 0, nodes[index].first_child
        while child != NONE:
            proven_count += nodes[child].proof > 0
            child = nodes[child].next_sibling
        found[found_count] = index
        found_count += proven_count == nodes[index].edge_count
    return found[:found_count]


@jit_without_refcounts
def set_coverage(nodes: np.ndarray, indices: np.ndarray, legal_counts: np.ndarray) -> None:
    """Set `coverage` at `indices`, and recompute the values from there up."""
    for row, index in enumerate(indices):
        node = nodes[index]
        node.coverage = COMPLETE if node.edge_count == legal_counts[row] else EXHAUSTED
        while index != NONE:
            _recompute_value(nodes, nodes[index])
            index = nodes[index].parent


@jit_helper
def _recompute_value(nodes: np.ndarray, node: Any) -> None:
    """Apply the MCTS-Solver rule, or else set `q` to the mean over the children not proven lost."""
    node.total, node.weight, index = node.predicted_value, 1, node.first_child
    proven_count, best_q, max_proof, min_win_proof = 0, -1.0, 0, 0
    while index != NONE:
        child = nodes[index]
        q, index = np.float64(get_sign(node, child) * child.q), child.next_sibling
        if child.proof:
            proven_count += 1
            best_q, max_proof = max(best_q, q), max(max_proof, child.proof)
            if q >= 1 and not 0 < min_win_proof < child.proof:
                min_win_proof = child.proof
            if q <= -1:
                continue
        node.total += q * child.visits
        node.weight += child.visits
    all_proven = proven_count == node.edge_count
    if min_win_proof or (all_proven and node.coverage == COMPLETE):
        node.q, node.proof = best_q, 1 + (min_win_proof or max_proof)
    else:
        node.q = best_q if all_proven else node.total / node.weight
