"""Vectorized operations on a node's priors. Each array has LANES spare entries at its end.

A prior is negated once its edge has a child.
"""

import math
from typing import Any

import numpy as np

from agogo_dist.games import simd
from agogo_dist.games.jit import jit_helper, jit_without_refcounts
from agogo_dist.games.simd import LANES
from agogo_dist.mcts.nodes import NONE, STALE, UNNORMALIZED

MIN_PRIOR = 1e-30  # keeps log(prior) finite
MIN_LOGIT = -70.0  # relative to the highest. Its prior is below MIN_PRIOR.
_LN_2 = math.log(2)
_ROUNDING_BIAS = 1.5 * 2**23 + 127
"""Adding it to a float32 leaves the nearest integer in the low bits, as a biased exponent."""


@jit_helper
def _compute_exp(x: Any) -> Any:
    """For a vector from MIN_LOGIT to 0, with a relative error below 1e-6."""
    biased = x * (1 / _LN_2) + _ROUNDING_BIAS
    exponent = biased - _ROUNDING_BIAS
    r = x - exponent * (355 / 512) - exponent * (_LN_2 - 355 / 512)  # the first product is exact
    series = ((((r * (1 / 720) + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 1 / 2) * r * r + r + 1.0
    return series * simd.reinterpret(simd.reinterpret(biased) << 23)


@jit_helper
def _get_maximum(vector: Any, floor: Any) -> Any:
    """A NaN in `vector` gives `floor`."""
    return simd.select(vector > floor, vector, floor)


@jit_without_refcounts
def _apply_softmax(priors: np.ndarray, first: int, end: int) -> None:
    lanes, maxima, totals = simd.get_lane_indices(), simd.broadcast(-np.inf), simd.broadcast(0.0)
    for start in range(first, end, LANES):
        logits = simd.select(lanes < end - start, simd.load(priors, start), -np.inf)
        maxima = _get_maximum(logits, maxima)
    max_logit = simd.reduce_max(maxima)
    for start in range(first, end, LANES):
        is_edge, logits = lanes < end - start, simd.load(priors, start)
        weights = _compute_exp(_get_maximum(simd.select(is_edge, logits - max_logit, 0), MIN_LOGIT))
        totals += simd.select(is_edge, weights, 0)
        simd.store(priors, start, simd.select(is_edge, weights, logits))
    scale = 1 / simd.reduce_sum(totals)
    for start in range(first, end, LANES):
        is_edge, weights = lanes < end - start, simd.load(priors, start)
        normalized = _get_maximum(simd.select(is_edge, weights, 0) * scale, MIN_PRIOR)
        simd.store(priors, start, simd.select(is_edge, normalized, weights))


@jit_helper
def normalize_priors(node: Any, priors: np.ndarray) -> None:
    """Deferred until a node is searched, since many leaves never are."""
    if node.next_edge == UNNORMALIZED:
        _apply_softmax(priors, node.first_edge, node.first_edge + node.edge_count)
        node.next_edge = STALE


@jit_without_refcounts
def normalize_roots(roots: np.ndarray, priors: np.ndarray) -> None:
    for root in roots:
        normalize_priors(root, priors)


@jit_helper
def find_childless_edge(node: Any, priors: np.ndarray, scores: np.ndarray) -> int:
    """The node's first edge with the highest of `scores` among those with no child, or NONE."""
    end, lanes = node.first_edge + node.edge_count, simd.get_lane_indices()
    best_scores, best_edges = simd.broadcast(-np.inf), simd.broadcast(NONE)
    for start in range(node.first_edge, end, LANES):
        is_childless = (lanes < end - start) & (simd.load(priors, start) > 0)
        candidates = simd.select(is_childless, simd.load(scores, start), -np.inf)
        best_edges = simd.select(candidates > best_scores, start + lanes, best_edges)
        best_scores = _get_maximum(candidates, best_scores)
    is_best = best_scores == simd.reduce_max(best_scores)
    return -simd.reduce_max(simd.select(is_best, 0 - best_edges, -end - 1))
