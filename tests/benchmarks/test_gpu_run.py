"""benchmarks.gpu_run at a tiny size, so that GPU time is never spent on a typing error."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_gpu_benchmark_prints_every_figure(tmp_path):
    (positions := tmp_path / "positions.csv").write_text("set,moves,outcomes\nstart,,LLDWDLL\n")
    arguments = positions, ROOT / "tests/fixtures/format1/go", tmp_path, "--tiny"
    command = [sys.executable, "-m", "benchmarks.gpu_run", *arguments]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    for figure in ("connect_four self-play", "go_9x9 self-play", "positions/s", "600 simulations"):
        assert figure in output
    assert "score against the reference" in output
