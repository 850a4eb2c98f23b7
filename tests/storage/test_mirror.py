"""Synchronizing a run with its mirror, and resuming from the mirror."""

import itertools
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agogo_dist import AgogoError
from agogo_dist.launch import prepare_job
from agogo_dist.storage import mirror as mirror_module
from agogo_dist.storage.mirror import Mirror
from agogo_dist.storage.model import read_model
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.files import quarantine_file
from helpers.fixtures import TICTACTOE, create_untrained_model
from helpers.runs import KALAH, begin_launch, create_stored_run, read_files

MODEL = create_untrained_model()
CHOICES = {"game": {"name": "tictactoe"}, "net": {"kind": "mlp", "blocks": 1, "width": 32}}


def begin_run(path, **choices):
    run = RunDirectory(path)
    with run.acquire_lock():
        run.begin_launch(CHOICES | choices, "", [])
        run.save_best(MODEL)
    return run


@pytest.fixture
def mirrored(tmp_path):
    run, mirror = begin_run(tmp_path / "run"), Mirror(str(tmp_path / "mirror"), tmp_path / "run")
    mirror.sync(run)
    return run, mirror


def test_sync_copies_additions_changes_and_deletions_and_keeps_unrelated_files(mirrored, tmp_path):
    run, mirror = mirrored
    (tmp_path / "mirror/notes.txt").write_text("mine")
    for steps in (1, 2, 3):
        with Mirror(mirror.uri, run.path).sync_in_background(run):
            run.save_checkpoint(steps, {"x": np.zeros(1)})
            run.save_best(replace(MODEL, number=steps))
    mirror.fetch(tmp_path / "new")
    assert read_files(tmp_path / "new") == read_files(run.path)
    assert (tmp_path / "mirror/notes.txt").read_text() == "mine"


def test_mirror_rejects_other_run_newer_state_and_unrelated_files(mirrored, tmp_path):
    run, mirror = mirrored
    with pytest.raises(AgogoError, match="holds another run"):
        mirror.check_run(begin_run(tmp_path / "other"))
    fork = begin_run(shutil.copytree(run.path, tmp_path / "fork"))
    mirror.sync(fork)
    for _ in range(3):  # behind the mirror, and then ahead of it on another branch
        with pytest.raises(AgogoError, match=r"holds training that .* lacks"):
            mirror.sync(run)
        run = begin_run(run.path)
    (tmp_path / "mirror/run.json").unlink()
    with pytest.raises(AgogoError, match="something other than a run"):
        mirror.check_run(run)


@pytest.mark.parametrize(("directory", "mirror"), [("run", "run/copy"), ("mirror/new", "mirror")])
def test_overlapping_run_and_mirror_are_rejected(directory, mirror, mirrored, tmp_path):
    with pytest.raises(AgogoError, match="must not overlap"):
        begin_launch(tmp_path / directory, f"run.mirror={tmp_path / mirror}")
    assert not (tmp_path / "mirror/new").exists()


def test_stored_mirror_applies_to_run_but_not_to_its_copy(tmp_path):
    def find_mirror(directory, *overrides):
        return prepare_job(("cluster.address=local", f"run.dir={directory}", *overrides)).mirror

    run = begin_run(tmp_path / "run", mirrors={str(tmp_path / "run"): str(tmp_path / "mirror")})
    assert find_mirror(run.path).uri == str(tmp_path / "mirror")
    assert find_mirror(run.path, "run.mirror=null") is None
    assert find_mirror(shutil.copytree(run.path, tmp_path / "copy")) is None


def test_slow_mirror_deletes_old_checkpoints(mirrored, tmp_path, monkeypatch):
    run, mirror = mirrored
    write, steps = mirror._remote.write_file, itertools.count()

    def write_slowly(name, content):
        for _ in range(2):
            run.save_checkpoint(next(steps), {"x": np.zeros(1)})
        write(name, content)

    write_slowly("run.json", (run.path / "run.json").read_bytes())
    monkeypatch.setattr(mirror._remote, "write_file", write_slowly)
    for _ in range(5):
        mirror.sync(run)
    assert len(list(tmp_path.glob("mirror/learner/*"))) == 1


