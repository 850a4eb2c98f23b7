"""Plays batches of games between two players."""

from typing import NamedTuple

import numpy as np

from agogo_dist.games.game import OVER, Game, States
from agogo_dist.games.openings import Openings
from agogo_dist.play.interfaces import RESIGN, Player

OUTCOMES = {"wins": 1, "draws": 0.5, "losses": 0}


class PlayedGames(NamedTuple):
    """`results` float [games], for player 0; `moves` int [games, max_moves]; `resigned` bool."""

    results: np.ndarray
    moves: np.ndarray
    resigned: np.ndarray
    states: States


class GamePairs(NamedTuple):
    """In game `[opening, seat]`, the first-named player is player `seat`."""

    scores: np.ndarray
    """float [openings, 2]: the first-named player's scores."""
    moves: np.ndarray
    """int [openings, 2, max_moves]"""


def play_games(
    game: Game, first: Player, second: Player, openings: Openings, seats: np.ndarray
) -> PlayedGames:
    """`seats`, int [games], is the player index of `first` in each game."""
    states, moves, plies = (part.copy() for part in openings)
    resigned = np.zeros(len(states), bool)
    while (((status := game.get_status(states)).player != OVER) & ~resigned).any():
        for player, seat in ((first, seats), (second, 1 - seats)):
            rows = np.flatnonzero((status.player == seat) & ~resigned)
            if len(rows):
                chosen = player(states[rows], moves[rows])
                resigned[rows] = chosen == RESIGN
                rows, chosen = rows[chosen != RESIGN], chosen[chosen != RESIGN]
                positions, moves[rows, plies[rows]] = states[rows], chosen
                game.apply_actions(positions, chosen)
                states[rows] = positions
                plies[rows] += 1
    results = np.where(resigned, 2 * status.player - 1, status.result)
    return PlayedGames(results, moves, resigned, states)


def play_pairs(game: Game, first: Player, second: Player, openings: Openings) -> GamePairs:
    seats = np.arange(2 * len(openings.plies)) % 2
    played = play_games(game, first, second, openings.take(np.arange(len(seats)) // 2), seats)
    scores = compute_scores(played.results, seats)
    return GamePairs(scores.reshape(-1, 2), played.moves.reshape(-1, 2, game.max_moves))


def count_outcomes(scores: np.ndarray) -> dict[str, int]:
    return {name: int((scores == score).sum()) for name, score in OUTCOMES.items()}


def compute_scores(results: np.ndarray, seats: np.ndarray) -> np.ndarray:
    """float [games], for the players in `seats`: 1 for a win, 0.5 for a draw, 0 for a loss."""
    return (1 + np.sign(results) * (1 - 2 * seats)) / 2
