"""Uniformly random play: moves, rollouts, sample positions and the throughput of the rules."""

import time
from collections.abc import Callable

import numpy as np
from numba import njit

from agogo_dist.games.game import NO_MOVE, OVER, Game, States, Status


def sample_moves(legal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[positions] int64: a uniformly random move from each row of the mask `legal`."""
    return _select_legal_moves(legal, rng.random(len(legal)))


def run_rollouts(
    game: Game,
    states: States,
    rng: np.random.Generator,
    get_status: Callable[[States], Status],
    move_log: np.ndarray | None = None,
) -> None:
    """Play `states` to the end in place, with random moves among those that `get_status` allows."""
    indices, active_states, ply = np.arange(len(states)), states.copy(), 0
    while len(indices):
        status = get_status(active_states)
        moves, is_over = sample_moves(status.legal, rng), status.player == OVER
        if is_over.any():
            states[indices[is_over]] = active_states[is_over]
            indices, moves = indices[~is_over], moves[~is_over]
            active_states = active_states[~is_over]
        if move_log is not None and len(indices):
            move_log[indices, ply] = moves
        game.apply_actions(active_states, moves)
        ply += 1


def play_random_games(game: Game, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, game.max_moves] int64: the moves, padded with NO_MOVE."""
    moves = np.full((count, game.max_moves), NO_MOVE)
    run_rollouts(game, game.create_initial_states(count), rng, game.get_status, moves)
    return moves


def sample_random_states(game: Game, count: int, rng: np.random.Generator) -> States:
    """`count` non-terminal states from all stages of random games."""
    collected: list[np.ndarray] = []

    def collect_states(states: States) -> Status:
        status = game.get_search_status(states)
        collected.extend(states[status.player != OVER])
        return status

    while len(collected) < 2 * count:
        states = game.create_initial_states(1 + 2 * count // game.max_moves)
        game.randomize_variants(states, rng)
        run_rollouts(game, states, rng, collect_states)
    return rng.choice(collected, count, replace=False)


def sample_random_inputs(game: Game, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, row_bytes] uint8: the packed inputs of random states."""
    states = sample_random_states(game, count, rng)
    return game.encode_inputs(states, game.get_search_status(states).legal)


def measure_moves_per_second(game: Game, rng: np.random.Generator, seconds: float = 0.5) -> float:
    """Times the rule calls of one MCTS simulation: a move, a status and the packed inputs."""
    states, moves, start_time = game.create_initial_states(256), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start_time) < seconds:
        status = game.get_search_status(states)
        is_active = status.player != OVER
        states, legal = states[is_active], status.legal[is_active]
        game.encode_inputs(states, legal)
        game.apply_actions(states, sample_moves(legal, rng))
        moves += len(states)
        states = np.concatenate([states, game.create_initial_states(256 - len(states))])
    return moves / elapsed


@njit(cache=True)
def _select_legal_moves(legal: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    moves = np.zeros(len(legal), np.int64)
    for row in range(len(legal)):
        count = 0
        for move in range(legal.shape[1]):
            count += legal[row, move]
        rank, legal_count, chosen = int(uniforms[row] * count), 0, 0
        for move in range(legal.shape[1]):
            legal_count += legal[row, move]
            chosen += legal_count <= rank
        moves[row] = chosen
    return moves
