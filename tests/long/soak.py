"""Connect Four with two learner replicas and two shards, and kills at random times.

SOAK_MINUTES=20 pytest -s tests/long/soak.py
"""

import os
import time
from contextlib import suppress
from itertools import pairwise
from statistics import mean

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import agogo_dist
from agogo_dist.storage.layout import get_model_path, list_model_numbers
from helpers.launch import Launch, assert_each_game_is_stored_once, get_latest_metric, read_records

ROLES = ["SelfPlay", "Inference", "Replay", "Coordinator", "Learner", "Evaluator"]
MINUTES = float(os.environ.get("SOAK_MINUTES", 20))
KILLS, WINDOW_MEGABYTES = max(len(ROLES), round(1.5 * MINUTES)), 2 * MINUTES


def measure_megabytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().uss
    return total / 2**20


def read_saved_games(directory):
    while True:
        with suppress(OSError, pa.ArrowException):  # shards are being merged
            return pq.read_table(directory / "games", columns=["game", "moves"])


def test_soak(tmp_path, rng):
    directory, memory, early, seen = tmp_path / "run", [], None, []
    kills = sorted(rng.uniform(40, 60 * MINUTES - 40, KILLS))
    killed_roles = rng.permutation(KILLS) % len(ROLES)
    overrides = "game=connect4", f"run.minutes={MINUTES}", f"buffer.megabytes={WINDOW_MEGABYTES}"
    overrides += "learner.replicas=2", "buffer.shards=2", "selfplay.workers=2", "seed=1"
    with Launch(directory, *overrides) as launch:
        started = time.monotonic()
        while (age := time.monotonic() - started) < 60 * MINUTES - 10 and not launch.process.poll():
            actors = [launch.find_processes(f"ray::{role}Actor") for role in ROLES]
            is_full = get_latest_metric(directory, "window_bytes") > 0.9 * WINDOW_MEGABYTES * 2**20
            if kills and age >= kills[0] and all(actors):
                seen.append(read_saved_games(directory))
                rng.choice(actors[killed_roles[-len(kills)]]).kill()
                del kills[0]
                launch.wait_until(lambda: launch.count_restarts() == KILLS - len(kills))
            elif is_full and all(actors):
                memory.append(measure_megabytes(launch.find_processes()))
            if not early and age > 60 * MINUTES / 10:
                early = get_model_path(directory, list_model_numbers(directory)[-1]).read_bytes()
            time.sleep(3)
        launch.finish()

    assert launch.count_restarts() == KILLS
    assert assert_each_game_is_stored_once(directory) == get_latest_metric(directory, "games")
    final = read_saved_games(directory)
    assert all(final.take(earlier["game"]).equals(earlier) for earlier in seen)
    third = len(memory) // 3
    growth = mean(memory[-third:]) / mean(memory[:third])
    (tmp_path / "early").write_bytes(early)
    result = agogo_dist.match(directory, tmp_path / "early", games=400, simulations=32)
    progress = [
        record for record in read_records(directory, "progress") if record["samples_per_second"]
    ]
    pause = max(b["seconds"] - a["seconds"] for a, b in pairwise(progress))
    print(f"\n{len(final):,} games; longest gap between reports with training: {pause:.0f} s")
    print(f"memory: {mean(memory):.0f} MB, last third {growth:.3f} times the first")
    print(
        f"against the model of minute {MINUTES / 10:g}: {result.score:.1%}, Elo {result.elo:+.0f}"
    )
    assert result.elo_low > 0
    assert growth < 1.1
    assert pause <= 30
