"""Reads the stored games of a run or of a match."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from agogo_dist.games.go import Go
from agogo_dist.storage.layout import GAMES, MATCH, RESULTS, list_game_files
from agogo_dist.storage.metadata import create_stored_game, read_metadata
from agogo_dist.storage.tensor_file import CorruptFileError
from agogo_dist.storage.trajectory import check_schema_version
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode


@dataclass(frozen=True)
class StoredGame:
    number: int
    moves: list[str]
    result: float
    """For the first player, from -1 to 1."""
    model: int | None = None
    """In a run, the best model when the game ended."""
    komi: float | None = None
    """In a run of Go, this game's own komi."""


class GameReader:
    def __init__(self, directory: Path, code: Sequence[UserCode] = ()) -> None:
        path = directory / MATCH
        self.directory, self._is_match = directory, path.exists()
        metadata = json.loads(path.read_bytes()) if self._is_match else read_metadata(directory)[0]
        self.game = create_stored_game(metadata, code, directory)

    def get_game_numbers(self) -> range:
        """From the oldest game that is kept to the newest."""
        if self._is_match:
            return range(1, 1 + sum(1 for _ in self._read_result_lines()))
        if not (paths := list_game_files(self.directory / GAMES)):
            return range(0)
        newest = read_game_file(paths[-1], ["game"])
        last = newest["game"][-1].as_py() if newest else int(paths[-1].stem) - 1
        return range(int(paths[0].stem), last + 1)

    def read_game(self, number: int | None) -> StoredGame:
        """With no number, the newest."""
        numbers = self.get_game_numbers()
        expected = numbers.stop - 1 if number is None else number
        game = next(self.read_games(expected), None) if expected in numbers else None
        if not game or game.number != expected:
            stored = f"games {numbers.start} to {numbers.stop - 1}, and not {number}"
            raise AgogoError(f"{self.directory} holds {stored if numbers else 'no games yet'}")
        return game

    def read_games(self, first: int = 0) -> Iterator[StoredGame]:
        """Oldest first. Files may be merged meanwhile, so they are listed again after each one."""
        if self._is_match:
            for row in map(json.loads, islice(self._read_result_lines(), max(0, first - 1), None)):
                moves = [] if row["moves"] == "-" else row["moves"].split()
                yield StoredGame(row["game"], moves, row["result"])
            return
        while paths := list_game_files(self.directory / GAMES):
            start = max(0, bisect_right([int(path.stem) for path in paths], first) - 1)
            for path in paths[start:]:
                table = read_game_file(path, ["game", "moves", "result", "model", "variant"])
                if table is None or table["game"][-1].as_py() >= first:
                    break
            else:
                return
            unread = table.filter(table["game"].to_numpy() >= first).to_batches(64) if table else ()
            for row in (row for batch in unread for row in batch.to_pylist()):
                komi = round(row["variant"], 2) if isinstance(self.game, Go) else None
                moves, first = self.game.format_moves(row["moves"]), row["game"] + 1
                yield StoredGame(row["game"], moves, row["result"], row["model"], komi)

    def _read_result_lines(self) -> Iterator[bytes]:
        """The complete lines: a running match may be writing the last."""
        if (path := self.directory / RESULTS).exists():
            with path.open("rb") as file:
                yield from takewhile(lambda line: line.endswith(b"\n"), file)


def read_game_file(path: Path, columns: list[str] | None) -> pa.Table | None:
    """None if a live run has just merged it into another."""
    try:
        file = pq.ParquetFile(path, page_checksum_verification=True)
        check_schema_version(file.schema_arrow, path)
        return file.read(columns)
    except FileNotFoundError:
        return None
    except (pa.ArrowException, OSError, ValueError) as error:
        raise CorruptFileError(path, error) from None
