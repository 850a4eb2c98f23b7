"""Reading and writing SGF, through sgfmill."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sgfmill import sgf

from agogo_dist.games.game import States
from agogo_dist.games.go import Go, get_handicap_cells, get_max_fixed_handicap
from agogo_dist.play.gtp.board import GoBoard
from agogo_dist.play.gtp.rule_sets import RULE_SETS
from agogo_dist.play.gtp.sgf_parser import Node, read_main_line
from agogo_dist.play.gtp.sgf_properties import Properties
from agogo_dist.utils.errors import AgogoError

MAX_MOVES = 10_000
COLOURS, COLOUR_NAMES = "BW", ("Black", "White")


class SgfMove(NamedTuple):
    before: States
    player: int
    move: int


def read_sgf(
    path: Path, game: Go, komi: float, max_moves: int = MAX_MOVES + 1
) -> tuple[GoBoard, list[SgfMove]]:
    """Follow the main line for up to `max_moves`. `komi` applies if the file gives none."""
    with _prefix_errors(str(path)):
        nodes, size, sgf_moves = read_main_line(path), game.rows, list[SgfMove]()
        board = _create_board(nodes, game, komi)
        for node in nodes:
            with _prefix_errors(f"at move {len(sgf_moves) + 1}"):
                properties = Properties(node, size)
                _apply_setup(board, properties, is_handicap=board.handicap > 1 and not sgf_moves)
                if not (colours := _get_move_colours(node)):
                    continue
                if len(colours) > 1:
                    raise AgogoError("one node holds two moves: a ';' may be missing")
                player, point = COLOURS.index(colours), properties.get_value(colours)
                if len(sgf_moves) >= max_moves:
                    board.states = board.get_states_for(player)
                    break
                if len(sgf_moves) == MAX_MOVES:
                    raise AgogoError(f"a game may have {MAX_MOVES:,} moves at most")
                move = game.pass_move if point is None else point[0] * size + point[1]
                sgf_moves.append(SgfMove(board.get_states_for(player), player, move))
                with _prefix_errors(f"{COLOUR_NAMES[player]} {game.move_name(move)}"):
                    board.play(player, move)
    return board, sgf_moves


def write_sgf(game: Go, moves: Iterable[int], names: Iterable[str], result: str) -> bytes:
    """A game from the start. `names` are Black's and White's."""
    record, states, size = sgf.Sgf_game(game.rows), game.create_initial_states(1), game.rows
    root = record.get_root()
    rules = "NZ" if game.config.suicide else "Chinese"
    if game.config.ko == "simple":
        rules += " with simple ko"
    fields = {"KM": game.config.komi, "RE": result, "RU": rules}
    for key, value in (fields | dict(zip(("PB", "PW"), names, strict=True))).items():
        root.set(key, value)
    if game.config.handicap:
        root.set("HA", game.config.handicap)
        root.set_setup_stones([*map(tuple, np.argwhere(game.stones(states[0])).tolist())], [])
    for move in moves:
        point = None if move == game.pass_move else divmod(move, size)
        record.extend_main_sequence().set_move("bw"[game.get_status(states).player[0]], point)
        game.apply_actions(states, np.array([move]))
    return record.serialise()


def _create_board(nodes: list[Node], game: Go, default_komi: float) -> GoBoard:
    information = Properties.merge(nodes, game.rows)
    information.check_game()
    komi, rules = information.get_komi(game), RULE_SETS.get(information.get_rule_set(), {})
    board = GoBoard(game.replace_settings(**rules), default_komi if komi is None else komi)
    board.handicap = count = information.get_value("HA") or 0
    if count > 1 and not _has_handicap_stones(nodes, count):
        # Servers disagree on which corner a handicap of 3 leaves empty.
        is_standard = count != 3 and count <= get_max_fixed_handicap(game.rows)
        if not is_standard or next(filter(None, map(_get_move_colours, nodes)), "W") != "W":
            raise AgogoError(f"HA[{count}] has no stones, and their points are ambiguous: add AB")
        board.place_handicap(get_handicap_cells(game.rows, count))
    return board


def _has_handicap_stones(nodes: list[Node], count: int) -> bool:
    """Whether the record places them, with AB or as Black's first `count` moves."""
    before_white = list(takewhile(lambda node: "W" not in node, nodes))
    first_moves = "".join(map(_get_move_colours, nodes))[:count]
    has_setup = any(any(node.get("AB", ())) for node in nodes[: len(before_white) + 1])
    return has_setup or set(first_moves) == {"B"}


def _get_move_colours(node: Node) -> str:
    """A letter for each move in the node."""
    return "".join(colour * len(node.get(colour, ())) for colour in COLOURS)


def _apply_setup(board: GoBoard, properties: Properties, is_handicap: bool) -> None:
    size, points = board.game.rows, [properties.get_value(key) or () for key in ("AB", "AW", "AE")]
    if any(points):
        board.set_up(*([row * size + column for row, column in each] for each in points))
        if is_handicap:
            board.states = board.get_states_for(1)
    if (player := properties.get_player()) is not None:
        board.states = board.get_states_for(player)


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except (AgogoError, ValueError, LookupError) as error:
        raise AgogoError(f"{prefix}: {error}") from None
