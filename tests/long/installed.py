"""The committed code, built as a wheel from a git URL, and run outside the checkout.

pytest tests/long/installed.py
"""

import subprocess
import sys
from pathlib import Path

import pytest

from helpers.launch import run_launch

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_installed_wheel_trains_outside_the_checkout(tmp_path, monkeypatch):
    site = tmp_path / "site"
    install = "pip", "install", "--quiet", "--no-deps", f"--target={site}", f"git+{ROOT.as_uri()}"
    subprocess.run([sys.executable, "-m", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    run_launch(tmp_path / "run", "game=tictactoe", "run.steps=2")
    assert list(site.rglob("*.nbi"))  # so this copy is what ran
    assert (site / "agogo_dist/web/static/index.html").exists()
