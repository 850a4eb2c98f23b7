"""Launching inside a Hydra application, on Windows, and under Ctrl-C."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.version import getbase

from agogo_dist import AgogoError, train
from agogo_dist.config.compose import compose_choices
from agogo_dist.distributed import cluster

# Ctrl-C arrives during an import that, like NumPy's, turns any exception into an ImportError.
INTERRUPTED_IMPORT = """
import runpy, signal, sys
from agogo_dist.cli import entry
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException as error:
                raise ImportError(name) from error
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
sys.argv[1:] = {arguments!r}
{statement}
"""
LAUNCH = "runpy.run_module('agogo_dist.launch', run_name='__main__')"


def test_calling_hydra_application_keeps_its_state(tmp_path, monkeypatch):
    (tmp_path / "application.yaml").write_text("answer: 42")
    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    ConfigStore.instance().store("config", {"schema_key": 1})
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.2"):
        assert compose_choices(("seed=3",)) == {"run": {}, "seed": 3}
        with pytest.raises(AgogoError, match=r"unknown key learner\.batchsize"):
            train("learner.batchsize=1", f"run.dir={tmp_path / 'run'}")
        assert hydra.compose("application").answer == 42
        assert str(getbase()) == "1.2"


def test_windows_error_suggests_wsl_before_any_posix_import():
    program = "import signal, sys; from agogo_dist.launch import main; del signal.SIGHUP;"
    program += " sys.platform = 'win32'; main()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "WSL" in result.stderr


@pytest.mark.parametrize(
    ("statement", "arguments", "module"),
    [
        (LAUNCH, ["--cfg"], "hydra"),
        (LAUNCH, ["--cfg"], "numpy"),
        ("entry.main()", ["--help"], "click"),
        ("entry.main()", ["play", "model"], "numpy"),
    ],
)
def test_ctrl_c_during_import_prints_one_line(statement, arguments, module):
    program = INTERRUPTED_IMPORT.format(statement=statement, arguments=arguments, module=module)
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (128 + signal.SIGINT, "interrupted\n")


def test_ctrl_c_while_ray_starts_is_acknowledged_and_begins_no_run(tmp_path, monkeypatch, capfd):
    events = []

    @contextmanager
    def connect(*_):
        for _ in range(3):
            signal.raise_signal(signal.SIGINT)
        try:
            yield
        finally:
            events.append("shut down")

    monkeypatch.setattr(cluster, "connect_ray", connect)
    with pytest.raises(KeyboardInterrupt):
        train("game=tictactoe", "cluster.address=local", f"run.dir={tmp_path}")
    assert (events, capfd.readouterr().err) == (["shut down"], "Stopping...\n")
    assert not (tmp_path / "run.json").exists()
