"""The load on each central actor at 1,000 workers, from its throughput per second of CPU time.

python -m benchmarks.ceilings [OVERRIDE...]
"""

import itertools
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from agogo_dist.config.compose import compose_choices
from agogo_dist.config.defaults import Hardware
from agogo_dist.config.resolve import resolve_game, resolve_settings
from agogo_dist.config.schema import DiskConfig
from agogo_dist.distributed import cluster
from agogo_dist.distributed.placement import Node, Placement
from agogo_dist.inference.cache import CachedPredictor, InferenceResult
from agogo_dist.inference.server import InferenceServer
from agogo_dist.inference.transport import CallTransport
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.replay.coordinator import LaunchState, ReplayCoordinator
from agogo_dist.replay.sampler import Sampler
from agogo_dist.replay.service import ReplayService
from agogo_dist.selfplay.worker import SelfPlayWorker
from agogo_dist.storage.game_files import count_positions
from agogo_dist.utils.messages import TASK_SECONDS, Control, Phase

WORKER_COUNT, TASK_SECONDS_AT_SCALE = 1000, 10
GPU_LEAVES_PER_SECOND, GPU_SAMPLES_PER_SECOND = 1_600_000, 110_000
"""Of a server and of an eager learner on an H200, with a 6 x 96 ResNet on 9 x 9: benchmarks.gpu."""
MAX_GPU_LOAD, IDLE_SECONDS = 0.8, 2
SHARD_COUNT, INSERTED_BYTES, SAMPLE_TASKS = 2, 2**30, 8
WINDOW_MEGABYTES, DISK_MEGABYTES = 256, 64
"""Both fill before the measurement, which so includes eviction and the removal of old files."""


class WorkerRates(NamedTuple):
    """Per second of CPU time."""

    leaves: float
    positions: float
    request: np.ndarray
    games: pa.RecordBatch
    """Those of one task, in a cluster of `WORKER_COUNT` workers."""


def measure_worker(game, settings):
    """With a network that costs nothing, so the worker never waits."""
    rng, requests = np.random.default_rng(0), []
    table = rng.normal(0, 0.3, (16_384, game.encoding.moves + 1)).astype(np.float32)

    def submit_request(inputs):
        requests.append(inputs)
        return lambda: InferenceResult(table[: len(inputs)])

    predictor = CachedPredictor(game, submit_request)
    worker, game_count = SelfPlayWorker(game, predictor, settings.search, settings.selfplay, rng), 0
    while game_count < 2 * settings.selfplay.games:  # until games finish at a steady rate
        game_count += len(worker.play(TASK_SECONDS) or ())
        requests.clear()
    batches, start_time = [], time.process_time()
    while (seconds := time.process_time() - start_time) < TASK_SECONDS_AT_SCALE:
        batches += filter(None, [worker.play(TASK_SECONDS)])
    games, leaf_count = pa.concat_batches(batches), sum(map(len, requests))
    request = min(requests, key=lambda each: abs(len(each) - leaf_count / len(requests)))
    return WorkerRates(leaf_count / seconds, count_positions(games) / seconds, request, games)


def create_actor_class():
    import ray

    from agogo_dist.distributed.actor_pool import SERVER_THREADS
    from agogo_dist.distributed.handles import RayHandle

    @ray.remote(num_cpus=0, max_concurrency=SERVER_THREADS)
    class Host:
        def start_server(self, encoding):
            def submit(inputs):
                return lambda: np.zeros((len(inputs), encoding.moves + 1), np.float32)

            server = InferenceServer(SimpleNamespace(submit=submit, pipeline_depth=1), encoding, 0)
            self.transport = CallTransport(server.queue)
            Thread(target=server.serve_forever, args=[print], daemon=True).start()

        def start_coordinator(self, settings, directory):
            self.service = ReplayCoordinator(settings, directory, LaunchState(""), SHARD_COUNT, id)

        def start_shard(self, index, encoding, coordinator):
            handle, rng = RayHandle(ReplayCoordinator, lambda: coordinator), np.random.default_rng()
            self.service = ReplayService(
                index,
                encoding,
                handle,
                rng,
                id,
                lambda g: MetricsAggregator().add_games(g, encoding),
            )

        def predict(self, message):
            return self.transport.send_request(message)()

        def invoke(self, service, method, *arguments):
            return method(self.service, *arguments)

        def get_cpu_seconds(self):
            return time.process_time()

    return Host


def measure_cpu_seconds(actors, work):
    """Of each actor during `work`, and then of this process, beyond what Ray uses when idle."""
    import ray

    def read_clocks():
        seconds = ray.get([actor.get_cpu_seconds.remote() for actor in actors])
        return np.array([*seconds, time.process_time(), time.monotonic()])

    idle_start = read_clocks()
    time.sleep(IDLE_SECONDS)
    start = read_clocks()
    work()
    idle, busy = start - idle_start, read_clocks() - start
    return (busy - idle * busy[-1] / idle[-1])[:-1]


def measure_server(host_class, game, request):
    """Leaves per CPU second, through Ray."""
    import ray

    def send_requests(round_count=64):
        for _ in range(round_count):
            ray.get([server.predict.remote(request.tobytes()) for _ in range(16)])

    server = host_class.remote()
    ray.get(server.start_server.remote(game.encoding))
    send_requests(1)
    return 64 * 16 * len(request) / measure_cpu_seconds([server], send_requests)[0]


