"""The board of Go and Komi, on which stones with no liberties are captured.

A state starts with a few fields, and has its points from BOARD on. They are padded with EDGE
points, with one column shared by both sides and one vector at the end. A `point` is an index into
the state.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agogo_dist.games import grid, simd
from agogo_dist.games.cell_flags import pop_lowest_bit
from agogo_dist.games.jit import jit, jit_helper, jit_inline, jit_without_refcounts
from agogo_dist.games.rules import Rules
from agogo_dist.games.simd import LANES

ROWS, COLUMNS, PLAYER, FIRST_GAME_FIELD = range(4)
BOARD = 13

# All stones of a chain have the same content: from the low bits, the colour, the point of one of
# them, the number of the chain's liberties, and their XOR, which identifies the last one.
EMPTY, BLACK, WHITE, EDGE = range(4)
COLOUR, CHAIN_SHIFT, COUNT_SHIFT, XOR_SHIFT = 3, 2, 12, 21
ONE_LIBERTY, COUNT = 1 << COUNT_SHIFT, (1 << XOR_SHIFT) - (1 << COUNT_SHIFT)
VACATED = EMPTY | 1 << CHAIN_SHIFT
"""The content of an empty point that has held a stone."""

# The flags of a cell. The first STONE_PLANES are inputs of the network.
STONE_PLANES = 9
OWN, OPPONENT, FREE, ATARI, TWO_LIBERTIES, THREE_LIBERTIES = (1 << bit for bit in range(6))
CAPTURE, SELF_ATARI, OPPONENT_SELF_ATARI = (1 << bit for bit in range(6, STONE_PLANES))
SUICIDAL = 1 << 16
RECAPTURE = 1 << 17  # a capture at a vacated point
SURROUNDED = 1 << 18  # by own stones that are not in atari


@jit_helper
def get_point(state: np.ndarray, row: int, column: int) -> int:
    return BOARD + (row + 1) * (state[COLUMNS] + 1) + column + 1


@jit_helper
def cell_to_point(state: np.ndarray, cell: int) -> int:
    return get_point(state, 0, 0) + cell + cell // state[COLUMNS]


@jit_helper
def point_to_cell(state: np.ndarray, point: int) -> int:
    row, column = divmod(point - get_point(state, 0, 0), state[COLUMNS] + 1)
    return row * state[COLUMNS] + column


@jit_helper
def get_board_end(state: np.ndarray) -> int:
    return get_point(state, state[ROWS] + 1, 0)


@jit_helper
def get_neighbours(state: np.ndarray, point: int) -> tuple[int, int, int, int]:
    stride = state[COLUMNS] + 1
    return point - stride, point - 1, point + 1, point + stride


@jit_inline
def get_liberty_count(content: int) -> int:
    return (content & COUNT) >> COUNT_SHIFT


@jit
def stone_at(state: np.ndarray, row: int, column: int) -> int:
    """0 for an empty point, 1 for player 0's stone and 2 for player 1's."""
    return state[get_point(state, row, column)] & COLOUR


@jit
def to_move(state: np.ndarray) -> int:
    return state[PLAYER]


@jit_helper
def probe_move(state: np.ndarray, point: int, colour: int) -> tuple[int, bool]:
    """For a stone at `point`: its liberties before captures, up to 2, and whether it captures."""
    count, first, captures = 0, 0, False
    for neighbour in get_neighbours(state, point):
        content, liberty = state[neighbour], 0
        if content & COLOUR == EMPTY:
            liberty = neighbour
        elif content & COLOUR != colour:
            captures |= get_liberty_count(content) == 1
        elif get_liberty_count(content) == 2:
            liberty = content >> XOR_SHIFT ^ point
        elif get_liberty_count(content) > 2:
            count = 2
        if liberty and liberty != first:
            count, first = count + 1, liberty
    return min(count, 2), captures


@jit_helper
def get_vector_starts(state: np.ndarray) -> range:
    """The first points of vectors that cover the board."""
    return range(get_point(state, 0, 0), get_point(state, state[ROWS], 0) - 1, LANES)


@jit_helper
def _replace_content(state: np.ndarray, old: int, new: int) -> None:
    for start in get_vector_starts(state):
        contents = simd.load(state, start)
        simd.store(state, start, simd.select(contents == old, new, contents))


@jit_helper
def _change_liberty(state: np.ndarray, point: int, colour: int, change: int) -> None:
    """Add (1) or remove (-1) the liberty `point` of the adjacent chains of `colour`."""
    a, b, c, d = get_neighbours(state, point)
    for neighbour, content in ((a, state[a]), (b, state[b]), (c, state[c]), (d, state[d])):
        if content & COLOUR == colour and state[neighbour] == content:
            _replace_content(state, content, content + change * ONE_LIBERTY ^ point << XOR_SHIFT)


@jit_without_refcounts
def add_stone(state: np.ndarray, point: int, colour: int) -> None:
    """Put a stone on the empty `point`, and capture nothing."""
    _change_liberty(state, point, BLACK + WHITE - colour, -1)
    chain = colour | point << CHAIN_SHIFT
    for neighbour in get_neighbours(state, point):
        if state[neighbour] & COLOUR == colour and state[neighbour] != chain:
            _replace_content(state, state[neighbour], chain)
    state[point] = chain
    stride, counts, xors = state[COLUMNS] + 1, simd.broadcast(0), simd.broadcast(0)
    for start in get_vector_starts(state):
        is_adjacent = (
            (simd.load(state, start - stride) == chain)
            | (simd.load(state, start - 1) == chain)
            | (simd.load(state, start + 1) == chain)
            | (simd.load(state, start + stride) == chain)
        )
        is_liberty = is_adjacent & (simd.load(state, start) & COLOUR == EMPTY)
        counts += simd.select(is_liberty, ONE_LIBERTY, 0)
        xors ^= simd.select(is_liberty, start + simd.get_lane_indices(), 0)
    liberties = simd.reduce_sum(counts) | simd.reduce_xor(xors) << XOR_SHIFT
    _replace_content(state, chain, chain | liberties)


@jit_helper
def _remove_chain(state: np.ndarray, content: int) -> int:
    """Remove the stones that have `content`, and return their count."""
    count = 0
    for start in get_vector_starts(state):
        lanes = simd.to_bits(simd.load(state, start) == content)
        while lanes:
            lane, lanes = pop_lowest_bit(lanes)
            state[start + lane] = VACATED
            _change_liberty(state, start + lane, BLACK + WHITE - (content & COLOUR), 1)
            count += 1
    return count


@jit_without_refcounts
def place_stone(state: np.ndarray, point: int, colour: int) -> int:
    """Place a stone, remove its captures (on suicide its own chain), and return their count."""
    add_stone(state, point, colour)
    removed_count = 0
    for index, other in enumerate((*get_neighbours(state, point), point)):
        captured_colour = BLACK + WHITE - colour if index < 4 else colour
        if state[other] & (COUNT | COLOUR) == captured_colour:
            removed_count += _remove_chain(state, state[other])
    return removed_count


@jit
def mark_self_ataris(
    states: np.ndarray, colours: np.ndarray, skip_single_stones: bool, flags: np.ndarray
) -> None:
    """Set `flags` [positions, cells] where a stone would not capture and have under 2 liberties."""
    for i in range(len(states)):
        state = states[i]
        for row in range(state[ROWS]):
            for column in range(state[COLUMNS]):
                point = get_point(state, row, column)
                if state[point] & COLOUR == EMPTY:
                    count, captures = probe_move(state, point, colours[i])
                    is_self_atari = count < 2 and not captures
                    is_included = not skip_single_stones
                    for neighbour in get_neighbours(state, point):
                        is_included |= state[neighbour] & COLOUR == colours[i]
                    flags[i, row * state[COLUMNS] + column] = is_self_atari and is_included


@jit_helper
def _has_two_liberties(codes: Any) -> Any:
    """`codes` is the OR of `point | ~point << 16` over the liberties, so two share a set bit."""
    return codes & codes >> 16 != 0


@jit_helper
def _get_move_flags(state: np.ndarray, start: int, own_colour: int) -> Any:
    """`probe_move` for both players, as the flags of the vector of empty points at `start`."""
    points, opponent_colour = start + simd.get_lane_indices(), BLACK + WHITE - own_colour
    own_codes = opponent_codes = atari_colours = simd.broadcast(0)
    for neighbour in get_neighbours(state, start):
        contents = simd.load(state, neighbour)
        colours, counts = contents & COLOUR, contents & COUNT
        is_empty, is_in_atari = colours == EMPTY, counts == ONE_LIBERTY
        liberties = simd.select(
            is_empty, points + (neighbour - start), contents >> XOR_SHIFT ^ points
        )
        codes = simd.select(counts > 2 * ONE_LIBERTY, -1, liberties | (liberties ^ 1023) << 16)
        codes = simd.select(is_in_atari, 0, codes)
        own_codes |= simd.select(is_empty | (colours == own_colour), codes, 0)
        opponent_codes |= simd.select(is_empty | (colours == opponent_colour), codes, 0)
        atari_colours |= simd.select(is_in_atari, colours, 0)
    capture_flags = simd.select(simd.load(state, start) == VACATED, CAPTURE | RECAPTURE, CAPTURE)
    flags = simd.select(_has_two_liberties(own_codes), 0, SELF_ATARI)
    flags |= simd.select(own_codes == 0, SUICIDAL, 0)
    flags = simd.select(atari_colours & opponent_colour == 0, flags, capture_flags)
    is_opponent_safe = _has_two_liberties(opponent_codes) | (atari_colours & own_colour != 0)
    flags |= simd.select(is_opponent_safe, 0, OPPONENT_SELF_ATARI)
    return flags | simd.select(opponent_codes | atari_colours == 0, FREE | SURROUNDED, FREE)


@jit_without_refcounts
def flag_stones(state: np.ndarray, flags: np.ndarray) -> None:
    """Set the flags of each cell in `flags` [FLAGS_LENGTH] int32, for the player to move."""
    own_colour, columns = BLACK + state[PLAYER], state[COLUMNS]
    for start in get_vector_starts(state):
        contents = simd.load(state, start)
        colours, counts = contents & COLOUR, get_liberty_count(contents)
        stone_flags = simd.select(colours == own_colour, OWN, OPPONENT)
        stone_flags |= simd.select(counts < 4, FREE << (counts & 3), 0)
        move_flags = _get_move_flags(state, start, own_colour)
        simd.store(flags, start, simd.select(colours == EMPTY, move_flags, stone_flags))
    for row in range(state[ROWS]):  # from points to cells
        for column in range(0, columns, LANES):
            row_flags = simd.load(flags, get_point(state, row, column))
            simd.store(flags, row * columns + column, row_flags)


class StoneGame(Rules):
    """Black is player 0, and a move is a cell."""

    state_dtype = np.int32
    rows: int
    columns: int

    def create_empty_board(self) -> np.ndarray:
        points = np.full((self.rows + 2, self.columns + 1), EDGE)
        points[1:-1, 1:] = EMPTY
        fields = [self.rows, self.columns] + [0] * (BOARD - 2)
        return np.array([*fields, *points.ravel(), *[EDGE] * (1 + LANES)], np.int32)

    def get_points(self, state: np.ndarray) -> np.ndarray:
        """[rows, columns] int32: a view of the state."""
        padded = state[BOARD : BOARD + (self.rows + 2) * (self.columns + 1)]
        return padded.reshape(self.rows + 2, -1)[1:-1, 1:]

    def stones(self, state: np.ndarray) -> np.ndarray:
        """[rows, columns] int32: EMPTY, BLACK or WHITE."""
        return self.get_points(state) & COLOUR

    def find_chains(self, state: np.ndarray) -> Iterator[tuple[list[int], list[int]]]:
        """The cells of each chain, and of its liberties."""
        colours = self.stones(state).ravel()
        remaining = set(np.flatnonzero(colours).tolist())
        while remaining:
            chain, border = [min(remaining)], set()
            for cell in chain:
                remaining.discard(cell)
                adjacent = grid.get_neighbours(cell, self.rows, self.columns)
                chain += [n for n in adjacent if colours[n] == colours[cell] and n not in chain]
                border.update(adjacent)
            yield sorted(chain), [cell for cell in border if colours[cell] == EMPTY]

    def move_name(self, move: int) -> str:
        return grid.cell_name(move, self.columns) if move < self.encoding.cells else "pass"
