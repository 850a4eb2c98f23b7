"""Invalid input is rejected before Ray starts, with no change on disk."""

import socket

import pytest

from agogo_dist import AgogoError, train
from agogo_dist.distributed import cluster
from agogo_dist.storage.run_directory import RunDirectory
from helpers.fixtures import CONNECT4, create_untrained_model
from helpers.launch import run_launch
from helpers.runs import KALAH


@pytest.fixture(autouse=True)
def forbid_ray(monkeypatch):
    monkeypatch.setattr(cluster, "connect_ray", lambda *_: pytest.fail("Ray was started"))


@pytest.fixture
def run(tmp_path):
    run = RunDirectory(tmp_path / "run")
    with run.acquire_lock():
        net = {"kind": "mlp", "blocks": 1, "width": 32}
        run.begin_launch({"game": {"name": "connect4", **CONNECT4.settings}, "net": net}, "", [])
        run.save_best(create_untrained_model(CONNECT4))
    return run


def assert_rejected(directory, overrides, message):
    def read_contents():
        return {path: path.is_file() and path.read_bytes() for path in directory.parent.rglob("*")}

    before = read_contents()
    with pytest.raises(AgogoError, match=message):
        train("cluster.address=local", f"run.dir={directory}", *overrides.split())
    assert read_contents() == before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("learner.batchsize=3", "unknown key learner.batchsize; did you mean learner.batch_size"),
        ("lerner.batch_size=3", "unknown key lerner.batch_size; did you mean learner.batch_size"),
        ("game.colums=3", "unknown key game.colums; did you mean game.columns"),
        ("game=chess", r"unknown game 'chess' \(known: .*connect4"),
        ("net=transformer", "unknown net 'transformer'"),
        ("learner.batch_size=0", "learner.batch_size=0: it should be greater"),
        ("learner.batch_size=many", "learner.batch_size=many: it should be a valid integer"),
        ("learner.batch_size=1.5", "learner.batch_size=1.5"),
        ("gate.threshold=1.5", "gate.threshold=1.5: it should be less"),
        ("search.simulations=0", "self-play needs at least 1"),
        ("net=mlp inference.cuda_int8=true", "cuda_int8 needs net=resnet"),
        ("run.minutes=-1", "run.minutes=-1"),
        ("run.minutes=nan", "run.minutes=nan"),
        ("seed=-1", "seed=-1"),
        ("gate=3", "gate=3"),
        ("run=3", "run"),
        ("game=mnk game.rows=3 game.columns=4 game.k=5", "no line of 5 fits"),
        ("game=mnk game.rows=1000000", "game.rows=1000000: it should be less than or equal to 25"),
        ("connect4", "expected KEY=VALUE"),
        ("seed=[1", "cannot read"),
        ("seed=${nothing}", "cannot read"),
        ("selfplay.workers=9000", "need at least .* GiB of memory"),
        ("selfplay.games=60000 search.simulations=900000", "need at least .* GiB of memory"),
        ("net=resnet net.blocks=100 net.width=4096", "need at least .* GiB of memory"),
        ("run.init=s3://bucket/run", "expected a local path"),
        ("net=custom", "name the network's class"),
        ("net._target_=absent.Net", "found no such module"),
    ],
)
def test_invalid_setting_is_rejected(overrides, message, tmp_path):
    assert_rejected(tmp_path / "new", overrides, message)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("game=tictactoe", "a run with game.name=connect4, and cannot resume with tictactoe"),
        ("game.rows=5", "a run with game.rows=6"),
        ("game=connect4 game.k=3", "a run with game.k=4"),
        ("game.path=kalah.py", "unknown key game.path"),
        ("net=resnet", "a run with net.kind=mlp"),
        ("net.plain=true", "a run with net.plain=False"),
        ("net.arguments.width=64 run.steps=0", "cannot be set directly"),
        ("+net={arguments:{width:64}}", "unknown net"),
        ("net.target=other.Net", "cannot be set directly"),
        ("net._target_=json.JSONDecoder", "a run with net.kind=mlp"),
    ],
)
def test_resume_with_different_game_or_network_is_rejected(overrides, message, run):
    assert_rejected(run.path, overrides, message)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("learner.batch_size=0", "learner.batch_size=0"),
        ("game=komi run.init={run}", "does not fit"),
        ("net._target_=my_net.TwoConvolutions net.depth=1", "TypeError"),
    ],
)
def test_invalid_setting_is_rejected_before_joining_a_cluster(overrides, message, run, monkeypatch):
    monkeypatch.setattr(cluster, "choose_address", lambda _: ("127.0.0.1:1", "a cluster"))
    monkeypatch.syspath_prepend(KALAH.parent)
    assert_rejected(run.path.with_name("new"), overrides.format(run=run.path), message)


def test_locked_directory_is_rejected(run):
    with run.acquire_lock():
        assert run_launch(run.path, code=1) == f"error: {run.path} is in use by another launch\n"


@pytest.mark.parametrize("name", ["thesis.tex", "config.yaml", "best.safetensors"])
def test_directory_with_unrelated_files_is_rejected(name, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / name).write_text("user data")
    assert_rejected(tmp_path / "work", "", "holds something other than a run")
    assert_rejected(tmp_path / "work" / name, "", "holds something other than a run")


def test_corrupt_or_missing_manifest_is_rejected(run):
    (run.path / "run.json").write_bytes((run.path / "run.json").read_bytes()[:-9])
    assert_rejected(run.path, "", "run.json is damaged.*run.init=")
    (run.path / "run.json").unlink()
    assert_rejected(run.path, "", "has models but no run.json.*run.init=")


def test_manifest_that_differs_from_model_is_rejected(run):
    run.choices["game"]["rows"] = 5
    run.save_totals()
    assert_rejected(run.path, "", "a run with game.rows=6, and cannot resume with 5")


def test_trained_run_without_intact_model_is_rejected(run):
    run.totals.promotions = 1
    run.save_totals()
    for path in run.path.rglob("*.safetensors"):
        path.write_bytes(b"")
    assert_rejected(run.path, "", "has no intact model")


def test_address_precedence_is_setting_then_environment_then_running_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert cluster.choose_address(None)[0] == "local"
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        running, named = (f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second))
        (tmp_path / "ray").mkdir()
        (tmp_path / "ray" / "ray_current_cluster").write_text(running)
        assert cluster.choose_address(None)[0] == running
        monkeypatch.setenv("RAY_ADDRESS", named)
        assert cluster.choose_address(None)[0] == named
        assert cluster.choose_address("local")[0] == "local"
    with pytest.raises(AgogoError, match="no Ray cluster is listening"):
        cluster.choose_address(None)
    monkeypatch.delenv("RAY_ADDRESS")
    assert cluster.choose_address(None)[0] == "local"  # the file is stale
