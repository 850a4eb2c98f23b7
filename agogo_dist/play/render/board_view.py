"""The display data of a position, for the web page and for GIFs."""

from dataclasses import dataclass

import numpy as np

from agogo_dist.games.game import OVER, Game, States
from agogo_dist.games.go import Go
from agogo_dist.games.stones import StoneGame
from agogo_dist.play.gtp.rule_sets import PERMISSIVE_RULES


@dataclass(frozen=True)
class BoardView:
    text: str
    stones: list[list[int]] | None
    """For a grid game, rows from the bottom: 0 for empty, or 1 + the player."""
    style: str
    """`points` for stones on intersections, `cells` for stones in squares, or `columns`."""
    player: int
    result: float | None
    """For the first player, once the game is over."""
    moves: dict[str, int | None]
    """The name of each legal move, and the index of the cell that it fills."""
    margin: float | None
    """The winner's lead in points, once a game that has a score is won."""


def create_board_view(game: Game, states: States) -> BoardView:
    """`states` holds one position."""
    status, stones = game.get_status(states), game.stones(states[0])
    moves = np.flatnonzero(status.legal[0]).tolist()
    cells: list[int | None] = [None] * len(moves)
    if stones is not None and game.encoding.moves_are_cells:
        cells = [move if move < stones.size else None for move in moves]
    elif stones is not None and moves:
        successors = np.repeat(states, len(moves), 0)
        game.apply_actions(successors, np.array(moves))
        filled = [np.flatnonzero((stones == 0) & (game.stones(each) != 0)) for each in successors]
        cells = [int(each[0]) if len(each) == 1 else None for each in filled]
    has_gravity = stones is not None and game.encoding.moves == stones.shape[1] != stones.size
    result, margin = float(status.result[0]) if status.player[0] == OVER else None, None
    if result and game.encoding.clear_lead:
        margin = round(float(game.get_scores(states)[0] * np.sign(result)), 6)
    return BoardView(
        text=game.draw(states[0]),
        stones=None if stones is None else stones.tolist(),
        style="points" if isinstance(game, StoneGame) else "columns" if has_gravity else "cells",
        player=int(status.player[0]),
        result=result,
        moves=dict(zip(game.get_move_names(states[0], moves), cells, strict=True)),
        margin=margin,
    )


def create_board_views(game: Game, moves: list[str]) -> list[BoardView]:
    """Before the first move, and after each."""
    # In a match, an external engine may have played by another rule set.
    validator = game.replace_settings(**PERMISSIVE_RULES) if isinstance(game, Go) else game
    validator.replay_moves([moves])
    states = game.create_initial_states(1)
    views = [create_board_view(game, states)]
    for name in moves:
        game.apply_actions(states, game.parse_moves(states, [name]))
        views.append(create_board_view(game, states))
    return views


def apply_komi(game: Game, komi: float | None) -> Game:
    """Self-play varies Go's komi, so a stored game has its own."""
    return game.replace_settings(komi=komi) if isinstance(game, Go) and komi is not None else game
