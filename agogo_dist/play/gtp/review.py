"""Analyzes each move of an SGF game."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agogo_dist.play.agent import Agent
from agogo_dist.play.gtp.board import require_go
from agogo_dist.play.gtp.sgf import read_sgf


def review_game(
    agent: Agent, path: Path, simulations: int, seconds: float
) -> Iterator[dict[str, Any]]:
    """For each move: the analysis of the position before it, and the value that it lost.

    A file with no moves, such as a problem, gives the analysis of its one position.
    """
    game = require_go(agent.game, "SGF")
    board, sgf_moves = read_sgf(path, game, game.config.komi)
    last = board.states if board.is_over else board.get_states_for(board.player)
    states = np.concatenate([*(sgf_move.before for sgf_move in sgf_moves), last])
    players = [*(sgf_move.player for sgf_move in sgf_moves), board.player]
    analyses = agent.analyze_states(states, np.array(players), simulations, seconds)
    before = next(analyses)
    if not sgf_moves:
        yield {"move": 1, "player": "BW"[board.player], "played": None, **vars(before)}
    for number, (sgf_move, after) in enumerate(zip(sgf_moves, analyses, strict=True), 1):
        next_value = after.value if players[number] == sgf_move.player else -after.value
        yield {
            "move": number,
            "player": "BW"[sgf_move.player],
            "played": game.move_name(sgf_move.move),
            "loss": round(before.value - next_value, 6),
            **vars(before),
        }
        before = after
