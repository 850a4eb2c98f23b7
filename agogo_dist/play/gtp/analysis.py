"""The arguments and the output of Leela Zero's `lz-analyze` and `lz-genmove_analyze`."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from agogo_dist.mcts.tree import TreeBatch, Variation
from agogo_dist.play.gtp.arguments import PLAYERS, parse_colour, parse_count, parse_move
from agogo_dist.play.gtp.board import GoBoard
from agogo_dist.play.gtp.restrictions import Restriction
from agogo_dist.utils.errors import AgogoError


@dataclass
class AnalysisRequest:
    player: int
    interval: float = 1.0
    """Seconds between lines of output."""
    min_move_count: int = 0
    restrictions: list[Restriction] = field(default_factory=list)
    may_resign: bool = True


def parse_analysis_request(board: GoBoard, arguments: Sequence[str]) -> AnalysisRequest:
    """Tags may come in any order."""
    request, words = AnalysisRequest(board.player), (word.lower() for word in arguments)
    non_resigning_players = set()
    for word in words:
        if word in PLAYERS:
            request.player = PLAYERS[word]
        elif word == "minmoves":
            request.min_move_count = parse_count(next(words, ""))
        elif word in ("avoid", "allow"):
            player, vertices = parse_colour(next(words, "")), next(words, "").split(",")
            if not (depth := parse_count(next(words, ""))):
                raise AgogoError("syntax error")
            if word == "avoid" and "resign" in vertices:
                non_resigning_players.add(player)
            if moves := [move for vertex in vertices for move in _parse_moves(board, vertex)]:
                request.restrictions.append(Restriction(word == "allow", player, moves, depth))
        else:
            centiseconds = parse_count(next(words, "") if word == "interval" else word)
            request.interval = max(1, centiseconds) / 100
    request.may_resign = request.player not in non_resigning_players
    return request


def _parse_moves(board: GoBoard, text: str) -> list[int]:
    """A vertex, `pass`, `resign`, or a rectangle such as `a1:c3`."""
    if text == "resign":
        return []
    moves = [parse_move(board, vertex) for vertex in text.split(":", 1)]
    if len(moves) == 1:
        return moves
    if board.game.pass_move in moves:
        raise AgogoError("syntax error")
    size = board.game.rows
    rows, columns = (range(min(bounds), max(bounds) + 1) for bounds in np.divmod(moves, size))
    return [row * size + column for row in rows for column in columns]


class AnalysisWriter:
    def __init__(self, request: AnalysisRequest, send_line: Callable[[str], None]) -> None:
        self._request, self._send_line, self._next_time = request, send_line, 0.0

    def write_line(self, trees: TreeBatch, is_final: bool = False) -> None:
        """Send a line if the interval has passed, or if the search has ended."""
        now = time.monotonic()
        if (is_final or now >= self._next_time) and (line := " ".join(self._format_moves(trees))):
            self._next_time = now + 0.99 * self._request.interval
            self._send_line(line)

    def _format_moves(self, trees: TreeBatch) -> Iterator[str]:
        variations = trees.get_variations()
        if (missing_count := self._request.min_move_count - len(variations)) > 0:
            edges = trees.get_edges(0)
            edges = edges[~np.isin(edges["move"], [each.moves[0] for each in variations])]
            for edge in edges[np.argsort(-edges["prior"])[:missing_count]]:
                variations.append(Variation([int(edge["move"])], 0, -1.0, edge["prior"]))
        for order, (moves, visits, value, prior) in enumerate(variations):
            names = [*map(trees.game.move_name, moves)]
            yield (
                f"info move {names[0]} visits {visits}"
                f" winrate {round(5000 * (1 + value))} prior {round(10_000 * prior)}"
                f" lcb {round(5000 * max(0, 1 + value - 1 / math.sqrt(max(1, visits))))}"
                f" order {order} pv {' '.join(names)}"
            )
