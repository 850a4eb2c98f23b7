"""The rules of Go for one position: area scoring, and two passes end the game."""

import numpy as np
from numba.core.unsafe.bytes import memcpy_region

from agogo_dist.games import simd, stones
from agogo_dist.games.cell_flags import (
    FLAGS_LENGTH,
    allocate_flags,
    fill_planes,
    pack_word,
    pop_lowest_bit,
)
from agogo_dist.games.game import NO_MOVE, OVER
from agogo_dist.games.jit import jit, jit_helper, jit_inline, jit_without_refcounts
from agogo_dist.games.simd import LANES, WORD_BITS
from agogo_dist.games.stones import BLACK, BOARD, COLOUR, EDGE, EMPTY, PLAYER, ROWS, WHITE

# KOMI is in hundredths of a point. LAST_POINTS is two fields: the last move and the one before.
KOMI, SUPERKO, SUICIDE, PASSES, FREE_STONES = stones.FIRST_GAME_FIELD + np.arange(5)
HISTORY_COUNT, LAST_POINTS = FREE_STONES + 1, FREE_STONES + 2
DEFICIT = LAST_POINTS + 2  # no past position has more stones than this one, plus DEFICIT
FLAGGED_COLOUR = DEFICIT + 1  # the colour to move for which the cells' flags hold, or EMPTY
# The board is followed by the cells' flags, which `play` computes once for all the other rules,
# and then by a ring buffer of the Zobrist hashes of past positions, as int64.

PLANES, BINARY_PLANES = stones.STONE_PLANES + 5, stones.STONE_PLANES + 3
KOMI_UNIT = 16.0  # a power of two keeps half points exact in bf16
MIN_PASS_FRACTION = 0.4
"""MCTS considers a first pass only once this fraction of the board is occupied."""
ILLEGAL, LAST_MOVE = 1 << stones.STONE_PLANES, 2 << stones.STONE_PLANES
MAY_REPEAT, EYE = stones.RECAPTURE, stones.SURROUNDED

# The low bits of a stone's key are its point, so the XOR of two keys shows a single added stone.
_POINT_COUNT = 512
_ZOBRIST = np.random.default_rng(0).integers(2**54, size=(4, _POINT_COUNT)) * _POINT_COUNT
_ZOBRIST += np.arange(_POINT_COUNT)
_ZOBRIST[[EMPTY, EDGE]] = 0


@jit_helper
def _get_flags_start(state: np.ndarray) -> int:
    return stones.get_board_end(state) + LANES


@jit_helper
def get_history_start(state: np.ndarray) -> int:
    return _get_flags_start(state) + state[ROWS] ** 2 + LANES & -2


@jit_inline
def _get_history(state: np.ndarray) -> np.ndarray:
    return state[get_history_start(state) :].view(np.int64)


@jit_helper
def _get_past_key(state: np.ndarray, age: int) -> int:
    history = _get_history(state)
    return history[(state[HISTORY_COUNT] - 1 - age) % len(history)]


@jit_helper
def _record_key(state: np.ndarray, key: int) -> None:
    history = _get_history(state)
    history[state[HISTORY_COUNT] % len(history)] = key
    state[HISTORY_COUNT] += 1


@jit_helper
def _compute_key(state: np.ndarray) -> int:
    key = 0
    for point in range(BOARD, stones.get_board_end(state)):
        key ^= _ZOBRIST[state[np.uint64(point)] & COLOUR, np.uint64(point)]
    return key


@jit
def record_position(state: np.ndarray) -> None:
    """Add an edited position to the history."""
    _record_key(state, _compute_key(state))
    state[DEFICIT], state[FLAGGED_COLOUR] = state[ROWS] ** 2, EMPTY


@jit_helper
def _repeats_position(state: np.ndarray, point: int, is_suicide: bool) -> bool:
    """Whether the move repeats any position, or under simple ko the one before the last."""
    colour, current_key = BLACK + state[PLAYER], _get_past_key(state, 0)
    key = current_key if is_suicide else current_key ^ _ZOBRIST[colour, point]
    captured_colour = colour if is_suicide else BLACK + WHITE - colour
    captured = captured_colour | stones.ONE_LIBERTY | point << stones.XOR_SHIFT
    for start in stones.get_vector_starts(state):
        lanes = simd.to_bits(simd.load(state, start) & (COLOUR | -stones.ONE_LIBERTY) == captured)
        while lanes:
            lane, lanes = pop_lowest_bit(lanes)
            key ^= _ZOBRIST[captured_colour, start + lane]
    if not state[SUPERKO]:
        return key == current_key or (state[HISTORY_COUNT] > 1 and key == _get_past_key(state, 1))
    history, matches = _get_history(state), 0
    for index in range(min(state[HISTORY_COUNT], len(history))):
        matches += history[index] == key
    return matches > 0


