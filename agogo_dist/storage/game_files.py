"""Finished games on disk: Parquet files with a row for each game, named by their first game."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from agogo_dist.storage.layout import list_game_files
from agogo_dist.storage.trajectory import VERSION_METADATA, check_schema_version
from agogo_dist.utils.files import quarantine_file, write_atomic

COUNT_KEYS = b"games_so_far", b"positions_so_far"
ANNOTATION_KEY = b"annotation"
MERGE_COUNT, LARGE_BYTES = 20, 2 * 2**20
ROW_GROUP_GAMES = 4096


class FileHeader(NamedTuple):
    """A file's metadata. The counts are of the whole run, up to the file's last game."""

    games: int = 0
    positions: int = 0
    annotation: str = ""


def count_positions(games: pa.RecordBatch) -> int:
    return len(games["positions"].flatten())


def encode_games(batches: list[pa.RecordBatch], header: FileHeader) -> pa.Buffer:
    """The content of a file whose last game has the number `header.games - 1`."""
    table = pa.Table.from_batches(batches)
    numbers = pa.array(np.arange(header.games - len(table), header.games))
    return _encode_table(table.add_column(0, "game", numbers), header)


class GameFileWriter:
    def __init__(self, directory: Path, max_bytes: float = math.inf) -> None:
        self.directory, self.max_bytes = directory, max_bytes
        self.header = FileHeader()
        """Of the newest file."""
        self.warnings: list[str] = []
        self._file_bytes: dict[Path, int] = {}
        """Oldest first, as of the last write. It is empty if it must be read again."""

    def reopen(self, get_window: Callable[[int], float], max_bytes: float) -> list[pa.RecordBatch]:
        """Restores `header`, and reads the newest `get_window(header.positions)` positions."""
        newest: list[pa.RecordBatch] = []
        positions = byte_count = 0
        for path in reversed(self._finish_merge()):
            if (table := self._read_game_file(path)) is None:
                continue
            if not newest:
                annotation = table.schema.metadata.get(ANNOTATION_KEY, b"").decode()
                self.header = FileHeader(*_get_counts(table.schema), annotation)
            batches = table.to_batches()
            newest += reversed(batches)
            positions += sum(map(count_positions, batches))
            byte_count += table.nbytes
            if positions >= get_window(self.header.positions) or byte_count >= max_bytes:
                break
        return newest[::-1]

    def write_file(self, header: FileHeader, content: pa.Buffer) -> None:
        """`content` is from `encode_games`, and its games follow those of the newest file."""
        write_atomic(path := self._get_path(self.header.games), content)
        self.header = header
        sizes = self._file_bytes = self._file_bytes or {
            each: each.stat().st_size for each in list_game_files(self.directory)
        }
        sizes[path] = len(content)
        while len(sizes) > 1 and sum(sizes.values()) > self.max_bytes:
            del sizes[oldest := next(iter(sizes))]
            oldest.unlink(missing_ok=True)
        self._merge_newest(sizes)

    def _merge_newest(self, sizes: dict[Path, int]) -> None:
        """Small game files are merged when there are many, or enough of them for a large one."""
        large_bytes = min(LARGE_BYTES, self.max_bytes / 8)
        paths = [*takewhile(lambda path: sizes[path] < large_bytes, reversed(sizes))][::-1]
        if len(paths) < MERGE_COUNT and sum(map(sizes.__getitem__, paths)) < 1.5 * large_bytes:
            return
        self._file_bytes, paths = {}, [*filter(Path.exists, paths)]
        if tables := [table for table in map(self._read_game_file, paths) if table is not None]:
            merged = pa.concat_tables(tables).sort_by("game")
            merged_path = self._get_path(merged["game"][0].as_py())
            write_atomic(merged_path, _encode_table(merged, self.header))
            for path in set(paths) - {merged_path}:
                path.unlink(missing_ok=True)

    def _finish_merge(self) -> list[Path]:
        """A crash can leave a merged file beside its parts. Returns the files, newest last."""
        game_counts: dict[Path, int] = {}
        last, games = Path(), 0
        for path in list_game_files(self.directory):
            if int(path.stem) < games and self._is_merged_into(path, last):
                path.unlink()
            elif path.exists():
                with self._quarantine_if_corrupt(path):
                    game_counts[path] = _get_counts(pq.read_schema(path))[0]
                    games, last = max((games, last), (game_counts[path], path))
        return sorted(filter(Path.exists, game_counts), key=game_counts.__getitem__)

    def _is_merged_into(self, part_path: Path, merged_path: Path) -> bool:
        """Game numbers are no proof: a merge skips a damaged part, which may be restored later."""
        merged = self._read_game_file(merged_path) if merged_path.exists() else None
        if merged is None or (part := self._read_game_file(part_path)) is None:
            return False
        return merged.filter(np.isin(merged["game"], part["game"])).equals(part)

    def _read_game_file(self, path: Path) -> pa.Table | None:
        with self._quarantine_if_corrupt(path):
            table = pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
            check_schema_version(table.schema, path)
            table.validate()
            return table
        return None

    def _get_path(self, first_game: int) -> Path:
        return self.directory / f"{first_game:012d}.parquet"

    @contextmanager
    def _quarantine_if_corrupt(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            # Arrow reports bad content as an OSError with no errno. A failed system call has one.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            self.warnings.append(quarantine_file(path))


def _encode_table(table: pa.Table, header: FileHeader) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    metadata = dict(zip((*COUNT_KEYS, ANNOTATION_KEY), map(str, header), strict=True))
    pq.write_table(
        table.replace_schema_metadata(metadata | VERSION_METADATA),
        sink,
        row_group_size=ROW_GROUP_GAMES,
        compression="zstd",
        use_dictionary=False,
        write_statistics=["game"],
        write_page_checksum=True,
        use_compliant_nested_type=False,  # so that list types survive a round trip
    )
    return sink.getvalue()


def _get_counts(schema: pa.Schema) -> tuple[int, int]:
    games, positions = (int(schema.metadata[key]) for key in COUNT_KEYS)
    return games, positions
