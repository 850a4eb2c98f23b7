"""The declared trajectory schema, and its version in game_writer."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agogo_dist import AgogoError
from agogo_dist.storage.game_files import MERGE_COUNT, GameFileWriter
from agogo_dist.storage.game_reader import GameReader, read_game_file
from agogo_dist.storage.trajectory import SCHEMA_VERSION, VERSION_KEY, create_trajectory_schema
from helpers.fixtures import play_selfplay_games
from helpers.replay import write_games

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"


def reopen_writer(directory):
    writer = GameFileWriter(directory)
    writer.reopen(lambda _: 1e9, 1e9)
    return writer


@pytest.mark.parametrize("name", ["connect4", "go"])
def test_unversioned_game_files_have_the_declared_schema_and_merge_with_new_ones(name, tmp_path):
    game = GameReader(FIXTURES / name).game
    directory = shutil.copytree(FIXTURES / name / "games", tmp_path / "games")
    old_games = pq.read_table(directory)
    assert VERSION_KEY not in old_games.schema.metadata
    assert old_games.drop_columns("game").schema == create_trajectory_schema(game.encoding)

    writer, new_game = reopen_writer(directory), play_selfplay_games(game, 1)[0][:1]
    new_count = MERGE_COUNT - len(list(directory.iterdir()))
    for _ in range(new_count):
        write_games(writer, new_game)
    (path,) = directory.iterdir()
    merged = read_game_file(path, None)
    assert int(merged.schema.metadata[VERSION_KEY]) == SCHEMA_VERSION
    assert merged[: len(old_games)].equals(old_games)
    new_games = merged[len(old_games) :].drop_columns("game")
    assert new_games.equals(pa.Table.from_batches([new_game] * new_count))


def test_readers_refuse_a_newer_schema_version_and_keep_the_game_file(tmp_path):
    directory = shutil.copytree(FIXTURES / "go" / "games", tmp_path / "games")
    (path,) = directory.iterdir()
    table = pq.read_table(path)
    metadata = table.schema.metadata | {VERSION_KEY: str(SCHEMA_VERSION + 1)}
    pq.write_table(table.replace_schema_metadata(metadata), path)
    for read in (lambda: read_game_file(path, ["game"]), lambda: reopen_writer(directory)):
        with pytest.raises(AgogoError, match=f"schema version {SCHEMA_VERSION + 1}.*upgrade"):
            read()
    assert path.exists()