@jit_without_refcounts
def _flag_cells(state: np.ndarray, flags: np.ndarray) -> None:
    """`stones.flag_stones`, with EYE at true eyes only, and ILLEGAL for ko and suicide."""
    stones.flag_stones(state, flags)
    history, key, cell_count = _get_history(state), _get_past_key(state, 0), state[ROWS] ** 2
    stone_keys = _ZOBRIST[BLACK + state[PLAYER]]
    # Find the repetitions with no capture, which add a stone to the current position.
    for index in range(min(state[HISTORY_COUNT], len(history)) if state[DEFICIT] else 0):
        point = (history[index] ^ key) & _POINT_COUNT - 1
        if history[index] ^ key == stone_keys[point] and state[point] == stones.VACATED:
            flags[stones.point_to_cell(state, point)] |= MAY_REPEAT
    for start in range(0, cell_count, WORD_BITS):
        word = pack_word(flags, start, cell_count, stones.SUICIDAL | MAY_REPEAT | EYE)
        while word:
            bit, word = pop_lowest_bit(word)
            cell, point = start + bit, stones.cell_to_point(state, start + bit)
            is_suicide = flags[cell] & stones.SUICIDAL != 0
            if is_suicide and not state[SUICIDE]:
                flags[cell] |= ILLEGAL
            elif is_suicide or flags[cell] & MAY_REPEAT:
                flags[cell] |= ILLEGAL * _repeats_position(state, point, is_suicide)
            flags[cell] &= ~(EYE * _has_false_corners(state, point))


@jit_helper
def _has_false_corners(state: np.ndarray, point: int) -> bool:
    """Whether the opponent holds enough diagonal neighbours to make an eye at `point` false."""
    stride, opponent_count, on_edge = state[ROWS] + 1, 0, False
    for corner in (-stride - 1, -stride + 1, stride - 1, stride + 1):
        opponent_count += state[point + corner] & COLOUR == WHITE - state[PLAYER]
        on_edge |= state[point + corner] == EDGE
    return opponent_count + on_edge >= 2


@jit_inline
def _load_flags(state: np.ndarray, flags: np.ndarray) -> None:
    """The stored flags, or new ones if the position has been edited since the last move."""
    if state[FLAGGED_COLOUR] != BLACK + state[PLAYER]:
        _flag_cells(state, flags)
    else:
        start = _get_flags_start(state)
        for cell in range(0, state[ROWS] ** 2, LANES):
            simd.store(flags, cell, simd.load(state, start + cell))


@jit_inline
def _store_flags(state: np.ndarray) -> None:
    flags, start, cell_count = allocate_flags(), _get_flags_start(state), state[ROWS] ** 2
    _flag_cells(state, flags)
    for cell in range(0, cell_count, LANES):
        is_cell = simd.get_lane_indices() < cell_count - cell
        simd.store(state, start + cell, simd.select(is_cell, simd.load(flags, cell), 0))
    state[FLAGGED_COLOUR] = BLACK + state[PLAYER]


@jit_without_refcounts
def _find_moves(state: np.ndarray, legal: np.ndarray, prunes_moves: bool) -> None:
    flags, cell_count = allocate_flags(), state[ROWS] ** 2
    _load_flags(state, flags)
    mask = stones.FREE | ILLEGAL | EYE * (prunes_moves and not state[FREE_STONES])
    free_count = move_count = np.int32(0)
    for cell in range(cell_count):
        is_legal = flags[cell] & mask == stones.FREE
        legal[cell] = is_legal
        move_count = np.int32(move_count + is_legal)
        free_count = np.int32(free_count + (flags[cell] & stones.FREE != 0))
    is_late = cell_count - free_count >= MIN_PASS_FRACTION * state[ROWS] * state[ROWS]
    is_pass_sensible = state[PASSES] > 0 or is_late or not move_count
    legal[-1] = not state[FREE_STONES] and (is_pass_sensible or not prunes_moves)


@jit
def player(state: np.ndarray) -> int:
    return OVER if state[PASSES] >= 2 else state[PLAYER]


@jit_without_refcounts
def legal_moves(state: np.ndarray, legal: np.ndarray) -> None:
    _find_moves(state, legal, np.bool_(False))


