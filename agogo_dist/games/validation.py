"""Validates a game's rules on random games. Each error includes the moves that reproduce it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agogo_dist.games import plausibility
from agogo_dist.games.encoding import Symmetry
from agogo_dist.games.game import NO_MOVE, OVER, Game, States, Status
from agogo_dist.games.random_play import sample_moves
from agogo_dist.games.rules import Rules
from agogo_dist.games.user_rules import UserRules, check_move_names
from agogo_dist.utils.errors import AgogoError


class Violation(NamedTuple):
    message: str
    moves: np.ndarray


class ValidationReport(NamedTuple):
    lengths: np.ndarray
    results: np.ndarray
    branching_factor: float
    warnings: list[str]


def validate_game(game: Game, games: int, rng: np.random.Generator) -> ValidationReport:
    """Play `games` random games, and raise AgogoError at the first violation."""
    states, moves = game.create_initial_states(games), np.full((games, game.max_moves + 1), NO_MOVE)
    if isinstance(game, Rules) and not np.array_equal(game.first_state(), states[0, :-1]):
        raise AgogoError(f"{game}: first_state must return the same list each time")
    indices, results, legal_count = np.arange(games), np.zeros(games), 0
    is_ever_legal = np.zeros(game.encoding.moves, bool)
    for ply in range(game.max_moves + 1):
        seed = int(rng.integers(2**32))
        try:
            status, chosen_moves, states = _check_step(game, states, seed)
        except AgogoError as error:
            raise _locate_violation(game, states, moves[indices, :ply], error) from None
        is_active, results[indices] = status.player != OVER, status.result
        legal_count += int(status.legal.sum())
        is_ever_legal |= status.legal.any(0)
        indices = indices[is_active]
        moves[indices, ply] = chosen_moves
        if not len(indices):
            break
    lengths = (moves != NO_MOVE).sum(1)
    if not lengths.any():
        raise AgogoError(f"{game} is over before its first move")
    if len(indices):
        raise _create_error(game, "the game exceeds max_moves", moves[indices[0]])
    if isinstance(game, Rules):
        check_move_names(game, np.flatnonzero(is_ever_legal).tolist())
    truncated = _find_truncated_games(game, moves[lengths == game.max_moves])
    if len(truncated) == games:
        message = f"the game seems endless: all {games} random games reached max_moves unfinished"
        message += " (if intended, count the moves in the state and return OVER from player)"
        raise _create_error(game, message, moves[0])
    for number, symmetry in enumerate(game.symmetries(), 1):
        if violation := find_symmetry_violation(game, symmetry, moves):
            message = f"symmetry {number} is wrong: {violation.message}"
            raise _create_error(game, message, violation.moves)
    warnings = []
    if len(truncated):
        warnings.append(
            f"{len(truncated)} games seem endless, and were stopped at max_moves\n"
            f"one of them: {' '.join(game.format_moves(truncated[0].tolist()))}"
        )
    if isinstance(game, UserRules):
        plausibility.check_observation_is_filled(game, moves)
        warnings += plausibility.find_length_warnings(game)
        warnings += plausibility.find_result_warnings(game, results, rng)
        warnings += plausibility.find_observation_warnings(game, moves, rng)
    return ValidationReport(lengths, results, legal_count / lengths.sum(), warnings)


def find_symmetry_violation(game: Game, symmetry: Symmetry, games: np.ndarray) -> Violation | None:
    """Replay `games` [count, plies] and their images under `symmetry`, and compare them."""
    encoding, (cells, moves) = game.encoding, map(np.asarray, symmetry)
    sizes = encoding.cells if len(encoding.shape) == 3 else encoding.size, encoding.moves
    for name, permutation, size in zip(("cells", "moves"), (cells, moves), sizes, strict=True):
        is_integer = permutation.dtype.kind in "iu"
        if not is_integer or not np.array_equal(np.sort(permutation), np.arange(size)):
            return Violation(f"its {name} must permute 0 to {size - 1}", games[0, :0])
    states, images = (game.create_initial_states(len(games)) for _ in range(2))
    move_images = np.argsort(moves)
    for ply in range(games.shape[1] + 1):
        status, image = game.get_status(states), game.get_status(images)
        planes = game.get_observations(states).reshape(len(games), -1, len(cells))
        image_planes = game.get_observations(images).reshape(planes.shape)
        is_active = status.player != OVER
        mismatches = {
            "player": status.player != image.player,
            "result": status.result != image.result,
            "legal moves": (status.legal[:, moves] != image.legal).any(1),
            "observation": is_active & ~np.isclose(planes[..., cells], image_planes).all((1, 2)),
        }
        for name, mask in mismatches.items():
            if mask.any():
                return Violation(f"it changes the {name}", games[mask.argmax(), :ply])
        if not is_active.any():
            break
        states, images, games = states[is_active], images[is_active], games[is_active]
        game.apply_actions(states, games[:, ply])
        game.apply_actions(images, move_images[games[:, ply]])
    return None


def _check_step(game: Game, states: States, seed: int) -> tuple[Status, np.ndarray, States]:
    """Returns the status, a random move in each non-terminal state, and the resulting states."""
    status = _check_states(game, states)
    is_active = status.player != OVER
    moves = sample_moves(status.legal[is_active], np.random.default_rng(seed))
    next_states, repeated_states = states[is_active], states[is_active]
    game.apply_actions(next_states, moves)
    game.apply_actions(repeated_states, moves)
    if next_states.dtype != object and (next_states != repeated_states).any():
        raise AgogoError("play returned different states for one move: it must be deterministic")
    return status, moves, next_states


def _check_states(game: Game, states: States) -> Status:
    encoding, status_rules = game.encoding, "player, legal_moves, result or winning_move"
    status = _call_read_only(game, status_rules, game.get_status, states)
    search_status = _call_read_only(game, "sensible_moves", game.get_search_status, states)
    _call_read_only(game, "draw or stones", lambda each: game.draw(each[0]), states[:1])
    _raise_if_any(search_status.legal & ~status.legal, "sensible_moves includes an illegal move")

    active_states, final_states = states[status.player != OVER], states[status.player == OVER]
    planes = _call_read_only(game, "observe", game.get_observations, active_states)
    planes = planes.reshape(len(active_states), encoding.shape[0], encoding.cells)
    binary = planes[:, : encoding.binary]
    constant = planes[:, encoding.shape[0] - encoding.constant :]
    _raise_if_any(~np.isfinite(planes), "the observation has a NaN or an infinity")
    _raise_if_any(~np.isin(binary, (0, 1)), "a binary plane has a value other than 0 and 1")
    _raise_if_any(constant != constant[:, :, :1], "a constant plane differs between cells")

    result_sums = game.get_results(final_states).sum(1)
    _raise_if_any(~np.isclose(result_sums, 0, atol=1e-6), "the two results do not sum to zero")
    targets = _call_read_only(game, "score or ownership", game.get_auxiliary_targets, final_states)
    _raise_if_any(~np.isfinite(targets), "the score is a NaN or an infinity")
    owners = targets[:, : encoding.ownership * encoding.cells]
    _raise_if_any(np.abs(owners) > 1, "ownership is not between -1 and 1")

    has_win = status.winning_move != NO_MOVE
    won_states, expected = states[has_win], 1 - 2 * status.player[has_win]
    game.apply_actions(won_states, status.winning_move[has_win])
    _raise_if_any(game.get_status(won_states).result != expected, "winning_move does not win")
    return status


def _raise_if_any(mask: np.ndarray, message: str) -> None:
    if mask.any():
        raise AgogoError(message)


def _call_read_only[T](
    game: Game, rule_names: str, method: Callable[[States], T], states: States
) -> T:
    """Raise if `method` mutates `states`. Each call is checked, since a second may undo it."""
    copies = states.copy()
    output = method(copies)
    if (is_changed := (copies != states).any(1)).any():
        if isinstance(game, UserRules):
            rule_names = game.find_mutating_rule(states[is_changed.argmax()]) or rule_names
        raise AgogoError(f"{rule_names} changed the state; only play may")
    return output


def _locate_violation(game: Game, states: States, games: np.ndarray, cause: Exception) -> Exception:
    """Check `states`, reached by `games` [count, plies], one at a time to find the failing one."""
    for moves, state in zip(games, states, strict=True):
        failing_moves = moves
        try:
            for move in np.flatnonzero(_check_states(game, state[None]).legal[0]):
                failing_moves = np.append(moves, move)
                game.apply_actions(state[None].copy(), np.array([move]))
        except AgogoError as error:
            return _create_error(game, str(error), failing_moves)
    return _create_error(game, str(cause), games[0])


def _find_truncated_games(game: Game, games: np.ndarray) -> np.ndarray:
    """Of `games`, which all have `max_moves` moves, those that only that limit ended."""
    if not isinstance(game, Rules) or not len(games):
        return games[:0]
    states, games = game.create_initial_states(len(games)), games[:, : game.max_moves]
    for moves in games.T:
        game.apply_actions(states, moves)
    states[:, -1] = 0  # the move counter
    return games[Rules.get_status(game, states).legal.any(1)]


def _create_error(game: Game, message: str, moves: np.ndarray) -> AgogoError:
    names = game.format_moves(moves[moves != NO_MOVE].tolist())
    return AgogoError(f"{game}: {message}\nMoves that reproduce it: {' '.join(names) or '-'}")
