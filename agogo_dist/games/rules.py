"""The `Rules` interface for one position, and the compiled loops that batch it."""

import reprlib
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import from_dtype, typeof, types
from numba.extending import overload

from agogo_dist.games import simd
from agogo_dist.games.cell_flags import allocate_flags, pack_flags
from agogo_dist.games.function_pointer import FunctionPointer, get_address
from agogo_dist.games.game import NO_MOVE, OVER, Game, States, Status
from agogo_dist.games.jit import jit
from agogo_dist.utils.errors import AgogoError

PREFETCH_LINES = 16
_UNWATCHED_CURSOR = np.zeros(2, np.int64)

Loop = Callable[..., None]
_loop = partial(jit, nogil=True, _nrt=False)
"""Before each call of a rule, a loop writes the indices of the state and of the rule to `cursor`.
It releases the GIL, so that the watchdog's thread can read them."""


@jit
def _get_no_winning_move(state: np.ndarray) -> int:
    return NO_MOVE


class Rules(Game):
    """A game whose position is one integer vector, and whose rules are functions of it."""

    state_dtype: type[np.signedinteger] = np.int64

    @abstractmethod
    def first_state(self) -> Any: ...

    player: Callable[[np.ndarray], int]
    """(state): the player to move, 0 or 1, or OVER."""
    legal_moves: Callable[[np.ndarray, np.ndarray], None]
    """(state, legal): set the legal moves true in `legal`, which starts all false."""
    play: Callable[[np.ndarray, int], None]
    """(state, move): change the state in place."""
    result: Callable[[np.ndarray], tuple[float, float]]
    """(state): for each player, from -1 to 1. Called in a terminal state or at `max_moves`."""
    observe: Callable[[np.ndarray, np.ndarray], None]
    """(state, observation): fill the observation, which starts all zero."""

    # Optional
    winning_move: Callable[[np.ndarray], int] = staticmethod(_get_no_winning_move)
    """(state): a move that wins immediately, or NO_MOVE. It saves the search a ply."""
    sensible_moves: Callable[[np.ndarray, np.ndarray], None]
    """As `legal_moves`, for the non-empty subset that MCTS considers."""
    ownership: Callable[[np.ndarray, np.ndarray], None]
    """(state, owners): in [rows, columns] of zeros, put 1 for player 0 and -1 for player 1."""
    score: Callable[[np.ndarray], float]
    """(state): player 0's lead in points."""
    observe_flags: Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None = None
    """(state, flags, constants): a built-in game's `observe`, in the form of `cell_flags`."""

    def __init_subclass__(cls) -> None:
        if vars(cls).keys() & {"observe", "get_observations"} and "observe_flags" not in vars(cls):
            cls.observe_flags = None  # the inherited one describes other planes

    @property
    def is_compiled(self) -> bool:
        return True

    @property
    def prunes_moves(self) -> bool:
        return hasattr(self, "sensible_moves")

    def create_initial_states(self, count: int) -> States:
        return np.tile(self._initial_row, (count, 1))

    def apply_actions(self, states: States, moves: np.ndarray) -> None:
        self._run_loop(_play_loop, ("play",), states, np.array(moves, np.int64))

    def get_status(self, states: States) -> Status:
        return self._run_status_loop(states, "legal_moves")

    def get_search_status(self, states: States) -> Status:
        moves_rule = "sensible_moves" if self.prunes_moves else "legal_moves"
        return self._run_status_loop(states, moves_rule)

    def get_observations(self, states: States) -> np.ndarray:
        observations = np.zeros((len(states), *self.encoding.shape), np.float32)
        self._run_loop(_fill_loop, ("observe",), states, observations)
        return observations

    def encode_inputs(self, states: States, legal: np.ndarray) -> np.ndarray:
        if self.observe_flags is None:
            return super().encode_inputs(states, legal)
        encoding = self.encoding
        rows = np.zeros((len(states), encoding.row_bytes), np.uint8)
        mask = np.ascontiguousarray(legal, bool).reshape(len(states) * encoding.moves)
        words, floats = rows.view(np.int64), rows.view(np.float32)
        layout = encoding.binary, encoding.cells, encoding.moves, encoding.bit_bytes
        self._run_loop(_encode_loop, ("observe_flags",), states, mask, words, floats, *layout)
        return rows

    def get_ownership(self, states: States) -> np.ndarray:
        owners = np.zeros((len(states), *self.encoding.shape[1:]), np.float32)
        self._run_loop(_fill_loop, ("ownership",), states, owners)
        return owners.reshape(len(states), self.encoding.cells)

    def get_scores(self, states: States) -> np.ndarray:
        scores = np.zeros(len(states))
        self._run_loop(_value_loop, ("score",), states, scores)
        return scores

    def get_results(self, states: States) -> np.ndarray:
        results = np.zeros((len(states), 2))
        self._run_loop(_value_loop, ("result",), states, results)
        return results

    def _run_status_loop(self, states: States, moves_rule: str) -> Status:
        status = Status.create_empty(len(states), self.encoding.moves)
        rule_names = "player", "result", moves_rule, "winning_move"
        self._run_loop(_status_loop, rule_names, states, int(self.max_moves), *status)
        return status

    def _run_loop(self, loop: Any, rule_names: tuple[str, ...], states: States, *rest: Any) -> None:
        """Compiles for the first call's types. Later calls bypass Numba's dispatch and checks."""
        if states.dtype != self.state_dtype or states.ndim != 2 or not states.flags.c_contiguous:
            raise TypeError(f"states must be a C-contiguous 2-D {np.dtype(self.state_dtype)} array")
        if rule_names not in self._bound_loops:
            signatures = {name: self._get_rule_signature(name) for name in rule_names}
            self._bound_loops[rule_names] = self._bind_loop(loop, signatures, [*map(typeof, rest)])
        self._bound_loops[rule_names](states, *rest)

    @cached_property
    def _bound_loops(self) -> dict[tuple[str, ...], Loop]:
        return {}

    @cached_property
    def _initial_row(self) -> np.ndarray:
        """The last column counts the moves played, for `max_moves`. It is hidden from the rules."""
        values = self.first_state()
        with suppress(TypeError, ValueError, OverflowError):
            row = np.array([*map(int, values), 0], self.state_dtype)
            if row[:-1].tolist() == list(values):
                return row
        raise AgogoError(
            f"{self}: first_state must return one flat list of signed"
            f" {np.iinfo(self.state_dtype).bits}-bit integers, not {reprlib.repr(values)}"
        )

    def _get_rule_signature(self, rule_name: str) -> Any:
        state, ndim = from_dtype(np.dtype(self.state_dtype))[::1], len(self.encoding.shape)
        return {
            "player": types.int64(state),
            "legal_moves": types.void(state, types.boolean[::1]),
            "sensible_moves": types.void(state, types.boolean[::1]),
            "winning_move": types.int64(state),
            "play": types.void(state, types.int64),
            "result": types.UniTuple(types.float64, 2)(state),
            "observe": types.void(state, types.Array(types.float32, ndim, "C")),
            "observe_flags": types.void(state, types.int32[::1], types.float32[::1]),
            "ownership": types.void(state, types.float32[:, ::1]),
            "score": types.float64(state),
        }[rule_name]

    def _bind_loop(self, loop: Any, signatures: dict[str, Any], argument_types: list) -> Loop:
        addresses = [get_address(getattr(self, name), signatures[name]) for name in signatures]
        compiled_loop = self._compile_loop(loop, signatures, argument_types, FunctionPointer)
        return partial(compiled_loop, *addresses, _UNWATCHED_CURSOR)

    def _compile_loop(
        self,
        loop: Any,
        signatures: dict[str, Any],
        argument_types: list,
        pointer_type: type = types.FunctionType,
    ) -> Loop:
        """A loop takes its rules as typed function pointers, so games of one dtype share it."""
        pointer_types = map(pointer_type, signatures.values())
        states_type = from_dtype(np.dtype(self.state_dtype))[:, ::1]
        return loop.compile((*pointer_types, types.int64[::1], states_type, *argument_types))


