"""Runs with a network class that the user provides."""

import shutil
from pathlib import Path

import pytest

import agogo_dist
from helpers.launch import MINIMAL_OVERRIDES, run_launch

EXAMPLE = Path(__file__).parents[2] / "examples" / "my_net.py"
NET = "net=custom", "net._target_=my_net.TwoConvolutions", "net.width=8"


def test_custom_network_trains_and_loads_only_with_matching_code(tmp_path):
    code, directory = Path(shutil.copy(EXAMPLE, tmp_path)), tmp_path / "run"
    overrides = *NET, *MINIMAL_OVERRIDES, "learner.batch_size=16", "run.steps=5"
    assert run_launch(directory, "game=tictactoe", *overrides).endswith(f"--code {code}\n")
    assert agogo_dist.load(directory, [code]).analyze("B2").best
    with pytest.raises(agogo_dist.AgogoError, match="give it with --code"):
        agogo_dist.load(directory)
    with pytest.raises(agogo_dist.AgogoError, match="name the network's class"):
        agogo_dist.train(f"run.dir={directory}", "cluster.address=local", "run.steps=0")

    code.write_bytes(b"\xef\xbb\xbf" + code.read_bytes().replace(b"\n", b"\r\n"))
    assert agogo_dist.load(directory, [code]).analyze("B2").best
    code.write_text(EXAMPLE.read_text() + "raise SystemExit\n")
    with pytest.raises(agogo_dist.AgogoError, match="none of the files given is the same"):
        agogo_dist.load(directory, [code])
    assert agogo_dist.load(directory, [directory / "code" / "my_net.py"]).analyze("B2").best


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("planes, rows, columns = shape", "planes, rows = shape", r"my_net.py, line 12: planes, r"),
        ("output[:, -1].tanh()", "output[:, -1:]", r"should be \[\(3, 7\), \(3,\)\]"),
        ("class TwoConvolutions", "class Other", "does not define TwoConvolutions"),
        ("def forward", "def def", r"SyntaxError.*my_net.py, line"),
    ],
)
def test_error_in_custom_network_is_reported_before_ray_starts(
    old, new, message, tmp_path, monkeypatch
):
    (tmp_path / "my_net.py").write_text(EXAMPLE.read_text().replace(old, new))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(agogo_dist.AgogoError, match=message):
        agogo_dist.train(*NET, f"run.dir={tmp_path / 'run'}", "cluster.address=local")
    assert not (tmp_path / "run").exists()
