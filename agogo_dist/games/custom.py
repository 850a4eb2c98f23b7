"""Loads a game from a user's file."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted, register_jitable

from agogo_dist.games.encoding import Encoding
from agogo_dist.games.game import Game
from agogo_dist.games.in_a_row import InARow
from agogo_dist.games.rules import Rules
from agogo_dist.games.user_rules import REQUIRED_RULES, UserRules
from agogo_dist.games.watchdog import RuleCall
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

UNBATCHED_RULES = "first_state", "stones", "draw", "move_name", "symmetries"
ENTRY_POINTS = ["create_initial_states", "apply_actions", "get_status", "get_search_status"]
ENTRY_POINTS += ["get_observations", "get_ownership", "get_scores", "get_results"]
ENTRY_POINTS += ["randomize_variants", "stones", "draw", "move_name", "symmetries"]
MAX_MOVES, MAX_INPUTS = 100_000, 1_000_000


def load_custom_game(code: UserCode, settings: dict[str, Any]) -> Game:
    """`settings` are the arguments of the file's class."""
    code.reject_local_imports()
    module = code.load_module()
    user_class = _find_game_class(module, code)
    bases = (UserRules, user_class) if issubclass(user_class, Rules) else (user_class,)
    attributes: dict[str, Any] = {"__str__": Game.__str__}
    if issubclass(user_class, InARow) and _overrides_state(user_class):
        attributes["state_dtype"] = np.int64
    with code.translate_errors():
        game = type(user_class.__name__, bases, attributes)(**settings)
    game.name, game.settings, game.code = "custom", settings, code
    game.overridable_settings, game.uncompiled_rules = (), {}
    _check_declarations(game, code)
    for helper in vars(module).values():
        if inspect.isfunction(helper) and helper.__module__ == module.__name__:
            register_jitable(boundscheck=True)(helper)
        elif is_jitted(helper) and helper.__module__ == module.__name__:
            helper.targetoptions["nogil"] = True  # for the watchdog, if a Python rule calls it
    for name in UNBATCHED_RULES:
        if hasattr(game, name):
            setattr(game, name, _add_watchdog(code, name, getattr(game, name)))
    for name in ENTRY_POINTS:
        setattr(game, name, code.translate_errors()(getattr(game, name)))
    return game


def describe_compilation(game: Game) -> str | None:
    """A message on whether a user's rules are compiled. Call it after `validate_game`."""
    if not isinstance(game, UserRules):
        return None
    if not game.uncompiled_rules:
        return "The rules are compiled, and run at full speed."
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in game.uncompiled_rules.items())
    return f"The rules run as plain Python, which is slower. Numba cannot compile:{reasons}"


def _find_game_class(module: ModuleType, code: UserCode) -> type[Game]:
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    games = {c for c in classes if issubclass(c, Game) and c.__module__ == module.__name__}
    games -= {base for game in games for base in game.__mro__[1:]}
    if len(games) != 1:
        found = ", ".join(sorted(game.__name__ for game in games)) or "none"
        raise AgogoError(
            f"{code.path} must define one game, as a subclass of Rules (found: {found});"
            " `agogo new-game NAME` writes an example"
        )
    return games.pop()


def _overrides_state(game_class: type[InARow]) -> bool:
    """Whether a subclass of a built-in game may store its own values in the state."""
    return game_class.first_state is not InARow.first_state or game_class.play is not InARow.play


def _check_declarations(game: Game, code: UserCode) -> None:
    encoding = getattr(game, "encoding", None)
    required = ["encoding", "max_moves", *REQUIRED_RULES * isinstance(game, Rules)]
    if isinstance(game, Rules) and isinstance(encoding, Encoding):
        required += ["ownership"] * encoding.ownership + ["score"] * bool(encoding.clear_lead)
    if missing := [name for name in required if not hasattr(game, name)]:
        raise AgogoError(f"{code.path}: the game has no {', '.join(missing)}")
    if message := _find_declaration_error(game.encoding, game.max_moves):
        raise AgogoError(f"{code.path}: {message}")


def _find_declaration_error(encoding: Encoding, max_moves: int) -> str | None:
    if not isinstance(encoding, Encoding) or np.shape(encoding.shape) not in ((1,), (3,)):
        return "encoding must be an Encoding with shape (planes, rows, columns) or (length,)"
    counts = *encoding.shape, encoding.moves, max_moves
    if not all(isinstance(count, int | np.integer) and count > 0 for count in counts):
        return "the encoding's shape and moves, and max_moves, must be positive integers"
    if max(encoding.moves, max_moves) > MAX_MOVES or encoding.size > MAX_INPUTS:
        return f"moves and max_moves are limited to {MAX_MOVES:,}, and inputs to {MAX_INPUTS:,}"
    if encoding.varying_size < 0:
        return "the encoding has more binary and constant planes than it has planes"
    if (encoding.moves_are_cells or encoding.ownership) and len(encoding.shape) == 1:
        return "moves_are_cells and ownership need an encoding with planes"
    if encoding.moves_are_cells and encoding.moves < encoding.cells:
        return "with moves_are_cells, the encoding needs a move for each cell"
    return None


def _add_watchdog(code: UserCode, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_rule(*arguments: Any) -> Any:
        with RuleCall(code.path, [name]):
            return method(*arguments)

    return call_rule
