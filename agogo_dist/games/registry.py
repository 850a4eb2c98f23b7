"""Creates a game from its name and settings."""

from typing import Any

from agogo_dist.games.custom import load_custom_game
from agogo_dist.games.game import Game
from agogo_dist.games.go import Go
from agogo_dist.games.in_a_row import MNK, ConnectFour, TicTacToe
from agogo_dist.games.komi import Komi
from agogo_dist.games.openspiel import OpenSpiel
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode

CUSTOM = "custom"
GAMES = {game.name: game for game in (TicTacToe, MNK, ConnectFour, Go, Komi, OpenSpiel)}


def get_game_type(name: str) -> type[Game]:
    if name not in GAMES:
        raise AgogoError(f"unknown game {name!r} (known: {', '.join([*GAMES, CUSTOM])})")
    return GAMES[name]


def create_game(name: str, code: UserCode | None = None, /, **settings: Any) -> Game:
    if name != CUSTOM:
        return get_game_type(name)(**settings)
    if not code:
        raise AgogoError("game=custom requires game.path=FILE, the file with your game's rules")
    return load_custom_game(code, settings)
