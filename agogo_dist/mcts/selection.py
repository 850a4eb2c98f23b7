"""The selection phase of MCTS: sequential halving or PUCT at the root, and PUCT below it."""

import math
from typing import Any

import numpy as np

from agogo_dist.games import simd
from agogo_dist.games.jit import jit_helper, jit_without_refcounts
from agogo_dist.mcts.backpropagation import backpropagate
from agogo_dist.mcts.nodes import EXHAUSTED, NONE, STALE, get_sign
from agogo_dist.mcts.priors import find_childless_edge, normalize_priors

C_VISIT = 50.0  # as in Danihelka et al. (2022)

PuctParameters = tuple[float, float]
"""(c_puct, fpu_reduction)"""
Choice = tuple[int, int]
"""An edge, and its child or NONE."""


@jit_without_refcounts
def select_gumbel_leaves(
    nodes: np.ndarray,
    priors: np.ndarray,
    node_count: int,
    simulation_counts: np.ndarray,
    schedules: np.ndarray,
    root_scores: np.ndarray,
    value_scale: float,
    puct: PuctParameters,
) -> int:
    """Select one round of sequential halving in each tree, and return the new `node_count`.

    `simulation_counts` is [trees] int64, updated in place. `root_scores` is log(prior) + Gumbel
    noise, laid out as `priors`. A round visits distinct root moves, so batching it loses nothing.
    """
    for tree in range(len(simulation_counts)):
        root, initial_count = nodes[tree], node_count
        next_root = nodes[min(tree + 1, len(simulation_counts) - 1)]
        for age in range(min(next_root.edge_count, len(schedules) - 1)):
            simd.prefetch(nodes, next_root.first_child - age)  # the first round added them together
        schedule = schedules[min(root.edge_count, len(schedules) - 1)]
        for simulation in range(simulation_counts[tree], len(schedule)):
            visits = schedule[simulation]
            is_round_over = node_count > initial_count and visits != schedule[simulation - 1]
            if is_round_over or not _is_searchable(root):
                break
            simulation_counts[tree] += 1
            edge, child = _select_gumbel_edge(nodes, priors, root, root_scores, visits, value_scale)
            node_count += max(0, _descend(nodes, priors, node_count, tree, edge, child, puct))
    return node_count


@jit_without_refcounts
def select_puct_leaves(
    nodes: np.ndarray,
    priors: np.ndarray,
    node_count: int,
    simulation_counts: np.ndarray,
    simulations: int,
    max_leaves: int,
    puct: PuctParameters,
) -> int:
    """Select up to `max_leaves` leaves in each tree by PUCT, and return the new `node_count`.

    A tree stops early on a collision: a descent to a leaf that is not yet evaluated.
    """
    for tree in range(len(simulation_counts)):
        root = nodes[tree]
        # Batched selection distorts a small tree most, so the batch grows with the visit count.
        max_node_count = node_count + min(max_leaves, 1 + int(math.sqrt(root.visits) / 5))
        while simulation_counts[tree] < simulations and _is_searchable(root):
            edge, child = _select_puct_edge(nodes, priors, root, puct)
            added_count = _descend(nodes, priors, node_count, tree, edge, child, puct)
            if added_count < 0:
                break
            simulation_counts[tree] += 1
            node_count += added_count
            if node_count >= max_node_count:
                break
    return node_count


@jit_helper
def _is_searchable(node: Any) -> bool:
    """Whether more simulations can change the node's value."""
    return not node.proof and node.coverage != EXHAUSTED


