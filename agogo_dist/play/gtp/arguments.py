"""Parses the arguments of GTP commands. Errors have the protocol's standard messages."""

import math
from contextlib import suppress

from agogo_dist.games.game import NO_MOVE
from agogo_dist.play.gtp.board import GoBoard
from agogo_dist.utils.errors import AgogoError

PLAYERS = {"b": 0, "black": 0, "w": 1, "white": 1}


def parse_colour(colour: str) -> int:
    if colour.lower() not in PLAYERS:
        raise AgogoError("syntax error")
    return PLAYERS[colour.lower()]


def parse_move(board: GoBoard, vertex: str) -> int:
    move = int(board.game.parse_moves(board.states, [vertex])[0])
    if move == NO_MOVE:
        is_vertex = vertex[:1].isalpha() and vertex[1:].isdecimal()
        raise AgogoError("illegal move" if is_vertex else "syntax error")
    return move


def parse_number(text: str, minimum: float = -math.inf) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)) and number >= minimum:
            return number
    raise AgogoError("syntax error")


def parse_count(text: str) -> int:
    if not text.isdecimal() or len(text) > 10:
        raise AgogoError("syntax error")
    return int(text)
