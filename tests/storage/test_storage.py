"""Model files, checkpoints, game files and the metrics file."""

import json
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

from agogo_dist.metrics.writer import MetricsWriter
from agogo_dist.storage import tensor_file
from agogo_dist.storage.game_files import GameFileWriter, count_positions
from agogo_dist.storage.layout import get_model_path, list_model_numbers
from agogo_dist.storage.model import read_model
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import write_atomic
from helpers.fixtures import CONNECT4, create_untrained_model, play_selfplay_games
from helpers.replay import write_games

GAMES = pa.concat_batches(play_selfplay_games(CONNECT4, 30))[:30]


def test_model_round_trips(tmp_path):
    model = replace(create_untrained_model(CONNECT4), number=3, steps=70)
    (tmp_path / "best.safetensors").write_bytes(model.encode())
    loaded = read_model(tmp_path)
    assert (str(loaded.game), loaded.number, loaded.steps) == (str(CONNECT4), 3, 70)
    assert loaded.architecture == model.architecture
    np.testing.assert_equal(loaded.weights, model.weights)


def test_any_corruption_of_model_is_detected(tmp_path, rng):
    content, path = create_untrained_model().encode(), tmp_path / "model"
    header = 8 + int.from_bytes(content[:8], "little")
    damaged = [b"", content[:5], content[:-1], safetensors.numpy.save({"x": np.zeros(1)})]
    for index in [*rng.integers(header - 8, size=150), *rng.integers(header, len(content), 20)]:
        damaged.append(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
    for each in damaged:
        path.write_bytes(each)
        with pytest.raises(AgogoError, match="damaged"):
            read_model(path)


def test_model_with_other_rules_version_or_newer_format_is_rejected(tmp_path, monkeypatch):
    path = tmp_path / "model"
    for owner, name, message in [
        (type(CONNECT4), "version", "version 9 of the rules"),
        (tensor_file, "FORMAT", "has format 9"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, 9)
            path.write_bytes(create_untrained_model(CONNECT4).encode())
        with pytest.raises(AgogoError, match=message):
            read_model(path)


def test_failed_atomic_write_leaves_only_the_old_file(tmp_path):
    write_atomic(tmp_path / "file", b"old")
    with pytest.raises(TypeError):
        write_atomic(tmp_path / "file", None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.fixture
def games_directory(tmp_path):
    game_writer = GameFileWriter(tmp_path / "games")
    game_writer.directory.mkdir()
    for start in (0, 10, 20):
        write_games(game_writer, GAMES[start : start + 10])
    return game_writer.directory


def test_duckdb_reads_game_files(games_directory):
    rows = duckdb.sql(
        f"select game, moves, positions from '{games_directory}/*.parquet' order by game"
    )
    expected = [(i, game["moves"], game["positions"]) for i, game in enumerate(GAMES.to_pylist())]
    assert rows.fetchall() == expected


def test_reopen_reads_only_the_game_files_in_the_window(games_directory):
    game_writer = GameFileWriter(games_directory)
    batches = game_writer.reopen(lambda seen: count_positions(GAMES[20:]) + 1, 1e9)
    assert (game_writer.header.games, game_writer.header.positions) == (30, count_positions(GAMES))
    assert pa.concat_batches(batches).drop_columns("game").equals(GAMES[10:])


@pytest.mark.parametrize("corrupt", [lambda x: x[:-9], lambda x: x[:3000] + b"????" + x[3004:]])
def test_corrupt_game_file_is_quarantined_with_warning(games_directory, corrupt):
    path, game_writer = games_directory / "000000000010.parquet", GameFileWriter(games_directory)
    path.write_bytes(corrupt(path.read_bytes()))
    assert sum(map(len, game_writer.reopen(lambda seen: seen, 1e9))) == 20
    assert path.name in game_writer.warnings[0]
    assert len(list(games_directory.parent.glob(f"damaged/*{path.name}"))) == 1


def test_corrupt_checkpoint_falls_back_to_previous(tmp_path):
    run, warnings = RunDirectory(tmp_path), []
    run.begin_launch({}, "", [])
    for steps in (1, 2, 3):
        run.save_checkpoint(steps, {"x": np.full(2, steps)})
    older, newest = sorted(run.learner.iterdir())
    newest.write_bytes(older.read_bytes()[:-1])
    assert run.load_checkpoint(warnings.append)[0] == 2
    assert newest.name in warnings[0]


def test_a_checkpoint_older_than_the_best_model_is_not_used(tmp_path):
    run = RunDirectory(tmp_path)
    run.begin_launch({}, "", [])
    run.save_checkpoint(10, {"x": np.zeros(1)})
    assert run.load_checkpoint(pytest.fail, min_steps=10)[0] == 10
    assert run.load_checkpoint(pytest.fail, min_steps=11) is None


def test_pruning_keeps_a_new_checkpoint_of_an_older_step_and_other_files(tmp_path):
    run = RunDirectory(tmp_path)
    run.begin_launch({}, "", [])
    (run.learner / "0-backup.safetensors").touch()
    for steps in (80, 90, 10):
        run.save_checkpoint(steps, {"x": np.zeros(1)})
    assert {"0-backup", f"{10:012d}"} <= {path.stem for path in run.learner.iterdir()}


def test_partially_written_last_record_is_dropped(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"steps": 1}\n{"ste')
    log = MetricsWriter(tmp_path)
    log.write({"kind": "gate", "steps": 2})
    log.close()
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["steps"] for line in lines] == [1, 2]


def save_games_individually(games_directory, max_bytes=1e9):
    game_writer = GameFileWriter(games_directory, max_bytes)
    for game in range(30):
        write_games(game_writer, GAMES[game : game + 1])
    return game_writer


def test_small_game_files_are_merged(tmp_path):
    save_games_individually(tmp_path)
    assert len(list(tmp_path.iterdir())) == 11
    assert pq.read_table(tmp_path)["moves"].to_pylist() == GAMES[:30]["moves"].to_pylist()


def test_crash_during_merge_duplicates_no_game(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda path, missing_ok: None)
        game_writer = GameFileWriter(tmp_path)
        for game in range(20):
            write_games(game_writer, GAMES[game : game + 1])
    assert len(pq.read_table(tmp_path)) == 39
    assert sum(map(len, GameFileWriter(tmp_path).reopen(lambda seen: seen, 1e9))) == 20
    assert pq.read_table(tmp_path)["game"].to_pylist() == list(range(20))


def test_oldest_games_are_deleted_at_size_limit(tmp_path):
    save_games_individually(tmp_path, 40_000)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 40_000
    kept = pq.read_table(tmp_path)["game"].to_pylist()
    assert 0 < kept[0] < 29
    assert kept == list(range(kept[0], 30))


def test_pruning_keeps_first_and_best_models_and_bounds_gaps(tmp_path):
    run = RunDirectory(tmp_path)
    run.begin_launch({}, "", [])
    for number in range(500):
        get_model_path(tmp_path, number).touch()
        run.prune_models(20)
    kept = list_model_numbers(tmp_path)
    assert (len(kept), kept[0], kept[-2:]) == (20, 0, [498, 499])
    assert max(np.diff(kept)) < 250
