"""Search trees in Graphviz's DOT language."""

import itertools
from collections.abc import Iterator

from agogo_dist.mcts.nodes import NONE
from agogo_dist.mcts.tree import TreeBatch

FILL_COLOURS = "#dbe7ff", "#ffe9cf"


def render_dot(trees: TreeBatch, root_index: int, depth: int) -> str:
    """A node is a move, in the colour of its player, with its visits, Q value and prior."""
    node_ids, root = itertools.count(1), trees.nodes[root_index]
    label = f"position\\nvisits {root['visits']}\\nvalue {root['q']:+.2f}"
    lines = ["digraph search {", "  rankdir=LR", '  node [shape=box style="rounded,filled"]']
    lines.append(f'  0 [label="{label}" fillcolor=white]')

    def add_children(node: int, parent: int) -> Iterator[tuple[int, int]]:
        edges = trees.get_visited_edges(node)
        moves = trees.game.get_move_names(trees.states[node], edges["move"].tolist())
        for edge, move in zip(edges, moves, strict=True):
            text = move.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            text += f"\\nvisits {edge['visits']}\\nvalue {edge['q']:+.2f}"
            text += " (proven)" * bool(edge["proof"]) + f"\\nprior {edge['prior']:.2f}"
            node_id, fill = next(node_ids), FILL_COLOURS[int(trees.nodes[node]["player"])]
            lines.append(f'  {node_id} [label="{text}" fillcolor="{fill}"]')
            lines.append(f"  {parent} -> {node_id}")
            if edge["child"] != NONE:
                yield int(edge["child"]), node_id

    level = [(root_index, 0)]
    while level and (depth := depth - 1) >= 0:
        level = [child for node in level for child in add_children(*node)]
    return "\n".join([*lines, "}\n"])
