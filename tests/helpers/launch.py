"""Runs the launch command on a private Ray, and reads the run directory that it writes."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import psutil
import pyarrow.parquet as pq

COMMAND = [sys.executable, "-m", "agogo_dist.launch", "cluster.address=local"]
TIMEOUT_SECONDS = 150
QUICK_OVERRIDES = [
    *("selfplay.games=64", "search.simulations=8"),
    *("learner=adamw", "learner.batch_size=64", "learner.reuse=1"),
    *("gate.pairs=2", "gate.max_rounds=1", "gate.share=1"),
]
"""For runs whose playing strength does not matter."""
MINIMAL_OVERRIDES = [
    *("selfplay.workers=1", "inference.replicas=1", "selfplay.games=4", "search.simulations=2"),
    *("gate.pairs=1", "gate.max_rounds=1", "gate.simulations=1", "gate.rating_share=0"),
]
"""The least work that still involves all five roles."""


class Launch:
    """A launch subprocess. Its descendants inherit a unique id, by which they are found."""

    def __init__(self, directory, *overrides, prefix=(), stdout=None, logs=None):
        self.directory, self._id = directory, uuid.uuid4().hex
        self._log_path = (logs or directory.parent) / f"{self._id}.log"
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *COMMAND, f"run.dir={directory}", *overrides],
                stdout=stdout or log,
                stderr=log,
                cwd=directory.parent,
                # Ray's process titles would otherwise overwrite the environment.
                env=os.environ | {"AGOGO_TEST_LAUNCH_ID": self._id, "SPT_NOENV": "1"},
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.find_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    @property
    def output(self):
        return self._log_path.read_text()

    def finish(self, code=0):
        assert self.process.wait(TIMEOUT_SECONDS) == code, self.output
        assert "Traceback" not in self.output
        return self.output

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.process.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.2)

    def wait_for_training(self):
        """Wait until new games are played and trained on, and a candidate is gated."""
        gates, games = (
            len(read_records(self.directory, "gate")),
            get_latest_metric(self.directory, "games"),
        )
        self.wait_until(lambda: len(read_records(self.directory, "gate")) > gates + 1)
        self.wait_until(lambda: get_latest_metric(self.directory, "games") > games)

    def count_restarts(self):
        return sum(
            "restarting" in notice["text"] for notice in read_records(self.directory, "notice")
        )

    def find_actor(self, role):
        return self.find_processes(f"ray::{role}Actor")[0]

    def find_processes(self, title=""):
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("AGOGO_TEST_LAUNCH_ID") == self._id
            and title in " ".join(process.info["cmdline"] or [])
        ]


def run_launch(directory, *overrides, code=0, prefix=()):
    with Launch(directory, *overrides, prefix=prefix) as launch:
        return launch.finish(code)


def read_records(directory, kind):
    path = directory / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def get_latest_metric(directory, name):
    return (read_records(directory, "progress") or [{}])[-1].get(name, 0)


def assert_each_game_is_stored_once(directory):
    numbers = pq.read_table(directory / "games", columns=["game"])["game"].to_pylist()
    assert numbers == list(range(len(numbers)))
    return len(numbers)


def read_stored_games(directory):
    return pq.read_table(directory / "games")
