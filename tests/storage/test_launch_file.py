"""`agogo stop`, against a process that holds a launch file and does not train."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from agogo_dist import AgogoError
from agogo_dist.cli.main import agogo
from agogo_dist.storage.launch_file import listen_for_stop, stop_launch
from agogo_dist.storage.layout import LAUNCH, MANIFEST
from agogo_dist.storage.run_directory import RunDirectory

PROGRAM = """
import os, pathlib, sys, time
from agogo_dist.storage.launch_file import listen_for_stop
run = pathlib.Path(sys.argv[1])
with listen_for_stop(run) as is_stop_requested:
    print(flush=True)
    while not is_stop_requested():
        time.sleep(0.01)
    time.sleep(0.1)
    exec(sys.argv[2])
"""


@contextmanager
def start_launch(run, on_stop="pass"):
    command = [sys.executable, "-c", PROGRAM, run, on_stop]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def test_stop_returns_after_the_launch_has_saved(tmp_path):
    with start_launch(tmp_path, "(run / 'saved').touch()"):
        result = CliRunner().invoke(agogo, ["stop", str(tmp_path)])
    assert (result.exit_code, result.output.splitlines()[-1]) == (0, f"{tmp_path} is saved.")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


@pytest.mark.parametrize("on_stop", ["sys.exit(1)", "os._exit(1)"], ids=["error", "crash"])
def test_a_launch_that_fails_while_stopping_is_an_error(on_stop, tmp_path):
    with start_launch(tmp_path, on_stop), pytest.raises(AgogoError, match="failed or was killed"):
        stop_launch(tmp_path, lambda: None)


def test_a_killed_launch_is_not_running_and_its_directory_is_usable(tmp_path):
    with start_launch(tmp_path):
        assert (tmp_path / LAUNCH).exists()
    with pytest.raises(AgogoError, match="is not running"):
        stop_launch(tmp_path, pytest.fail)
    assert not RunDirectory(tmp_path).choices


def test_a_request_to_an_earlier_launch_does_not_stop_the_next(tmp_path):
    (tmp_path / LAUNCH).write_text(f"{socket.gethostname()}\nstop\n")
    with listen_for_stop(tmp_path) as is_stop_requested:
        assert not is_stop_requested()


def test_a_launch_on_another_host_is_named_and_gets_no_request(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "head")
    with listen_for_stop(tmp_path) as is_stop_requested:
        monkeypatch.setattr(socket, "gethostname", lambda: "laptop")
        with pytest.raises(AgogoError, match="on the host head, and this is laptop"):
            stop_launch(tmp_path, pytest.fail)
        assert not is_stop_requested()


def test_a_finished_run_and_another_path_have_different_errors(tmp_path):
    (tmp_path / MANIFEST).touch()
    with pytest.raises(AgogoError, match="is not running"):
        stop_launch(tmp_path, pytest.fail)
    for path in (tmp_path / "missing", tmp_path / MANIFEST):
        with pytest.raises(AgogoError, match="is not a run directory"):
            stop_launch(path, pytest.fail)
