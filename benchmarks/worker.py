"""One 9 x 9 Go worker with a GPU's search settings, against another checkout's.

    python -m benchmarks.worker BASELINE_CHECKOUT

Each side launches a run with a negligible network and no learning. Leaves are counted per second of
the worker process's CPU time, and bytes are all that it reads and writes. The baseline needs its
own .venv.
"""

import math
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil

from agogo_dist.config.defaults import Hardware
from agogo_dist.config.resolve import resolve_settings
from agogo_dist.games.registry import create_game
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.selfplay import worker
from agogo_dist.storage.game_files import count_positions
from benchmarks.runs import read_progress, start_launch

GAME_COUNT = 512
PRESET = {"opening_moves": 4, "full_share": 0.33, "decided_at": 0.9}
OVERRIDES = [
    *("game=go", "search.simulations=64", "selfplay.workers=1", f"selfplay.games={GAME_COUNT}"),
    *("net=mlp", "net.blocks=0", "net.width=16", "learner.reuse=1e-9"),
]


def sample_worker(launch, directory, game_count):
    """Leaves, CPU seconds and bytes at the first progress record with `game_count` games."""
    while not (records := read_progress(directory)) or records[-1]["games"] < game_count:
        if launch.poll() is not None:
            sys.exit("the launch failed")
        time.sleep(0.05)
    for process in psutil.Process(launch.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "ray::selfplay" in " ".join(process.cmdline()).lower():
                io = process.io_counters()
                usage = sum(process.cpu_times()[:2]), io.read_chars + io.write_chars
                return np.array([records[-1]["evaluations"], *usage]), records[-1]["games"]
    sys.exit("the launch has no worker process")


def measure_worker(checkout):
    """Leaves a CPU second and bytes a leaf, over several generations of games."""
    with TemporaryDirectory() as directory:
        launch = start_launch(directory, *OVERRIDES, checkout=checkout)
        first, game_count = sample_worker(launch, Path(directory), GAME_COUNT)
        time.sleep(25)  # progress records lag the counters by up to a task
        last, _ = sample_worker(launch, Path(directory), game_count + 4 * GAME_COUNT)
        launch.send_signal(signal.SIGINT)
        launch.wait()
    leaves, seconds, byte_count = last - first
    return leaves / seconds, byte_count / leaves


def count_simulations_before_first_step(game_count=None):
    """With a GPU's defaults, until this worker alone has earned the learner a batch."""
    game, rng = create_game("go", size=9), np.random.default_rng(0)
    settings = resolve_settings({"game": {}, "selfplay": PRESET}, game, Hardware(16, 1))
    outputs = rng.normal(0, 0.3, (16_384, game.encoding.moves + 1)).astype(np.float32)
    predictor = CachedPredictor(game, lambda rows: lambda: InferenceResult(outputs[: len(rows)]))
    config = replace(settings.selfplay, games=game_count or settings.selfplay.games)
    selfplay = worker.SelfPlayWorker(game, predictor, settings.search, config, rng)
    position_count = math.ceil(settings.learner.batch_size / settings.learner.reuse)
    while position_count > 0:
        if (games := selfplay.play(0)) is not None:
            position_count -= count_positions(games)
    return selfplay.simulations


def main(baseline):
    count = count_simulations_before_first_step()
    with patch.object(worker, "INITIAL_FRACTION", 1):
        old_count = count_simulations_before_first_step(1024)
    print(f"simulations before the first step: {count:,}, {count / old_count:.2f} times those")
    print(f"  with 1,024 games that all start at once, as in 6debb18 ({old_count:,})")
    old_rate, old_bytes = measure_worker(baseline)
    rate, byte_count = measure_worker(None)
    print(f"leaves a CPU second: {rate:,.0f} against {old_rate:,.0f}, {rate / old_rate:.2f} times")
    ratio = byte_count / old_bytes
    print(f"bytes a leaf: {byte_count:.0f} against {old_bytes:.0f}, {ratio:.2f} times")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