@jit_without_refcounts
def sensible_moves(state: np.ndarray, legal: np.ndarray) -> None:
    """Prunes moves that fill own eyes, and early passes, which can collapse self-play."""
    _find_moves(state, legal, np.bool_(True))


@jit_without_refcounts
def play(state: np.ndarray, move: int) -> None:
    point, key, colour = 0, _get_past_key(state, 0), BLACK + state[PLAYER]
    if move == state[ROWS] ** 2:
        state[PASSES] += 1
    else:
        point, state[PASSES] = stones.cell_to_point(state, move), 0
        captures = stones.place_stone(state, point, colour)
        state[DEFICIT] = max(0, state[DEFICIT] + captures - 1)
        key = _compute_key(state) if captures else key ^ _ZOBRIST[colour, point]
    state[LAST_POINTS], state[LAST_POINTS + 1] = point, state[LAST_POINTS]
    state[FREE_STONES] = max(0, state[FREE_STONES] - 1)
    if not state[FREE_STONES]:
        state[PLAYER] = 1 - state[PLAYER]
    _record_key(state, key)
    _store_flags(state)


@jit_without_refcounts
def copy_states(states: np.ndarray, sources: np.ndarray, first: int) -> None:
    """`Game.copy_states`, except for the unused end of the history, which is zero in both rows."""
    width = states.shape[1]
    for index, source in enumerate(sources):
        simd.prefetch(states, sources[min(index + 1, len(sources) - 1)] * width)
        simd.prefetch(states, (first + index + 1) * width)
        old, new = states[first + index], states[source]
        key_count = max(old[HISTORY_COUNT], new[HISTORY_COUNT])
        size = min(width, get_history_start(new) + 2 * key_count)
        memcpy_region(old.ctypes.data, 0, new.ctypes.data, 0, size * states.itemsize, 1)
        old[-1] = new[-1]


@jit
def ownership(state: np.ndarray, owners: np.ndarray) -> None:
    """Tromp-Taylor: a player owns their stones, and the empty points that reach only those."""
    size = state[ROWS]
    # A bitboard for each row, with a margin: Black's in the low half, and White's in the high one.
    reached, empty = np.zeros(size + 2, np.int64), np.zeros(size + 2, np.int64)
    for row in range(size):
        for column in range(size):
            colour = state[np.uint64(stones.get_point(state, row, column))] & COLOUR
            reached[row + 1] |= (colour & BLACK | (colour & WHITE) << 31) << column
            empty[row + 1] |= (colour == EMPTY) * (1 | 1 << 32) << column
    changes = 1
    while changes:
        changes = 0
        for row in range(1, size + 1):
            adjacent = reached[row - 1] | reached[row + 1] | reached[row] << 1 | reached[row] >> 1
            changes |= adjacent & empty[row] & ~reached[row]
            reached[row] |= adjacent & empty[row]
    for row in range(size):
        for column in range(size):
            bits = reached[row + 1] >> column
            owners[row, column] = (bits & 1) - (bits >> 32 & 1)


@jit
def score(state: np.ndarray) -> float:
    owners = np.empty((state[ROWS], state[ROWS]), np.float32)
    ownership(state, owners)
    return (100 * int(owners.sum()) - state[KOMI]) / 100


@jit
def result(state: np.ndarray) -> tuple[float, float]:
    sign = np.sign(score(state))
    return sign, -sign


@jit
def winning_move(state: np.ndarray) -> int:
    if state[PASSES] and result(state)[state[PLAYER]] > 0:
        return state[ROWS] ** 2
    return NO_MOVE


@jit_without_refcounts
def observe_flags(state: np.ndarray, flags: np.ndarray, constants: np.ndarray) -> None:
    """After the stone planes: illegal points (ko or suicide), the last move, the one before,
    whether a pass would end the game, and komi from the perspective of the player to move."""
    _load_flags(state, flags)
    for age in range(2):
        point = state[LAST_POINTS + age]
        if point:
            flags[stones.point_to_cell(state, point)] |= LAST_MOVE << age
    constants[0] = state[PASSES] > 0
    constants[1] = (2 * state[PLAYER] - 1) * state[KOMI] / 100 / KOMI_UNIT


@jit
def observe(state: np.ndarray, planes: np.ndarray) -> None:
    flags, constants = np.empty(FLAGS_LENGTH, np.int32), np.empty(2, np.float32)
    observe_flags(state, flags, constants)
    fill_planes(planes, flags, BINARY_PLANES, constants)
