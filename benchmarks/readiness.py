"""How long each command takes to respond, once compiled. The run is given a week of metrics.

python -m benchmarks.readiness GO_RUN
"""

import json
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.runs import AGOGO
from benchmarks.timing import Stopwatch

WEEK_SECONDS = 7 * 24 * 3600
REPORTS, CANDIDATES, RATED = WEEK_SECONDS // 5, 3000, 500


def write_week_of_metrics(source, run):
    """A real progress record every five seconds, which is more than a run logs."""
    rng, lines = np.random.default_rng(0), (source / "metrics.jsonl").read_text().splitlines()
    last = {record["kind"]: record for record in map(json.loads, lines)}
    records = [last["progress"] | {"seconds": 5 * i, "steps": i} for i in range(REPORTS)]
    for i in range(1, CANDIDATES + 1):
        fields = {"seconds": WEEK_SECONDS * i / CANDIDATES, "candidate_steps": i, "best": i}
        records.append(last["gate"] | fields | {"promoted": True})
    names = ["random", *(f"model {i * CANDIDATES // RATED}" for i in range(1, RATED + 1))]
    for i in range(1, len(names)):
        for other in (i - 1, rng.integers(i)):
            wins = int(rng.binomial(128, 1 / (1 + 10 ** ((other - i) / 100))))
            result = {"wins": wins, "draws": 0, "losses": 128 - wins}
            records.append(last["rating"] | result | {"first": names[i], "second": names[other]})
    (run / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def measure_time_to_output(arguments, marker, text=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Stopwatch() as watch:
        process = subprocess.Popen([AGOGO, *map(str, arguments)], **pipes)
        process.stdin.write(text)
        process.stdin.close()
        line = next(line for line in process.stdout if marker in line)
        if arguments[0] == "serve":
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            json.load(opener.open(f"{line.split()[3]}api/run"))
    process.kill()
    process.wait()
    return watch.seconds


if __name__ == "__main__":
    with TemporaryDirectory() as temp:
        run = shutil.copytree(source := Path(sys.argv[1]), Path(temp, "run"))
        write_week_of_metrics(source, run)
        cases = {
            "--help": (["--help"], "Usage"),
            "play, to its first move": (
                ["play", run, "--seat=second", "--strength=medium"],
                "plays",
            ),
            "gtp, to its first move": (["gtp", run, "--simulations=32"], "=", "genmove b\n"),
            "report": (["report", run], "Wrote"),
            "serve, to the charts' data": (["serve", run, "--port=0"], "Serving"),
        }
        for name, case in cases.items():
            seconds = [measure_time_to_output(*case) for _ in range(4)]
            print(f"{name}: {np.median(seconds[1:]):.2f} s")
