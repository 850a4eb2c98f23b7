"""Go positions from text diagrams, and GNU Go as an oracle."""

import os
import shutil

import pytest

from agogo_dist.games.go import Go
from agogo_dist.play.gtp.board import GoBoard

GNUGO = shutil.which("gnugo", path=f"{os.environ['PATH']}:/usr/games")
GNUGO_COMMAND = f"{GNUGO} --mode gtp --chinese-rules --seed 1"
requires_gnugo = pytest.mark.skipif(not GNUGO and not os.getenv("CI"), reason="GNU Go is missing")


def parse_board(diagram, komi=0.5, **settings):
    rows = [line.split() for line in diagram.strip().splitlines()][::-1]
    marks = [mark for row in rows for mark in row]
    board = GoBoard(Go(size=len(rows), **settings), komi)
    board.set_up(*([cell for cell, mark in enumerate(marks) if mark == c] for c in "XO"))
    return board


def parse_move(board, name):
    return int(board.game.parse_moves(board.states, [name])[0])


def play_moves(board, moves):
    """`moves` has a colour before each move name, as in "XB2 Opass"."""
    for move in moves.split():
        board.play("XO".index(move[0]), parse_move(board, move[1:]))
    return board


def is_legal(board, move):
    status = board.game.get_status(board.get_states_for("XO".index(move[0])))
    return status.legal[0, parse_move(board, move[1:])]
