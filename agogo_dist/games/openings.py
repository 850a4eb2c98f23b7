"""Random openings, which diversify self-play and matches."""

from collections.abc import Container, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from agogo_dist.games.game import NO_MOVE, OVER, Game, States
from agogo_dist.games.random_play import sample_moves
from agogo_dist.utils.disk_counter import DiskCounter

OPENING_BLOCK_SIZE = 512
MIN_REFILL_SIZE = 64


class Openings(NamedTuple):
    states: States
    moves: np.ndarray
    """[games, game.max_moves] int32: padded with NO_MOVE."""
    plies: np.ndarray

    def take(self, rows: np.ndarray | list[int] | slice) -> Openings:
        return Openings(*(part[rows] for part in self))

    def get_key(self, row: int) -> bytes:
        return self.moves[row, : self.plies[row]].tobytes()


def sample_openings(game: Game, plies: np.ndarray, rng: np.random.Generator) -> Openings:
    """Play `plies` [games] random moves, stopping before one that ends the game or allows a win."""
    count = len(plies)
    openings = Openings(
        game.create_initial_states(count),
        np.full((count, game.max_moves), NO_MOVE, np.int32),
        np.zeros(count, int),
    )
    indices = np.flatnonzero(plies > 0)
    legal = game.get_search_status(openings.states[indices]).legal
    while len(indices):
        states, moves = openings.states[indices], sample_moves(legal, rng)
        game.apply_actions(states, moves)
        status = game.get_search_status(states)
        is_undecided = (status.player != OVER) & (status.winning_move == NO_MOVE)
        indices = indices[is_undecided]
        openings.states[indices] = states[is_undecided]
        openings.moves[indices, openings.plies[indices]] = moves[is_undecided]
        openings.plies[indices] += 1
        needs_move = openings.plies[indices] < plies[indices]
        indices, legal = indices[needs_move], status.legal[is_undecided][needs_move]
    return openings


class OpeningPool:
    """Openings of up to `max_plies` moves, sampled in bulk since each ply has a fixed cost."""

    def __init__(self, game: Game, max_plies: int, rng: np.random.Generator) -> None:
        self._game, self._max_plies, self._rng = game, max_plies, rng
        self._unused = sample_openings(game, np.zeros(0, int), rng)

    def take_openings(self, count: int) -> Openings:
        if (missing_count := count - len(self._unused.plies)) > 0:
            plies = self._rng.integers(
                self._max_plies + 1, size=max(missing_count, MIN_REFILL_SIZE)
            )
            parts = zip(self._unused, sample_openings(self._game, plies, self._rng), strict=True)
            self._unused = Openings(*map(np.concatenate, parts))
        taken, self._unused = self._unused.take(slice(count)), self._unused.take(slice(count, None))
        return taken


def sample_distinct_openings(
    game: Game, count: int, plies: int, rng: np.random.Generator, used: Container[bytes] = ()
) -> Openings:
    """Up to `count` distinct openings of at most `plies` moves. A small game has fewer.

    Openings in `used` come last, so they are included only if there are too few others.
    """
    sampled = sample_openings(game, rng.integers(plies + 1, size=4 * count), rng)
    first_rows = {sampled.get_key(row): row for row in reversed(range(4 * count))}
    ranked = sorted((key in used, row) for key, row in first_rows.items())
    return sampled.take([row for _, row in ranked[:count]])


def sample_match_openings(
    game: Game, count: int, plies: int | None, rng: np.random.Generator, used: Container[bytes] = ()
) -> Openings:
    """If `plies` is None, use the fewest that suffice, since random moves can decide a game."""
    for max_plies in range(2, 13) if plies is None else [plies]:
        openings = sample_distinct_openings(game, count, max_plies, rng, used)
        if len(openings.plies) == count and openings.get_key(-1) not in used:
            break
    return openings


def generate_opening_blocks(
    game: Game, count: int, plies: int | None, rng: np.random.Generator
) -> Iterator[Openings]:
    """`count` match openings in all, in constant memory. They repeat if the game has too few."""
    with closing(DiskCounter()) as used:
        for start in range(0, count, OPENING_BLOCK_SIZE):
            size = min(OPENING_BLOCK_SIZE, count - start)
            openings = sample_match_openings(game, size, plies, rng, used)
            for row in range(len(openings.plies)):
                used.add(openings.get_key(row))
            yield openings.take(np.arange(size) % len(openings.plies))
