"""Computes the move, the improved policy and the value from the statistics at the roots."""

import math
from typing import Any, NamedTuple

import numpy as np

from agogo_dist.games.game import NO_MOVE
from agogo_dist.games.jit import jit_helper, jit_without_refcounts
from agogo_dist.mcts.nodes import EDGE, EXHAUSTED, gather_edges
from agogo_dist.mcts.selection import C_VISIT
from agogo_dist.mcts.tree import TreeBatch


class SearchResult(NamedTuple):
    move: np.ndarray
    """[trees] int64: the move to play, or NO_MOVE in a terminal state."""
    policy: np.ndarray
    """[trees, moves] float32: the improved policy, which is the network's training target."""
    value: np.ndarray
    """[trees] float32: for the player to move, or for player 0 in a terminal state."""
    visits: np.ndarray
    """[trees, moves] int32"""
    proven: np.ndarray
    """[trees] bool: whether the value is exact under the full rules, pruned moves included."""


def compute_gumbel_result(trees: TreeBatch, scores: np.ndarray, value_scale: float) -> SearchResult:
    """The policy is softmax(logits + sigma(completed Q)). `scores` is log(prior) + Gumbel noise."""
    return _compute_result(_fill_gumbel_result, trees, scores, float(value_scale))


def compute_puct_result(
    trees: TreeBatch, noise: np.ndarray, temperatures: np.ndarray
) -> SearchResult:
    """Sample from visits ** (1 / `temperatures` [trees]), by Gumbel-max with `noise`."""
    return _compute_result(_fill_puct_result, trees, noise, temperatures.astype(np.float64))


def _compute_result(kernel: Any, trees: TreeBatch, *arguments: Any) -> SearchResult:
    count, moves = trees.tree_count, trees.game.encoding.moves
    result = SearchResult(
        move=np.full(count, NO_MOVE),
        policy=np.zeros((count, moves), np.float32),
        value=np.zeros(count, np.float32),
        visits=np.zeros((count, moves), np.int32),
        proven=trees.nodes["proof"][:count] > 0,
    )
    scratch = np.empty(moves, EDGE), np.empty(moves)
    kernel(trees.nodes, trees.priors, trees.moves, *arguments, *scratch, *result[:-1])
    return result


@jit_without_refcounts
def _fill_gumbel_result(
    nodes: np.ndarray,
    priors: np.ndarray,
    moves: np.ndarray,
    scores: np.ndarray,
    value_scale: float,
    scratch: np.ndarray,
    weights: np.ndarray,
    best_moves: np.ndarray,
    policy: np.ndarray,
    values: np.ndarray,
    visits: np.ndarray,
) -> None:
    for tree in range(len(values)):
        root, edges = nodes[tree], scratch[: nodes[tree].edge_count]
        gather_edges(nodes, priors, moves, tree, edges)
        _mark_playable(root, edges, weights)
        mixed_value, max_visits = _compute_mixed_value(root, edges), 0
        for edge in edges:
            max_visits = max(max_visits, edge.visits)
        scale = (C_VISIT + max_visits) * value_scale
        max_q, best_visits, best_score = -np.inf, -1, -np.inf
        for index, edge in enumerate(edges):
            if weights[index]:
                q = edge.q if edge.visits else mixed_value
                max_q, score = max(max_q, q), scores[root.first_edge + index] + scale * q
                if edge.visits > best_visits or (edge.visits == best_visits and score > best_score):
                    best_visits, best_score, best_moves[tree] = edge.visits, score, edge.move
        unvisited_factor = math.exp(scale * (mixed_value - max_q))
        for index, edge in enumerate(edges):
            if weights[index]:
                factor = math.exp(scale * (edge.q - max_q)) if edge.visits else unvisited_factor
                weights[index] = edge.prior * factor
        values[tree] = _fill_rows(root, edges, weights, mixed_value, policy[tree], visits[tree])


@jit_without_refcounts
def _fill_puct_result(
    nodes: np.ndarray,
    priors: np.ndarray,
    moves: np.ndarray,
    noise: np.ndarray,
    temperatures: np.ndarray,
    scratch: np.ndarray,
    weights: np.ndarray,
    best_moves: np.ndarray,
    policy: np.ndarray,
    values: np.ndarray,
    visits: np.ndarray,
) -> None:
    for tree in range(len(values)):
        root, edges = nodes[tree], scratch[: nodes[tree].edge_count]
        gather_edges(nodes, priors, moves, tree, edges)
        _mark_playable(root, edges, weights)
        has_visits, best_score, best_q = False, -np.inf, -np.inf
        for index, edge in enumerate(edges):
            has_visits |= weights[index] * edge.visits > 0
        for index, edge in enumerate(edges):
            weights[index] *= edge.visits if has_visits else edge.prior
            if weights[index]:
                score = math.log(weights[index])
                score += temperatures[tree] * noise[root.first_edge + index]
                if score > best_score or (score == best_score and edge.q > best_q):
                    best_score, best_q, best_moves[tree] = score, edge.q, edge.move
        mixed_value = _compute_mixed_value(root, edges)
        values[tree] = _fill_rows(root, edges, weights, mixed_value, policy[tree], visits[tree])


@jit_helper
def _mark_playable(root: Any, edges: np.ndarray, weights: np.ndarray) -> None:
    """1 for moves not proven lost, else 0. At a proven or exhausted root, only optimal moves."""
    best_proof = root.proof - 1
    for edge in edges[: len(edges) * (root.coverage == EXHAUSTED)]:
        best_proof = max(best_proof, edge.proof)
    for index, edge in enumerate(edges):
        if best_proof < 0:
            weights[index] = not (edge.proof and edge.q <= -1)
        else:  # the shortest win, the longest loss, or any draw
            has_best_length = abs(edge.q) < 1 or edge.proof == best_proof
            weights[index] = edge.proof > 0 and edge.q == root.q and has_best_length


@jit_helper
def _compute_mixed_value(root: Any, edges: np.ndarray) -> float:
    """The completed Q of unvisited moves: a mix of the predicted value and the others' Q."""
    total_q = total_prior = 0.0
    for edge in edges:
        if edge.visits:
            total_q += np.float64(edge.prior) * edge.q
            total_prior += edge.prior
    mean_q = total_q / total_prior if total_prior else 0.0
    return (root.predicted_value + root.visits * mean_q) / (1 + root.visits)


@jit_helper
def _fill_rows(
    root: Any,
    edges: np.ndarray,
    weights: np.ndarray,
    mixed_value: float,
    policy: np.ndarray,
    visits: np.ndarray,
) -> float:
    """Fill `policy` [moves] in proportion to `weights`, and `visits`. Returns the root's value."""
    total_weight = total_q = 0.0
    for index, edge in enumerate(edges):
        total_weight += weights[index]
        total_q += weights[index] * (edge.q if edge.visits else mixed_value)
    for index, edge in enumerate(edges):
        policy[edge.move], visits[edge.move] = weights[index] / total_weight, edge.visits
    return root.q if root.proof or not len(edges) else total_q / total_weight
