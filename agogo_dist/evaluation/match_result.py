"""Recording a match: its running result, and its games on disk."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agogo_dist.evaluation.elo import estimate_elo
from agogo_dist.evaluation.game_loop import OUTCOMES, compute_scores, count_outcomes
from agogo_dist.evaluation.match import GameRecord, Match
from agogo_dist.storage.layout import MATCH, RESULTS
from agogo_dist.storage.metadata import get_game_metadata
from agogo_dist.utils.disk_counter import DiskCounter
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import write_atomic

SEATS = "first", "second"


@dataclass(frozen=True)
class MatchResult:
    """For the first-named player. `seats` has the wins, draws and losses in each seat."""

    game: str
    players: list[str]
    games: int
    distinct_games: int
    wins: int
    draws: int
    losses: int
    seats: dict[str, dict[str, int]]
    score: float
    elo: float
    elo_low: float
    elo_high: float


class MatchRecorder:
    """Accumulates a match's result in constant memory, and saves its games in `directory`."""

    def __init__(self, match: Match, directory: Path | None) -> None:
        if directory:
            if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
                raise AgogoError(f"{directory} is not an empty directory: choose another --out")
            directory.mkdir(parents=True, exist_ok=True)
        self._match, self._directory, self.game_count = match, directory, 0
        self._seats = [Counter(dict.fromkeys(OUTCOMES, 0)) for _ in SEATS]
        self._openings, self._games = DiskCounter(), DiskCounter()

    def add_game(self, record: GameRecord) -> None:
        if self._directory:
            self._save_game(record, self.game_count + 1, self._directory)
        score = compute_scores(np.array(record.game.result), np.array(record.seat))
        self._openings.add(record.opening_key, float(score))
        self._games.add(np.array(record.game.moves).tobytes())
        self._seats[record.seat].update(count_outcomes(score))
        self.game_count += 1

    def get_result(self) -> MatchResult:
        totals = {outcome: sum(seat[outcome] for seat in self._seats) for outcome in OUTCOMES}
        elo = estimate_elo(self._openings.get_totals())
        return MatchResult(
            game=str(self._match.game),
            players=list(self._match.names),
            games=self.game_count,
            distinct_games=len(self._games),
            **totals,
            seats=dict(zip(SEATS, map(dict, self._seats), strict=True)),
            score=(totals["wins"] + totals["draws"] / 2) / self.game_count,
            elo=elo.difference,
            elo_low=elo.low,
            elo_high=elo.high,
        )

    def close(self) -> None:
        self._openings.close()
        self._games.close()

    def _save_game(self, record: GameRecord, number: int, directory: Path) -> None:
        game, names = self._match.game, self._match.names[:: 1 - 2 * record.seat]
        if number == 1:
            write_atomic(directory / MATCH, json.dumps(get_game_metadata(game)).encode())
        files = self._match.adapter.encode_game(record.game, names)
        for suffix, content in files.items():
            write_atomic(directory / f"{number:04d}{suffix}", content)
        moves = " ".join(game.format_moves(record.game.moves)) or "-"
        fields = {"game": number, **dict(zip(SEATS, names, strict=True))}
        lines = {RESULTS: json.dumps(fields | {"result": record.game.result, "moves": moves})}
        for name, line in (lines if files else lines | {"moves.txt": moves}).items():
            with (directory / name).open("a", encoding="utf-8") as file:
                print(line, file=file)
