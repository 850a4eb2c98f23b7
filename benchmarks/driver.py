"""The driver's CPU time, as a fraction of a core: in two real runs, and with 1,000 workers.

python -m benchmarks.driver
"""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import psutil

from agogo_dist.config.defaults import Hardware
from agogo_dist.config.resolve import resolve_settings
from agogo_dist.distributed.placement import Node, Placement
from agogo_dist.launch import prepare_job
from agogo_dist.metrics.aggregator import HASH_SAMPLE_SIZE, MetricsAggregator
from agogo_dist.replay.coordinator import ReplayStats
from agogo_dist.utils.messages import Usage
from benchmarks.runs import read_progress, start_launch

SECONDS, WORKER_COUNT = 20, 1000
NODES = [Node(f"{index:056x}", "", 64, 8 * (index < 32)) for index in range(32)]


class MeasurementDone(BaseException):
    pass


def measure_real_run(*overrides):
    def read_clocks():
        return sum(driver.cpu_times()[:2]), time.monotonic()

    with TemporaryDirectory() as temp:
        directory = Path(temp)
        driver = psutil.Process((process := start_launch(directory, *overrides)).pid)
        while not (first := [record for record in read_progress(directory) if record["games"]]):
            if process.poll() is not None:
                sys.exit(f"the launch with {' '.join(overrides)} failed")
            time.sleep(0.5)
        start_clocks = read_clocks()
        time.sleep(SECONDS)
        cpu_seconds, seconds = (b - a for a, b in zip(start_clocks, read_clocks(), strict=True))
        last = read_progress(directory)[-1]
        process.send_signal(signal.SIGINT)
        process.wait()
    rate = (last["games"] - first[0]["games"]) / (last["seconds"] - first[0]["seconds"])
    print(f"{' '.join(overrides)}: {rate:,.0f} games/s, {cpu_seconds / seconds:.1%}", flush=True)


def create_stubs():
    """By role, one Ray actor. It answers the heartbeats of all, with the events of all."""
    import ray

    from agogo_dist.distributed.base_actor import Heartbeat
    from agogo_dist.distributed.driver import MAX_TASKS_PER_SECOND
    from agogo_dist.distributed.stalls import Stall

    def create_event(role):
        if role == "buffer":
            (aggregator := MetricsAggregator())._game_hashes = [*range(HASH_SAMPLE_SIZE)]
            return aggregator
        if role == "coordinator":
            return ReplayStats(0, 0, 0, 0, 0, 0)
        return Usage(simulations=1)

    @ray.remote(num_cpus=0)
    class Stub:
        def __init__(self, role):
            self.role, self.event_time = role, time.monotonic()

        def start(self):
            pass

        def exchange_heartbeat(self, control, peers):
            count = int((time.monotonic() - self.event_time) * MAX_TASKS_PER_SECOND)
            self.event_time += count / MAX_TASKS_PER_SECOND
            return Heartbeat(Stall(), True, None, [create_event(self.role) for _ in range(count)])

    roles = "selfplay", "buffer", "coordinator", "learner"
    return {role: Stub.remote(role) for role in roles}


def measure_large_cluster(directory):
    """The real driver and Ray's real calls, but the nodes and the actors are stubs."""
    job = prepare_job(["game=go", f"run.dir={directory}", "cluster.address=local"])
    samples, stubs = [], {}
    choices = job.choices | {"selfplay": {"workers": WORKER_COUNT}}
    job.settings = resolve_settings(choices, job.game, Hardware(16, 1))
    placement = Placement(job.settings, job.game, NODES)

    def start_stub(pool, actor):
        stubs.update(stubs or create_stubs())
        actor.process.handle = stubs.get(actor.spec.role, stubs["learner"])
        pool._replies[actor.process.handle.start.remote()] = actor
        return actor

    def record_clocks(record):
        if record["kind"] == "progress" and record["workers"] == WORKER_COUNT:
            samples.append((time.process_time(), time.monotonic()))
            if len(samples) > 3 and samples[-1][1] - samples[2][1] >= SECONDS:
                raise MeasurementDone

    def place_actors():
        from agogo_dist.distributed.actor_pool import ActorPool

        ActorPool._start_actor, ActorPool._stop_actor = start_stub, lambda *_: None
        return SimpleNamespace(list_alive=lambda: NODES), placement

    with mock.patch.object(job, "_place_actors", place_actors), suppress(MeasurementDone):
        job.train(time.monotonic(), record_clocks)
    cpu_seconds, seconds = (b - a for a, b in zip(samples[2], samples[-1], strict=True))
    actor_count = len(placement.initial_layout.specs)
    print(f"{WORKER_COUNT:,} workers, {actor_count:,} actors: {cpu_seconds / seconds:.1%}")


def main():
    measure_real_run("game=connect4", "search.simulations=400", "selfplay.games=32")
    measure_real_run("game=tictactoe", "search.simulations=2", "learner.reuse=0.1")
    with TemporaryDirectory() as directory:
        measure_large_cluster(directory)


if __name__ == "__main__":
    main()
