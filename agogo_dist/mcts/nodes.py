"""The layout of a batch of MCTS trees, which share three arrays. Node `t` is the root of tree `t`.

`nodes` (NODE) has all statistics. A node's children form a linked list, and an edge that has no
child costs only its entries in `priors` (float32) and `moves` (int32). A node's `q` is for its
player.

MCTS-Solver (Winands et al., 2008): with a `proof` of 0, `q` is an estimate. Otherwise `q` is
exact, and the terminal state is `proof - 1` moves below the node. A draw or a loss is proven only
at a node that has an edge for each legal move: see `coverage`.
"""

from typing import Any

import numpy as np

from agogo_dist.games.jit import jit_helper, jit_without_refcounts

NODE = np.dtype(
    [(name, np.int32) for name in ("parent", "edge", "first_child", "next_sibling")]
    + [(name, np.int32) for name in ("first_edge", "edge_count", "next_edge", "visits")]
    + [("total", np.float64), ("weight", np.int32)]
    + [(name, np.float32) for name in ("q", "predicted_value", "prior")]
    + [("virtual_visits", np.int16), ("proof", np.int16)]
    + [("player", np.int8), ("coverage", np.int8)],
    align=True,
)
"""One cache line. `edge` and `prior` are of the move from `parent`, and an estimated `q` is
`total / weight`. `visits` includes the node's own evaluation, except at a root."""

EDGE = np.dtype(
    [(name, np.int32) for name in ("move", "child", "visits")]
    + [("prior", np.float32), ("q", np.float32), ("proof", np.int16)],
    align=True,
)
"""An edge with its child's statistics, as `gather_edges` returns it. `q` is for the mover."""

NONE = -1
# A node's `next_edge` is the edge with the highest prior among those that have no child, or NONE.
# It is computed when selection needs it, and until then it is one of these.
STALE = -2
UNNORMALIZED = -3  # the node's `priors` still hold logits
# A node's `coverage`. Comparing its edges with the legal moves costs a call of the rules, so that
# is deferred until all its edges are proven.
COMPLETE = 0  # each legal move has an edge
UNCHECKED = 1
EXHAUSTED = 2  # all edges are proven, none wins, and some legal move has no edge


@jit_helper
def get_sign(parent: Any, child: Any) -> np.float32:
    """The factor that converts the child's values to the parent's."""
    return np.float32(1 - 2 * (parent.player != child.player))


@jit_without_refcounts
def gather_edges(
    nodes: np.ndarray, priors: np.ndarray, moves: np.ndarray, index: int, edges: np.ndarray
) -> None:
    """Fill the start of `edges` (EDGE) with the edges of node `index`."""
    node = nodes[index]
    is_immediate_win = node.proof and node.first_child == NONE  # whose edge needs no child
    for offset in range(node.edge_count):
        edge, source = edges[offset], np.uint64(node.first_edge + offset)
        edge.move, edge.prior, edge.child, edge.visits = moves[source], abs(priors[source]), NONE, 0
        edge.q, edge.proof = is_immediate_win, is_immediate_win
    index = node.first_child
    while index != NONE:
        child = nodes[index]
        edge = edges[child.edge - node.first_edge]
        edge.child, edge.visits, edge.proof = index, child.visits, child.proof
        edge.q, index = get_sign(node, child) * child.q, child.next_sibling


@jit_without_refcounts
def compact_subtree(
    nodes: np.ndarray, priors: np.ndarray, moves: np.ndarray, root: int, new_indices: np.ndarray
) -> int:
    """Move the subtree of `root` to the front, and return its edge count.

    `new_indices` [nodes] starts as NONE, and receives the index of each node that is kept.
    Nodes follow their parents, and edges are in the order of their nodes, so one pass suffices.
    """
    node_count = edge_count = 0
    nodes[root].parent, nodes[root].visits = NONE, 0
    for old_index in range(root, len(nodes)):
        if old_index != root and new_indices[nodes[old_index].parent] == NONE:
            continue
        nodes[node_count], new_indices[old_index] = nodes[old_index], node_count
        node = nodes[node_count]
        shift, child = node.first_edge - edge_count, node.first_child
        while child != NONE:
            nodes[child].edge -= shift
            child = nodes[child].next_sibling
        for edge in range(edge_count, edge_count + node.edge_count):
            priors[edge], moves[edge] = priors[edge + shift], moves[edge + shift]
        node.first_edge, node.first_child, node.next_sibling = edge_count, NONE, NONE
        node.next_edge = min(node.next_edge, STALE)
        if old_index != root:
            node.parent = new_indices[node.parent]
            parent = nodes[node.parent]
            node.next_sibling, parent.first_child = parent.first_child, node_count
            parent.visits += node.visits * (node.parent == 0)
        node_count, edge_count = node_count + 1, edge_count + node.edge_count
    return edge_count