def test_local_corruption_is_not_uploaded(mirrored, tmp_path):
    run, mirror = mirrored
    (game_file := run.games / "000000000000.parquet").write_bytes(b"games")
    mirror.sync(run)
    before = read_files(tmp_path / "mirror")
    (run.models / "000000.safetensors").write_bytes(b"truncated")
    with Mirror(mirror.uri, run.path).sync_in_background(run):
        quarantine_file(game_file)
    assert read_files(tmp_path / "mirror") == before


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run = RunDirectory(create_stored_run(tmp_path_factory.mktemp("original") / "run", TICTACTOE))
    run.save_checkpoint(5, {"x": np.zeros(1)})
    return run.path


@pytest.fixture
def copies(original, tmp_path):
    return [shutil.copytree(original, tmp_path / name) for name in ("run", "mirror")]


def flip_bits(path):
    content = path.read_bytes()
    middle = len(content) * 3 // 4 if path.suffix == ".safetensors" else 30
    path.write_bytes(content[:middle] + b"????" + content[middle + 4 :])


@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_bytes(b""), flip_bits])
def test_launch_restores_missing_and_corrupt_files(corrupt, copies, original):
    directory, mirror = copies
    newest = [max(directory.glob(f"{entry}/*")) for entry in ("models", "games", "learner")]
    for path in (directory / "best.safetensors", *newest):
        corrupt(path)
    job, warnings = begin_launch(directory, f"run.mirror={mirror}")
    job.mirror.sync(job.run)
    assert (job.best.number, "restored from the mirror: 4" in warnings[-1]) == (1, True)
    for copy in copies:
        for entry in ("games", "learner"):
            assert read_files(copy / entry) == read_files(original / entry)
        assert [read_model(path).number for path in sorted(copy.glob("models/*"))] == [0, 1]


def test_files_corrupted_or_deleted_during_launch_stay_in_mirror(copies, original):
    directory, mirror = copies
    with Mirror(str(mirror), directory).sync_in_background(RunDirectory(directory)):
        for path in [*directory.glob("games/*"), *directory.rglob("0*5.safetensors")]:
            path.write_bytes(b"damaged")
        (directory / "best.safetensors").write_bytes(b"damaged")
        for path in directory.glob("models/*"):
            path.unlink()
    assert read_files(mirror) == read_files(original)


@pytest.mark.parametrize("override", ["learner.batch_size=0", "game=connect4", "net.width=64"])
def test_invalid_setting_is_rejected_before_fetch(override, copies, tmp_path, capsys):
    with pytest.raises(AgogoError, match=r"batch_size=0|new/run is a run with"):
        begin_launch(tmp_path / "new/run", f"run.mirror={copies[1]}", override)
    assert not (tmp_path / "new").exists()
    assert "Fetching" not in capsys.readouterr().out


def test_run_resumes_from_mirror_with_corrupt_best_model(copies, tmp_path):
    (copies[1] / "best.safetensors").write_bytes(b"")
    begin_launch(tmp_path / "new", f"run.mirror={copies[1]}")
    assert read_model(tmp_path / "new").number == 1


def test_mirrored_custom_game_resumes_with_its_unfetched_copy(tmp_path):
    begin_launch(tmp_path / "mirror", f"game.path={KALAH}")
    copy = tmp_path / "run/code/kalah.py"
    job, _ = begin_launch(
        tmp_path / "run", f"run.mirror={tmp_path / 'mirror'}", f"game.path={copy}"
    )
    assert (job.run.path, job.run.totals.launches) == (tmp_path / "run", 2)
    assert [code.path for code in job.code] == [str(copy)]


def test_any_exception_in_the_sync_thread_is_reported(mirrored, monkeypatch):
    run, mirror = mirrored
    monkeypatch.setattr(mirror_module, "SYNC_INTERVAL_SECONDS", 0.0)
    attempts = threading.Semaphore(0)

    def fail(*_):
        attempts.release()
        raise KeyError("client bug")

    monkeypatch.setattr(mirror, "_sync_entry", fail)
    with pytest.raises(RuntimeError) as caught, mirror.sync_in_background(run):
        assert attempts.acquire(timeout=60)
        raise RuntimeError("the first cause")
    assert "KeyError: 'client bug'" in mirror.warnings[0]
    assert "KeyError: 'client bug'" in caught.value.__notes__[0]


def test_a_stalled_store_does_not_block_the_exit(mirrored, monkeypatch):
    run, mirror = mirrored
    monkeypatch.setattr(mirror_module, "STALL_TIMEOUT_SECONDS", 0.01)
    release = threading.Event()
    monkeypatch.setattr(mirror, "_sync_entry", lambda *_: release.wait(60))
    with pytest.raises(AgogoError, match="no upload finished"), mirror.sync_in_background(run):
        pass
    release.set()
