"""Self-play through Ray against pgx and mctx: same cores, net shape and simulations.

    python -m benchmarks.selfplay

Both sides play with untrained weights, search every move in full, and do no learning.
"""

import os
import subprocess
import sys

from benchmarks import runs

BLOCKS, WIDTH, SIMULATIONS = 3, 32, 32
CORES = sorted(os.sched_getaffinity(0))
GAMES = {
    "connect_four": ["game=connect4", "selfplay.games=8192"],
    "go_9x9": [
        "game=go",
        "selfplay.games=512",
        "selfplay.full_share=1",
        "selfplay.decided_at=null",
    ],
}


def measure_baseline(game, batch, groups):
    """One process on each group of cores, all at once."""
    command = [sys.executable, "-m", "benchmarks.pgx_selfplay", game]
    command += map(str, (BLOCKS, WIDTH, SIMULATIONS, batch))
    processes = [
        subprocess.Popen(["taskset", "-c", ",".join(map(str, cores)), *command], stdout=-1)
        for cores in groups
    ]
    return sum(float(process.communicate()[0]) for process in processes)


def measure_agogo(game):
    shape = "net=resnet", f"net.blocks={BLOCKS}", f"net.width={WIDTH}"
    search = f"search.simulations={SIMULATIONS}"
    actors = f"selfplay.workers={len(CORES)}", f"inference.replicas={len(CORES)}"
    return runs.measure_selfplay(45, *GAMES[game], *shape, search, *actors)


if __name__ == "__main__":
    for game in sys.argv[1:] or GAMES:
        best = 0
        for groups in ([CORES], [[core] for core in CORES]):
            for batch in (4, 16, 64, 256):
                best = max(best, rate := measure_baseline(game, batch, groups))
                print(f"{game}, baseline, {len(groups)} x batch {batch}: {rate:,.0f}/s")
        simulations, evaluations = measure_agogo(game)
        ratio = evaluations / (best * (SIMULATIONS + 1) / SIMULATIONS)
        print(f"agogo: {simulations:,.0f} simulations/s, {simulations / best:.2f} times the best")
        print(f"agogo: {evaluations:,.0f} evaluations/s, {ratio:.2f} times")
