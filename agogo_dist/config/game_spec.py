"""Parses a game and its settings from command-line arguments."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from agogo_dist.config.resolve import resolve_game
from agogo_dist.games.game import Game
from agogo_dist.games.registry import CUSTOM, GAMES
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode


def parse_game(arguments: Sequence[str]) -> Game:
    """A name or a file, and then settings: `go size=7`, or as for launch `game=go game.size=7`."""
    name, *pairs = arguments or [""]
    name, settings = name.removeprefix("game="), {}
    for pair in pairs:
        key, equals, value = pair.removeprefix("game.").partition("=")
        try:
            settings[key] = value if key in ("path", "spec") else yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals or key == "name":
            raise AgogoError(f"expected KEY=VALUE, such as size=9, not {pair!r}")
    if name not in GAMES and name != CUSTOM:
        file = name if name.endswith(".py") else f"{name}.py"
        if file == name or Path(file).exists():
            name, settings["path"] = CUSTOM, file
    path = settings.pop("path", None) if name == CUSTOM else None
    code = UserCode.read(Path(path).expanduser()) if path else None
    return resolve_game({"name": name, **settings}, code)