def _prefetch_state(states: States, row: int) -> None:
    """Prefetch the start of a state and its move counter. In plain Python it is a no-op."""


@overload(_prefetch_state, jit_options={"_nrt": False, "forceinline": True}, strict=False)
def _compile_prefetch(states: Any, row: Any) -> Callable[..., None]:
    def prefetch_state(states: States, row: int) -> None:
        width, step = states.shape[1], simd.CACHE_LINE_BYTES // states.itemsize
        for column in range(0, min(width, PREFETCH_LINES * step), step):
            simd.prefetch(states, row * width + column)
        simd.prefetch(states, row * width + width - 1)

    return prefetch_state


@_loop
def _play_loop(play: Any, cursor: np.ndarray, states: States, moves: np.ndarray) -> None:
    for i in range(len(states)):
        cursor[0] = i
        _prefetch_state(states, i + 1)
        play(states[i, :-1], int(moves[i]))
        states[i, -1] += 1


@_loop
def _status_loop(
    player: Any,
    result: Any,
    legal_moves: Any,
    winning_move: Any,
    cursor: np.ndarray,
    states: States,
    max_moves: int,
    players: np.ndarray,
    results: np.ndarray,
    legal: np.ndarray,
    winning_moves: np.ndarray,
) -> None:
    for i in range(len(states)):
        _prefetch_state(states, i + 1)
        state = states[i, :-1]
        cursor[0], cursor[1] = i, 0
        players[i] = OVER if states[i, -1] >= max_moves else player(state)
        if players[i] == OVER:
            cursor[1] = 1
            results[i] = result(state)[0]
        else:
            cursor[1] = 2
            legal_moves(state, legal[i])
            cursor[1] = 3
            winning_moves[i] = winning_move(state)


@_loop
def _fill_loop(rule: Any, cursor: np.ndarray, states: States, arrays: np.ndarray) -> None:
    for i in range(len(states)):
        cursor[0] = i
        rule(states[i, :-1], arrays[i])


@_loop
def _encode_loop(
    observe_flags: Any,
    cursor: np.ndarray,
    states: States,
    legal: np.ndarray,
    words: np.ndarray,
    floats: np.ndarray,
    planes: int,
    cells: int,
    moves: int,
    bit_bytes: int,
) -> None:
    """`legal` is [positions * moves] bool, and `words` and `floats` view the zeroed rows."""
    flags = allocate_flags()
    for i in range(len(states)):
        _prefetch_state(states, i + 1)
        observe_flags(states[i, :-1], flags, floats[i, bit_bytes // 4 :])
        pack_flags(words[i], flags, planes, cells, legal, range(i * moves, (i + 1) * moves))


@_loop
def _value_loop(rule: Any, cursor: np.ndarray, states: States, values: np.ndarray) -> None:
    for i in range(len(states)):
        cursor[0] = i
        values[i] = rule(states[i, :-1])
