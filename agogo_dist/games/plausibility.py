"""Heuristic checks for likely bugs in a user's game that violate no invariant of a state."""

from collections.abc import Iterator

import numpy as np

from agogo_dist.games.game import NO_MOVE, OVER, Game, States
from agogo_dist.games.random_play import run_rollouts, sample_moves
from agogo_dist.utils.errors import AgogoError

CONFIRMATION_GAMES = 256
"""A pattern in a small sample may be chance, so it must also hold in this many more games."""
COMPARED_GAMES, COMPARED_PLIES = 64, 16
AMBIGUOUS_FRACTION = 0.2
"""Of the distinct positions at one ply. A correct observation may omit a rare repetition rule."""


def check_observation_is_filled(game: Game, moves: np.ndarray) -> None:
    """`moves` is [games, plies], padded with NO_MOVE. The initial state alone may be all zero."""
    observations = (game.get_observations(states) for _, states in _replay_games(game, moves))
    if (moves[:, 1:] != NO_MOVE).any() and not any(map(np.any, observations)):
        raise AgogoError(
            f"{game}: the observation is all zero in every position; observe must fill the array"
            " that it is given, and its return value is ignored"
        )


def find_result_warnings(game: Game, results: np.ndarray, rng: np.random.Generator) -> list[str]:
    """`results` is [games]: player 0's results in random games."""
    if not results.min() < 0 < results.max():
        states = game.create_initial_states(CONFIRMATION_GAMES)
        run_rollouts(game, states, rng, game.get_status)
        results = np.append(results, game.get_status(states).result)
    return [
        f"the {ordinal} player never wins in {len(results)} random games: check that result returns"
        " the values for player 0 and player 1, not for the player to move"
        for ordinal, sign in (("first", 1), ("second", -1))
        if not (sign * results > 0).any()
    ]


def find_length_warnings(game: Game) -> list[str]:
    first_moves = np.flatnonzero(game.get_status(game.create_initial_states(1)).legal[0])
    states = game.create_initial_states(len(first_moves))
    game.apply_actions(states, first_moves)
    if (game.get_status(states).player != OVER).any():
        return []
    return [f"every game lasts one move: check that player returns 0 or 1, since {OVER} is OVER"]


def find_observation_warnings(game: Game, moves: np.ndarray, rng: np.random.Generator) -> list[str]:
    """States are compared at the same ply, so a move counter in the state has no effect."""
    moves = moves[:COMPARED_GAMES, :COMPARED_PLIES]
    for ply, (rows, states) in enumerate(_replay_games(game, moves)):
        states, distinct = np.unique(states, axis=0, return_index=True)
        keys = [observation.tobytes() for observation in game.get_observations(states)]
        originals = np.array([keys.index(key) for key in keys])
        repeats = np.flatnonzero(originals != np.arange(len(originals)))
        differs = _find_divergent_pairs(game, states[repeats], states[originals[repeats]], rng)
        ambiguous = repeats[differs]
        if len(ambiguous) >= AMBIGUOUS_FRACTION * len(states):
            pair = moves[rows[distinct[[originals[ambiguous[0]], ambiguous[0]]]], :ply]
            first, second = (" ".join(game.format_moves(each)) for each in pair.tolist())
            return [
                f"different positions have the same observation, such as those after '{first}' and"
                f" '{second}': check that observe shows all that the rules depend on"
            ]
    return []


def _replay_games(game: Game, moves: np.ndarray) -> Iterator[tuple[np.ndarray, States]]:
    """For each ply: the indices of the unfinished games, and their positions."""
    rows, states = np.arange(len(moves)), game.create_initial_states(len(moves))
    for ply_moves in moves.T:
        is_active = ply_moves[rows] != NO_MOVE
        rows, states = rows[is_active], states[is_active]
        if not len(rows):
            return
        yield rows, states
        game.apply_actions(states, ply_moves[rows])


def _find_divergent_pairs(
    game: Game, states: States, others: States, rng: np.random.Generator
) -> np.ndarray:
    """[pairs] bool: whether the same random moves diverge, relative to the player to move."""
    is_swapped = game.get_status(states).player != game.get_status(others).player
    rows, differs = np.arange(len(states)), np.zeros(len(states), bool)
    while len(rows):
        status, other_status = game.get_status(states), game.get_status(others)
        is_active = status.player != OVER
        differs[rows] = (status.legal != other_status.legal).any(1) | np.where(
            is_active,
            (status.player != other_status.player) != is_swapped[rows],
            status.result != np.where(is_swapped[rows], -1, 1) * other_status.result,
        )
        is_active &= ~differs[rows]
        rows, states, others = rows[is_active], states[is_active], others[is_active]
        moves = sample_moves(status.legal[is_active], rng)
        game.apply_actions(states, moves)
        game.apply_actions(others, moves)
    return differs
