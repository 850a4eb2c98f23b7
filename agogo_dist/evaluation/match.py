"""A match between two named players, with seats alternating on each opening."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agogo_dist.config.game_spec import parse_game
from agogo_dist.evaluation.game_loop import play_games
from agogo_dist.games.game import NO_MOVE, Game
from agogo_dist.games.openings import Openings, generate_opening_blocks
from agogo_dist.mcts.search import MCTS
from agogo_dist.play.agent import PLAY_SEARCH_CONFIG
from agogo_dist.play.interfaces import ExternalEngine, FinishedGame
from agogo_dist.play.players import MODEL, PROTOCOLS, create_adapter, create_player, parse_player
from agogo_dist.storage.model import Model, read_model
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode, read_user_code

BATCH_GROWTH_FACTOR = 8


class GameRecord(NamedTuple):
    """`seat` is that of the first-named player."""

    opening_key: bytes
    seat: int
    game: FinishedGame


@dataclass(frozen=True)
class MatchConfig:
    games: int = 100
    simulations: int = 200
    opening_moves: int | None = None
    timeout_seconds: float = 300.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.games < 1:
            raise AgogoError(f"a match needs at least one game, not {self.games}")


class Match:
    def __init__(
        self, names: Sequence[str], config: MatchConfig, game: Game | None, code: list[UserCode]
    ) -> None:
        """`game` defaults to that of the models."""
        self.names, self.config = names, config
        parsed = {name: parse_player(name, config.simulations) for name in names}
        paths = [name for name, (kind, _) in parsed.items() if kind == MODEL]
        self._models = {path: read_model(Path(path).expanduser(), code) for path in paths}
        self.game = _resolve_game(self._models, game)
        self.adapter = create_adapter(self.game)
        self._max_simulations = max(simulations for _, simulations in parsed.values())
        self._protocols = [PROTOCOLS[kind] for kind, _ in parsed.values() if kind in PROTOCOLS]
        for protocol in self._protocols:
            protocol.require_game(self.game)

    def play_games(self) -> Iterator[GameRecord]:
        """Yield games as they finish, so that an error loses no completed game."""
        game, config, rng = self.game, self.config, np.random.default_rng(self.config.seed)
        search = replace(PLAY_SEARCH_CONFIG, simulations=config.simulations)
        options = config.timeout_seconds, bool(self._protocols)
        with ExitStack() as stack:
            players, engines = [], list[ExternalEngine]()
            for name in self.names:
                player = create_player(self._models.get(name, name), game, search, rng, *options)
                players.append(player)
                if isinstance(player, ExternalEngine):
                    engines.append(stack.enter_context(closing(player)))
            for openings, seats in self._generate_batches(rng):
                for engine in engines:
                    engine.start_game()
                played = play_games(game, players[0], players[1], openings, seats)
                for row, (result, padded, resigned, state) in enumerate(zip(*played, strict=True)):
                    moves = padded[padded != NO_MOVE].tolist()
                    finished = FinishedGame(moves, state[None], float(result), resigned)
                    finished = self.adapter.adjudicate(finished, engines)
                    yield GameRecord(openings.get_key(row), int(seats[row]), finished)

    def _generate_batches(self, rng: np.random.Generator) -> Iterator[tuple[Openings, np.ndarray]]:
        """Openings and seats. In a long match the first batches are small, for early results."""
        game, remaining = self.game, self.config.games
        max_size = 1 if self._protocols else MCTS(game).get_batch_size(self._max_simulations)
        size = min(max_size, 2) if remaining > max_size else max_size
        pair_count = (remaining + 1) // 2
        for block in generate_opening_blocks(game, pair_count, self.config.opening_moves, rng):
            indices = np.arange(min(remaining, 2 * len(block.plies)))
            remaining -= len(indices)
            while len(indices):
                rows, seats = np.divmod(indices[:size], 2)
                yield block.take(rows), seats
                indices, size = indices[size:], min(max_size, BATCH_GROWTH_FACTOR * size)


def create_match(
    players: Sequence[str], config: MatchConfig, game: str | None, code: Sequence[str | Path]
) -> Match:
    selected = parse_game([game] if Path(game).is_file() else game.split()) if game else None
    game_code = [selected.code] if selected and selected.code else []
    return Match(players, config, selected, read_user_code(code) + game_code)


def _resolve_game(models: dict[str, Model], selected: Game | None) -> Game:
    games = {name: model.game for name, model in models.items()}
    if selected:
        games = {"--game": selected, **games}
    if not games:
        raise AgogoError('neither player is a model, so name the game, as in --game "go size=9"')
    (first_name, first), *others = games.items()
    for name, game in others:
        if _get_identity(game, bool(selected)) != _get_identity(first, bool(selected)):
            can_select = _get_identity(game, True) == _get_identity(first, True)
            raise AgogoError(
                f"these are different games: {first} ({first_name}) and {game} ({name})"
                + "; choose between them with --game" * can_select
            )
    return first


def _get_identity(game: Game, is_selected: bool) -> tuple:
    ignored = game.overridable_settings if is_selected else create_adapter(game).selfplay_settings
    settings = {key: value for key, value in game.settings.items() if key not in ignored}
    return game.name, settings, game.code and game.code.sha256
