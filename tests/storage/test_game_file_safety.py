"""No stored game is removed or quarantined without cause."""

import errno
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agogo_dist.storage.game_files import MERGE_COUNT, GameFileWriter
from helpers.fixtures import CONNECT4, play_selfplay_games
from helpers.replay import write_games

GAMES = pa.concat_batches(play_selfplay_games(CONNECT4, 2 * MERGE_COUNT))


@pytest.fixture
def game_writer(tmp_path):
    """The next save merges."""
    game_writer = GameFileWriter(tmp_path / "games")
    game_writer.directory.mkdir()
    save_games(game_writer, MERGE_COUNT - 1)
    return game_writer


def save_games(game_writer, count):
    for _ in range(count):
        write_games(game_writer, GAMES[game_writer.header.games : game_writer.header.games + 1])


def reopen_writer(directory):
    game_writer = GameFileWriter(directory)
    batches = game_writer.reopen(lambda seen: 1e9, 1e9)
    return game_writer, sorted(number for batch in batches for number in batch["game"].to_pylist())


@pytest.mark.parametrize("number", [0, 7, MERGE_COUNT - 2])
def test_a_part_that_a_merge_skipped_can_be_restored(number, game_writer):
    path = game_writer.directory / f"{number:012d}.parquet"
    content = path.read_bytes()
    path.write_bytes(content[:-9])
    save_games(game_writer, 1)
    assert reopen_writer(game_writer.directory)[1] == [n for n in range(MERGE_COUNT) if n != number]
    path.write_bytes(content)
    reopened, numbers = reopen_writer(game_writer.directory)
    assert (reopened.header.games, numbers) == (MERGE_COUNT, list(range(MERGE_COUNT)))
    save_games(reopened, MERGE_COUNT)
    assert pq.read_table(game_writer.directory)["game"].to_pylist() == list(range(2 * MERGE_COUNT))


def test_parts_outlive_a_damaged_merge_of_them(game_writer, tmp_path):
    parts = shutil.copytree(game_writer.directory, tmp_path / "parts")
    save_games(game_writer, 1)
    (merged,) = game_writer.directory.iterdir()
    content = merged.read_bytes()
    shutil.copytree(parts, game_writer.directory, dirs_exist_ok=True)
    merged.write_bytes(content[:3000] + b"????" + content[3004:])
    assert reopen_writer(game_writer.directory)[1] == list(range(1, MERGE_COUNT - 1))


@pytest.mark.parametrize("code", [errno.EIO, errno.EMFILE, errno.ESTALE])
@pytest.mark.parametrize("reader", ["ParquetFile", "read_schema"])
def test_a_failed_system_call_is_raised_and_not_taken_for_damage(
    reader, code, game_writer, monkeypatch
):
    def raise_os_error(*arguments, **options):
        raise OSError(code, "transient")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="transient"):
        patch.setattr(pq, reader, raise_os_error)
        save_games(game_writer, 1)
        reopen_writer(game_writer.directory)
    assert reopen_writer(game_writer.directory)[1] == list(range(MERGE_COUNT))
