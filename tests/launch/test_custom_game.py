"""Runs of a custom game, and transfer of a network to another board size."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import agogo_dist
from agogo_dist import AgogoError
from agogo_dist.config.network import NetConfig
from agogo_dist.games.go import Go
from agogo_dist.games.registry import create_game
from agogo_dist.launch import prepare_job
from agogo_dist.storage.model import read_model
from agogo_dist.utils.user_code import UserCode
from helpers.fixtures import create_untrained_model
from helpers.launch import MINIMAL_OVERRIDES, read_records, read_stored_games, run_launch
from helpers.runs import FORMAT_1_RUNS, KALAH, begin_launch, create_stored_run


def test_resume_rejects_missing_or_edited_game_file(tmp_path):
    file, directory = Path(shutil.copy(KALAH, tmp_path / "my kalah.py")), tmp_path / "run"
    create_stored_run(directory, create_game("custom", UserCode.read(file)))
    assert agogo_dist.load(directory, [file]).analyze("3 4").best
    with pytest.raises(AgogoError, match="give it with --code"):
        agogo_dist.load(directory)

    file.write_text(file.read_text().replace("6, 4", "6, 3"))
    resume = "cluster.address=local", f"run.dir={directory}", "run.steps=1"
    with pytest.raises(AgogoError, match=r"add game.path=my kalah.py"):
        agogo_dist.train(*resume)
    with pytest.raises(AgogoError, match="has changed since"):
        agogo_dist.train(*resume, f"game.path={file}")
    assert prepare_job((*resume, f"game.path={directory / 'code' / file.name}")).best.number == 1


def test_game_and_network_files_with_the_same_name_are_both_stored(tmp_path, monkeypatch):
    directory, game_path = tmp_path / "run", shutil.copy(KALAH, tmp_path / "mine.py")
    (tmp_path / "networks").mkdir()
    shutil.copy(FORMAT_1_RUNS / "kalah/code/kalah_net.py", tmp_path / "networks/mine.py")
    monkeypatch.syspath_prepend(tmp_path / "networks")
    target = "net._target_=mine.Perceptron"
    begin_launch(directory, f"game.path={game_path}", target, "net.width=4")
    assert agogo_dist.load(directory, list(directory.glob("code/*"))).analyze("3", 0).best

    game_copy = directory / "code/game_mine.py"
    with pytest.raises(AgogoError, match=f"game.path={game_copy} for the run's copy"):
        begin_launch(directory, target)
    monkeypatch.syspath_prepend(directory / "code")
    begin_launch(directory, f"game.path={game_copy}", target)
    assert sorted(path.name for path in directory.glob("code/*")) == ["game_mine.py", "mine.py"]


def test_go_starts_from_a_network_of_another_board_size(tmp_path):
    small = create_untrained_model(Go(size=3), NetConfig("resnet", blocks=1, width=8), seed=5)
    (tmp_path / "small").write_bytes(small.encode())
    directory, init = tmp_path / "run", f"run.init={tmp_path / 'small'}"
    with pytest.raises(AgogoError, match="does not fit"):
        agogo_dist.train("cluster.address=local", f"run.dir={directory}", "game=komi", init)
    limits = "run.games=32", "learner.batch_size=32"
    run_launch(directory, "game.size=5", init, *MINIMAL_OVERRIDES, *limits)
    first = read_model(directory / "models/000000.safetensors")
    assert all(np.array_equal(first.weights[name], value) for name, value in small.weights.items())
    assert {"ownership_loss", "score_loss"} <= set().union(*read_records(directory, "progress"))
    assert len(set(read_stored_games(directory)["variant"].to_pylist())) > 3
