"""The manual's `sh` and `python` blocks, run with small budgets.

Blocks marked `shell` are not run here: they set up, need a cloud, or are long measurements.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.launch import MINIMAL_OVERRIDES

ROOT = Path(__file__).parents[2]
# Later pages of a group use the runs of earlier ones.
GROUPS = [
    ["README.md", "docs/training.md", "docs/commands.md", "docs/watching.md", "docs/export.md"],
    ["docs/go.md", "docs/games.md"],
    ["docs/tutorial.md", "docs/python.md", "docs/cluster.md"],
]
OVERRIDES = ["run.games=8", "learner.batch_size=64", "learner.reuse=1", *MINIMAL_OVERRIDES]
SUBSTITUTIONS = {
    r'"run\.minutes=\d+"': str(OVERRIDES)[1:-1],
    r"run\.minutes=\d+": " ".join(OVERRIDES),
    r"--games \d+": "--games 2",
    r"--simulations \d+": "--simulations 8",
    r"rollout:\d+": "rollout:8",
    # The server runs until it is killed.
    r"^agogo serve (.*)": r"read line < <(agogo serve \1 --port 0 & echo $! > pid); kill $(< pid)"
    r"; [[ $line = Serving* ]]",
}


def read_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_every_page_with_examples_is_in_a_group():
    pages = [str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    assert {page for page in pages if read_blocks(page)} == {
        page for group in GROUPS for page in group
    }


@pytest.mark.parametrize("pages", GROUPS, ids=lambda pages: pages[0])
def test_examples_exit_successfully(pages, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RAY_ADDRESS": "local"}
    for language, code in (block for page in pages for block in read_blocks(page)):
        for pattern, replacement in SUBSTITUTIONS.items():
            code = re.sub(pattern, replacement, code, flags=re.M)
        runner = [sys.executable] if language == "python" else ["bash", "-eo", "pipefail"]
        result = subprocess.run(
            [*runner, "-c", code], cwd=tmp_path, env=environment, input=b"", capture_output=True
        )
        assert result.returncode == 0, (code, result.stderr.decode())
