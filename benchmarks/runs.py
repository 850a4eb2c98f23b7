"""Launching real runs for the benchmarks, and reading their logs."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

AGOGO = str(Path(sys.executable).with_name("agogo"))


def start_launch(directory, *overrides, checkout=None):
    """`checkout` is another copy of this project, with its own `.venv`."""
    python = checkout / ".venv/bin/python" if checkout else sys.executable
    command = [python, "-m", "agogo_dist.launch", "cluster.address=local"]
    return subprocess.Popen(
        [*command, f"run.dir={directory}", *overrides], stdout=subprocess.DEVNULL, cwd=checkout
    )


def run_launch(directory, *overrides, checkout=None):
    """Returns the CPU seconds that the whole machine spent meanwhile."""
    before = _get_busy_seconds()
    if start_launch(directory, *overrides, checkout=checkout).wait():
        sys.exit(f"the launch with {' '.join(overrides)} failed")
    return _get_busy_seconds() - before


@contextmanager
def create_temporary_run(*overrides):
    """The directory of a run that is then deleted."""
    with TemporaryDirectory() as temp:
        run_launch(temp, *overrides)
        yield Path(temp)


def measure_selfplay(seconds, *overrides):
    """Simulations and network evaluations a second, over at least `seconds`, with no learning."""
    with TemporaryDirectory() as directory:
        process, active = start_launch(directory, *overrides, "learner.reuse=1e-9"), []
        while not active or active[-1]["seconds"] - active[0]["seconds"] < seconds:
            if process.poll() is not None:
                sys.exit(f"the launch with {' '.join(overrides)} failed")
            time.sleep(0.5)
            active = [record for record in read_progress(Path(directory)) if record["simulations"]]
        process.send_signal(signal.SIGINT)
        process.wait()
    first, *_, last = active
    elapsed = last["seconds"] - first["seconds"]
    return [(last[name] - first[name]) / elapsed for name in ("simulations", "evaluations")]


def read_records(directory, kind):
    path = directory / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def read_progress(directory):
    return read_records(directory, "progress")


def find_best_model_at(directory, seconds):
    """The newest kept model that had been promoted by then."""
    gates = [gate for gate in read_records(directory, "gate") if gate["seconds"] <= seconds]
    number = max([0, *(gate["best"] for gate in gates)])
    return max(path for path in directory.glob("models/*") if int(path.stem) <= number)


def describe_cpu_usage(directory, cpu_seconds):
    last = read_progress(directory)[-1]
    return (
        f"{last['games']:,} games, {last['steps']:,} steps, {cpu_seconds:.0f} CPU seconds,"
        f" {last['compute_seconds'] / cpu_seconds:.1%} of them in networks and search"
    )


def _get_busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
