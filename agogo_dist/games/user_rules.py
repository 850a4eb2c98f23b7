"""Runs a user's rules, compiled or as Python, and checks their outputs at run time."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import types

from agogo_dist.games.game import OVER, Game, States, Status
from agogo_dist.games.jit import jit
from agogo_dist.games.rules import Loop, Rules
from agogo_dist.games.watchdog import RuleCall
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

REQUIRED_RULES = "player", "legal_moves", "play", "result", "observe"


class UserRules(Rules):
    code: UserCode
    uncompiled_rules: dict[str, str]
    """For each rule that runs as Python, the reason. A rule is compiled at its first use."""

    @property
    def is_compiled(self) -> bool:
        return not self.uncompiled_rules.keys() & REQUIRED_RULES

    def get_status(self, states: States) -> Status:
        return self._require_valid_status(super().get_status(states), states)

    def get_search_status(self, states: States) -> Status:
        return self._require_valid_status(super().get_search_status(states), states)

    def get_observations(self, states: States) -> np.ndarray:
        observations = super().get_observations(states)
        if not np.isfinite(observations).all():
            is_active = self.get_status(states).player != OVER  # terminal states are not evaluated
            _require_finite("observe", observations[is_active], states[is_active])
        return observations

    def get_ownership(self, states: States) -> np.ndarray:
        return _require_finite("ownership", super().get_ownership(states), states)

    def get_scores(self, states: States) -> np.ndarray:
        return _require_finite("score", super().get_scores(states), states)

    def get_move_names(self, state: np.ndarray, moves: Sequence[int]) -> list[str]:
        names = super().get_move_names(state, moves)
        if len({name.casefold() for name in names if name}) < len(names):
            check_move_names(self, map(int, moves))
        return names

    def parse_moves(self, states: States, names: Sequence[str]) -> np.ndarray:
        """A move that is never legal may share the name of one that can be."""
        moves = super().parse_moves(states, names)
        if len(self._moves_by_name) < self.encoding.moves:
            for row, legal in enumerate(self.get_status(states).legal):
                matches = np.flatnonzero(legal & (self._name_indices == moves[row]))
                moves[row] = matches[0] if len(matches) else moves[row]
        return moves

    def find_mutating_rule(self, state: np.ndarray) -> str | None:
        """The name of the rule called by `get_status` that mutates `state`, if any."""
        legal = np.zeros(self.encoding.moves, bool)
        arguments = {"player": (), "legal_moves": (legal,), "winning_move": (), "result": ()}
        for name in arguments:
            copy = state[:-1].copy()
            with suppress(Exception):  # the rule need not be defined for this state
                self._get_python_rule(name)(copy, *arguments[name])
            if (copy != state[:-1]).any():
                return name
        return None

    @cached_property
    def _names_by_move(self) -> list[str]:
        """Empty where `move_name` fails, which is an error only once that move is legal."""
        names = [""] * self.encoding.moves
        for move in range(len(names)):
            with suppress(AgogoError):
                names[move] = name if _is_valid_name(name := self.move_name(move)) else ""
        return names

    @cached_property
    def _name_indices(self) -> np.ndarray:
        """[moves]: equal for moves with the same name."""
        return np.array([self._moves_by_name[name.casefold()] for name in self._names_by_move])

    def _require_valid_status(self, status: Status, states: States) -> Status:
        """The MCTS kernels have no bounds checks, and validation covers only some states."""
        winning_moves, is_active = status.winning_move, status.player != OVER
        is_win_legal = status.legal[np.arange(len(states)), winning_moves % self.encoding.moves]
        is_win_legal &= winning_moves < self.encoding.moves
        violations = {
            "player is not 0, 1 or OVER": (status.player < OVER) | (status.player > 1),
            "the game is not over, but there is no legal move": is_active & ~status.legal.any(1),
            "the result is not between -1 and 1": ~(np.abs(status.result) <= 1),
            "winning_move is not a legal move": (winning_moves >= 0) & ~is_win_legal,
        }
        for message, mask in violations.items():
            if mask.any():
                raise AgogoError(f"{message}, in the state {states[mask.argmax(), :-1].tolist()}")
        return status

    def _bind_loop(self, loop: Any, signatures: dict[str, Any], argument_types: list) -> Loop:
        python_rules = [self._get_python_rule(name) for name in signatures]
        dispatchers = [self._compile_rule(*item) for item in signatures.items()]
        if all(dispatchers):  # they cost more to pass than raw pointers, but propagate exceptions
            fast_loop = partial(self._compile_loop(loop, signatures, argument_types), *dispatchers)
        else:
            pairs = zip(dispatchers, python_rules, strict=True)
            fast_loop = partial(loop.py_func, *(compiled or rule for compiled, rule in pairs))

        def run_with_watchdog(bound_loop: Loop, states: States, *arguments: Any) -> None:
            cursor = np.zeros(2, np.int64)
            with RuleCall(self.code.path, list(signatures), states[:, :-1], cursor):
                bound_loop(cursor, states, *arguments)

        def run_loop(states: States, *arguments: Any) -> None:
            old_states = states.copy() if "play" in signatures else states
            try:
                run_with_watchdog(fast_loop, states, *arguments)
            except Exception:
                with np.errstate(all="raise"):  # rerun as Python, for the user's line number
                    run_with_watchdog(partial(loop.py_func, *python_rules), old_states, *arguments)
                raise

        return run_loop

    def _get_python_rule(self, name: str) -> Callable[..., Any]:
        rule = getattr(self, name)
        if inspect.ismethod(rule) and "self" not in inspect.signature(rule.__func__).parameters:
            rule = getattr(type(self), name)  # written without @staticmethod
        return getattr(rule, "py_func", rule)

    def _compile_rule(self, name: str, signature: Any) -> Any:
        rule = self._get_python_rule(name)
        if inspect.ismethod(rule):
            self.uncompiled_rules[name] = "it takes self"
            return None
        is_built_in = rule.__module__.startswith("agogo_dist.")
        compiled = getattr(self, name) if is_built_in else jit(rule, boundscheck=True, nogil=True)
        try:
            compiled.compile(signature)
        except Exception as error:  # Numba's compile errors have no common base class
            self.uncompiled_rules[name] = _describe_compile_error(error, self.code, signature)
            return None
        return compiled


def _require_finite(rule_name: str, values: np.ndarray, states: States) -> np.ndarray:
    if len(indices := np.argwhere(~np.isfinite(values))):
        state = states[indices[0, 0], :-1].tolist()
        raise AgogoError(f"{rule_name} produced a NaN or an infinity, in the state {state}")
    return values


def _describe_compile_error(error: Exception, code: UserCode, signature: Any) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    if "No conversion from" in text:
        expected = signature.return_type
        return f"it must return {'nothing' if expected == types.void else expected}"
    reasons = [line for line in text.splitlines() if line and not line.startswith("Failed in")]
    line = re.search(rf'{code.load_module().__name__}\.py", line (\d+)', text)
    return (f"line {line[1]}: " if line else "") + (reasons or [repr(error)])[0].strip()[:160]


def _is_valid_name(name: object) -> bool:
    return isinstance(name, str) and name.split() == [name] != ["-"]


def check_move_names(game: Game, moves: Iterable[int]) -> None:
    """Require valid, unique names for `moves`, which are those that can be legal."""
    moves_by_name: dict[str, int] = {}
    for move in moves:
        if not _is_valid_name(name := game.move_name(move)):
            raise AgogoError(
                f"{game}: move_name returned {name!r} for move {move};"
                " a name must be a string with no spaces, and not '-'"
            )
        if (other_move := moves_by_name.setdefault(name.casefold(), move)) != move:
            raise AgogoError(
                f'{game}: move_name returned "{name}" for moves {other_move} and {move};'
                " names must be unique, ignoring case"
            )