@jit_helper
def _select_gumbel_edge(
    nodes: np.ndarray,
    priors: np.ndarray,
    root: Any,
    root_scores: np.ndarray,
    visits: int,
    value_scale: float,
) -> Choice:
    """The best root edge with `visits` visits, or with fewer if all of those are proven losses."""
    max_visits, index = 0, root.first_child if visits else NONE
    while index != NONE:
        max_visits = max(max_visits, nodes[index].visits + nodes[index].virtual_visits)
        index = nodes[index].next_sibling
    best_edge, best, best_visits, best_score = NONE, NONE, 0, -np.inf
    index = root.first_child if visits else NONE
    while index != NONE:
        child = nodes[index]
        q = get_sign(root, child) * child.q
        is_eligible = (child.virtual_visits == 0) & (best_visits <= child.visits <= visits)
        if is_eligible and not (child.proof and q <= -1):
            score = root_scores[child.edge] + (C_VISIT + max_visits) * value_scale * q
            if child.visits > best_visits or _is_better(score, child.edge, best_score, best_edge):
                best_edge, best, best_visits, best_score = child.edge, index, child.visits, score
        index = child.next_sibling
    if best == NONE:
        best_edge = find_childless_edge(root, priors, root_scores)
    return best_edge, best


@jit_helper
def _is_better(score: float, edge: int, best_score: float, best_edge: int) -> bool:
    """The first edge wins a tie."""
    return (score > best_score) | (score == best_score) & (edge < best_edge) | (best_edge == NONE)


@jit_helper
def _select_puct_edge(
    nodes: np.ndarray, priors: np.ndarray, node: Any, puct: PuctParameters
) -> Choice:
    """The edge that maximizes Q + U. An unvisited edge's Q is the first play urgency (FPU)."""
    if node.next_edge < NONE:
        normalize_priors(node, priors)
        node.next_edge = find_childless_edge(node, priors, priors)
    c_puct, fpu_reduction = puct
    visits, visited_prior, index = 0, 0.0, node.first_child
    if index == NONE:
        return node.next_edge, index
    simd.prefetch(priors, node.next_edge)
    while index != NONE:
        child = nodes[np.uint32(index)]
        visits += child.visits + child.virtual_visits
        visited_prior += child.prior * np.float32(child.visits > 0)
        index = child.next_sibling
    fpu_value = node.q - fpu_reduction * math.sqrt(visited_prior)
    exploration = c_puct * math.sqrt(max(1, visits))
    best_edge, best, index = node.next_edge, NONE, node.first_child
    best_score = fpu_value + exploration * priors[best_edge]
    while index != NONE:
        child = nodes[np.uint32(index)]
        q = get_sign(node, child) * child.q if child.visits else fpu_value
        # Virtual visits raise the PUCT denominator and, unlike virtual loss, leave Q unchanged.
        score = q + exploration * child.prior / (1 + child.visits + child.virtual_visits)
        is_proven_loss = (child.proof > 0) & (q <= -1)
        if _is_better(score, child.edge, best_score, best_edge) & ~is_proven_loss:
            best_edge, best, best_score = child.edge, index, score
        index = child.next_sibling
    return best_edge, best


@jit_helper
def _descend(
    nodes: np.ndarray,
    priors: np.ndarray,
    leaf: int,
    parent: int,
    edge: int,
    child: int,
    puct: PuctParameters,
) -> int:
    """Descend by PUCT from `edge`, and add node `leaf`. Returns 1, 0 if solved, -1 on collision."""
    while child != NONE:
        parent = child
        if not nodes[parent].visits:
            return -1
        if not _is_searchable(nodes[parent]):
            backpropagate(nodes, parent, 1, 0)
            return 0
        edge, child = _select_puct_edge(nodes, priors, nodes[parent], puct)
    if edge == NONE:
        return -1
    node, parent_node = nodes[leaf], nodes[parent]
    node.parent, node.edge, node.prior = parent, edge, priors[edge]
    node.first_child, node.next_sibling = NONE, parent_node.first_child
    node.visits, node.virtual_visits, node.proof, node.q = 0, 0, 0, 0.0
    parent_node.first_child, parent_node.next_edge, priors[edge] = leaf, STALE, -node.prior
    while node.parent != NONE:
        node.virtual_visits += 1
        node = nodes[node.parent]
    return 1