def measure_replay(host_class, game, settings, games, shard_count):
    """CPU seconds for each position or sample, and the file bytes of a position.

    A request for samples has the size that it has with `shard_count` shards.
    """
    import ray

    from agogo_dist.distributed.handles import RayHandle

    def insert_games(round_count):
        for _ in range(round_count):
            arguments = next(batch_indices), [games], False
            for index, shard in enumerate(handles):
                shard.call(ReplayService.insert_games, str(index), *arguments)
        for shard in 2 * handles:
            shard.call(ReplayService.run_task, Control(Phase.SAVE))

    def sample_batches():
        sampler = Sampler(lambda index: handles[index % SHARD_COUNT], np.random.default_rng(0))
        for _ in range(SAMPLE_TASKS):
            sampler.request_samples(GPU_SAMPLES_PER_SECOND, [1] * shard_count)()

    coordinator, *shards = actors = [
        host_class.options(max_concurrency=1).remote() for _ in range(1 + SHARD_COUNT)
    ]
    handles = [RayHandle(ReplayService, lambda shard=shard: shard) for shard in shards]
    window = replace(settings.buffer, window=10**9, megabytes=WINDOW_MEGABYTES)
    batch_indices, round_count = itertools.count(), INSERTED_BYTES // (SHARD_COUNT * games.nbytes)
    with TemporaryDirectory() as directory:
        settings = replace(settings, buffer=window, disk=DiskConfig(games_megabytes=DISK_MEGABYTES))
        ray.get(coordinator.start_coordinator.remote(settings, Path(directory)))
        for index, shard in enumerate(shards):
            ray.get(shard.start_shard.remote(index, game.encoding, coordinator))
        insert_games(round_count // 2)
        insert = measure_cpu_seconds(actors, lambda: insert_games(round_count))
        path = max(Path(directory).iterdir())
        file_positions = sum(map(count_positions, pq.read_table(path).to_batches()))
        file_bytes = path.stat().st_size / file_positions
    insert /= round_count * SHARD_COUNT * count_positions(games)
    sample = measure_cpu_seconds(shards, sample_batches) / (SAMPLE_TASKS * GPU_SAMPLES_PER_SECOND)
    costs = {"write": insert[0], "insert": insert[1:-1].sum()}
    costs |= {"sample": sample[:-1].sum(), "gather": sample[-1]}
    return costs, file_bytes


def create_layout(game, settings, leaves_per_server, rates):
    """The default counts, with the fewest GPUs that keep up with `WORKER_COUNT` workers."""
    settings = replace(settings, selfplay=replace(settings.selfplay, workers=WORKER_COUNT))
    cpu_nodes = [Node(f"cpu{index}", "", 64) for index in range(WORKER_COUNT // 64 + 1)]
    for node_count in itertools.count(1):
        gpu_nodes = [Node(f"gpu{index}", "", 16, 8) for index in range(node_count)]
        layout = Placement(settings, game, cpu_nodes + gpu_nodes).initial_layout
        leaves = layout.count_actors("inference") * leaves_per_server
        positions = layout.count_actors("learner") * GPU_SAMPLES_PER_SECOND / settings.learner.reuse
        if MAX_GPU_LOAD * min(leaves / rates.leaves, positions / rates.positions) > WORKER_COUNT:
            return layout


def print_sizing_table(host_class):
    choices = compose_choices(["game=go", *sys.argv[1:]])
    game = resolve_game(choices["game"])
    settings = resolve_settings(choices, game, Hardware(WORKER_COUNT, 1))
    rates = measure_worker(game, settings)
    server_rate = measure_server(host_class, game, rates.request)
    layout = create_layout(game, settings, min(server_rate, GPU_LEAVES_PER_SECOND), rates)
    shard_count = layout.count_actors("buffer")
    costs, file_bytes = measure_replay(host_class, game, settings, rates.games, shard_count)
    leaves, positions = WORKER_COUNT * rates.leaves, WORKER_COUNT * rates.positions
    samples = settings.learner.reuse * positions
    print(
        f"{game}: a worker requests {rates.leaves:,.0f} leaves/s, {len(rates.request)} at a time,"
        f" and records {rates.positions:,.0f} positions/s.\n{WORKER_COUNT:,} workers need"
        f" {sum(node.gpus for node in layout.nodes)} GPUs, and the head writes"
        f" {positions * file_bytes / 1e6:,.0f} MB/s.\n"
        "| Actor | Count | Ceiling of each, per second | Load |\n|---|---|---|---|"
    )
    loads = [  # a title, a role, and the amount and the CPU or GPU seconds of each kind of work
        ("Coordinator", "coordinator", {"positions": (positions, costs["write"])}),
        (
            "Shard",
            "buffer",
            {
                "positions": (positions, costs["insert"]),
                "samples": (samples, costs["sample"]),
            },
        ),
        ("Learner, CPU", "learner", {"samples": (samples, costs["gather"])}),
        ("Learner, GPU", "learner", {"samples": (samples, 1 / GPU_SAMPLES_PER_SECOND)}),
        ("Server, CPU", "inference", {"leaves": (leaves, 1 / server_rate)}),
        ("Server, GPU", "inference", {"leaves": (leaves, 1 / GPU_LEAVES_PER_SECOND)}),
    ]
    for title, role, work in loads:
        count = layout.count_actors(role)
        ceilings = ", or ".join(f"{1 / cost:,.0f} {unit}" for unit, (_, cost) in work.items())
        load = sum(amount * cost for amount, cost in work.values()) / count
        print(f"| {title} | {count} | {ceilings} | {load:.0%} |")


def main():
    with cluster.connect_ray(cluster.LOCAL):
        print_sizing_table(create_actor_class())


if __name__ == "__main__":
    main()
