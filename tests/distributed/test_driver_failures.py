"""Losing the driver, its terminal, its disk or its whole machine."""

import shutil
import signal
import subprocess
import time
import urllib.request

import psutil
import pytest
from pyarrow import fs

import agogo_dist
from agogo_dist.storage.layout import list_model_numbers
from agogo_dist.storage.run_directory import RunDirectory
from helpers.isolation import require_programs, run_isolated
from helpers.launch import (
    QUICK_OVERRIDES,
    Launch,
    assert_each_game_is_stored_once,
    read_records,
    run_launch,
)

# Kills the driver and the replay actor during a checkpoint, once another and games are saved.
KILL_IN_SAVE = """
import os, pathlib, signal, sys
driver_pid = int(os.environ.setdefault("DRIVER_PID", str(os.getpid())))
def kill_in_save(event, arguments):
    if event == "os.rename" and "/learner/" in str(arguments[0]):
        run = pathlib.Path(arguments[0]).parents[1]
        if any(run.glob("learner/*.safetensors")) and any(run.glob("games/*.parquet")):
            os.truncate(arguments[0], 100)
            os.kill(driver_pid, signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill_in_save)
"""


def test_a_driver_killed_in_a_save_leaves_no_process_and_resumes_past_damage(tmp_path, monkeypatch):
    directory = tmp_path / "run"
    (tmp_path / "sitecustomize.py").write_text(KILL_IN_SAVE)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        with Launch(directory, "game=tictactoe", *QUICK_OVERRIDES) as launch:
            launch.finish(code=-signal.SIGKILL)
            assert not psutil.wait_procs(launch.find_processes(), timeout=20)[1]
    models, progress = list_model_numbers(directory), read_records(directory, "progress")
    old_enough = [each["games"] for each in progress if each["time"] < progress[-1]["time"] - 15]
    assert assert_each_game_is_stored_once(directory) >= max([1, *old_enough])

    damaged = [max(directory.glob(f"{part}/0*")) for part in ("learner", "games")]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:-50])
    output = run_launch(directory, "run.steps=5")
    assert all(f"{path} is damaged" in output for path in damaged)
    assert list_model_numbers(directory)[: len(models)] == models
    assert not list(directory.rglob("*.partial"))
    assert_each_game_is_stored_once(directory)


@run_isolated
def test_a_full_disk_is_a_clear_stop_and_what_was_saved_opens(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "small", disk], check=True)
    with Launch(disk / "run", "game=tictactoe", *QUICK_OVERRIDES, logs=tmp_path) as launch:
        for part in ("games/*.parquet", "learner/*.safetensors"):
            launch.wait_until(lambda part=part: list(disk.glob(f"run/{part}")))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(100 * 2**20))
        assert "is full" in launch.finish(code=1).splitlines()[-1]
    assert assert_each_game_is_stored_once(disk / "run")
    assert RunDirectory(disk / "run").load_checkpoint(pytest.fail)
    assert agogo_dist.load(disk / "run").analyze().best


@run_isolated
def test_a_lost_head_resumes_from_its_mirror_on_s3(tmp_path, monkeypatch):
    require_programs("minio")
    for name in ("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD", "AWS_ACCESS_KEY_ID"):
        monkeypatch.setenv(name, "test-secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    monkeypatch.setenv("MINIO_UPDATE", "off")
    (tmp_path / "s3" / "bucket").mkdir(parents=True)
    subprocess.Popen(["minio", "server", "--quiet", "--address=127.0.0.1:9000", tmp_path / "s3"])
    options = "?endpoint_override=127.0.0.1:9000&scheme=http&region=us-east-1"
    while not is_responding("http://127.0.0.1:9000/minio/health/cluster"):
        time.sleep(0.2)
    bucket, directory = fs.FileSystem.from_uri(f"s3://bucket{options}")[0], tmp_path / "run"

    def list_mirrored(part):
        return bucket.get_file_info(fs.FileSelector(f"bucket/all/run/{part}", True))

    monkeypatch.setenv("AGOGO_MIRRORS", f"s3://bucket/all{options}")  # as the cloud files do
    with Launch(
        directory, "game=mnk", "game.rows=3", "game.columns=4", "game.k=3", *QUICK_OVERRIDES
    ) as launch:
        launch.wait_until(lambda: len(list_mirrored("models")) > 1 and list_mirrored("games"))
        before = read_records(directory, "progress")[-1]
    shutil.rmtree(directory)

    monkeypatch.delenv("AGOGO_MIRRORS")
    uri = f"s3://test-secret:test-secret@bucket/all/run{options}"
    output = run_launch(directory, f"run.mirror={uri}", "run.steps=5")
    assert "Resuming mnk rows=3 columns=4" in output
    assert RunDirectory(directory).totals.promotions >= 1
    assert RunDirectory(directory).totals.seconds > before["seconds"]
    assert_each_game_is_stored_once(directory)
    for part in ("games", "models", "learner"):
        assert sorted(each.base_name for each in list_mirrored(part)) == sorted(
            path.name for path in (directory / part).iterdir()
        )
    assert "secret" not in output + "".join(path.read_text() for path in directory.glob("[cr]*.*"))


def is_responding(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)
    except OSError:
        return None
