"""Which actors run on which node, and whether they fit."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

from agogo_dist.config.defaults import Hardware
from agogo_dist.config.schema import Settings
from agogo_dist.games.game import Game
from agogo_dist.mcts.search import MCTS
from agogo_dist.selfplay.worker import PIPELINE_DEPTH
from agogo_dist.utils.errors import AgogoError

PROCESS_BYTES = 200 * 2**20  # the least that an actor needs
MAX_ACTORS_PER_CORE = 4
LEARNER_CPU_FRACTION, MAX_LEARNER_THREADS = 0.4, 16
MIN_REPLICA_THREADS, MAX_CPU_REPLICAS = 8, 8
"""Of the default replicas on CPUs. With smaller or more, their all-reduces would dominate."""
MIN_GPU_REPLICAS = 3
"""Replicas run without a CUDA graph, so two are no faster than one."""
SAMPLE_COST = 16
"""Of training a replica on one sample, in positions that a server evaluates."""
WORKERS_PER_GPU_SHARD, WORKERS_PER_CPU_SHARD = 16, 128
"""The workers whose throughput one shard sustains, if their servers have GPUs or not."""
SHARD_CPU_FRACTION = 0.25
"""Of a node. Shards fill the oldest nodes, since the loss of any restarts them all."""
EVALUATOR_GPUS = 0.01
"""Every GPU has this fraction free, in whatever order Ray fills them."""


COUNT_KEYS = {
    "selfplay": "selfplay.workers",
    "inference": "inference.replicas",
    "learner": "learner.replicas",
    "buffer": "buffer.shards",
}
GROUPS = {"coordinator": "replay", "buffer": "replay", "learner": "learner"}
"""By role. The actors of a group share state, and so start and stop together."""


class Node(NamedTuple):
    id: str
    name: str
    cpus: int
    gpus: int = 0
    memory_bytes: float = math.inf


class ActorSpec(NamedTuple):
    role: str
    node: Node
    number: int = 0
    cpus: float = 0.0
    gpus: float = 0.0
    group_size: int = 1
    """The number of shards, or of learner replicas."""

    @property
    def group(self) -> str | None:
        return GROUPS.get(self.role)

    @property
    def is_leader(self) -> bool:
        return not self.number and (self.role in GROUPS or self.role == "evaluator")

    def __str__(self) -> str:
        has_peers = self.group_size > 1 and self.role != "coordinator"
        is_numbered = has_peers or self.role in ("selfplay", "inference")
        name = f"{self.role} {self.number + 1}" if is_numbered else f"the {self.role}"
        return f"{name} on {self.node.name}"


@dataclass(frozen=True)
class Layout:
    nodes: list[Node]
    specs: list[ActorSpec]
    learner_threads: int
    missing_workers: int
    missing_cpus: int
    """The CPUs that those workers need."""

    def count_actors(self, role: str) -> int:
        return sum(spec.role == role for spec in self.specs)

    def describe_size(self) -> str:
        counts = {"worker": self.count_actors("selfplay"), "node": len(self.nodes)}
        return " on ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items())

    def describe_shortfall(self) -> str:
        return (
            f"waiting for the autoscaler to add {self.missing_cpus} CPUs,"
            f" for {self.missing_workers} more workers"
        )

    def __str__(self) -> str:
        lines = []
        for node in self.nodes:
            roles = Counter((spec.role, spec.gpus > 0) for spec in self.specs if spec.node == node)
            actors = [f"{n} {role}{' (GPU)' * on_gpu}" for (role, on_gpu), n in roles.items()]
            hardware = f"{node.cpus} CPUs, {node.gpus} GPUs"
            lines.append(f"{node.name} ({hardware}): {', '.join(actors) or 'nothing'}")
        return "\n".join(lines + [self.describe_shortfall()] * bool(self.missing_workers))


class ActorRatios(NamedTuple):
    """Without a GPU: actors for each core that the learner leaves. One that waits costs nothing."""

    workers: float
    servers: float
    extra_workers: int = 0
    """A single worker's batches are too uneven to keep a ResNet's server busy."""


def _get_actor_ratios(game: Game, settings: Settings) -> ActorRatios:
    if not game.is_compiled:
        return ActorRatios(1.25, 0.25 if settings.net.kind == "mlp" else 0.75)
    return (
        ActorRatios(0.75, 0.5)
        if settings.net.kind == "mlp"
        else ActorRatios(1 / PIPELINE_DEPTH, 1, extra_workers=1)
    )


def sum_hardware(nodes: list[Node]) -> Hardware:
    return Hardware(max(1, sum(node.cpus for node in nodes)), sum(node.gpus for node in nodes))


class Placement:
    """The first of a list of nodes is the head, and the others are in the order of joining."""

    def __init__(
        self, settings: Settings, game: Game, nodes: list[Node], max_cpus: float | None = None
    ) -> None:
        """Refuses a layout that does not fit. `max_cpus` is the autoscaler's limit, if any."""
        self._settings, self.can_grow = settings, max_cpus is not None
        self._workers_per_slot, self._ratios = 1, _get_actor_ratios(game, settings)
        _check_replica_count(settings, sum_hardware(nodes))
        cpus, layout = sum(node.cpus for node in nodes), self.create_layout(nodes)
        if max_cpus is None:
            if not cpus:
                raise AgogoError("the Ray cluster has no free CPU, and no autoscaler to add one")
            placed = layout.count_actors("selfplay")
            self._workers_per_slot = math.ceil(1 + layout.missing_workers / placed)
        elif cpus + layout.missing_cpus > max_cpus:
            raise AgogoError(
                f"selfplay.workers={settings.selfplay.workers} needs {cpus + layout.missing_cpus}"
                f" CPUs, and the autoscaler can give {max_cpus:g}: lower it, or raise max_workers"
                " or cluster.max_cpus"
            )
        self.initial_layout = self.create_layout(nodes)
        for node in nodes:
            _check_capacity(settings, game, self.initial_layout, node)

    def create_layout(self, nodes: list[Node]) -> Layout:
        settings, hardware = self._settings, sum_hardware(nodes)
        learners = self._place_learners(nodes)
        threads = settings.learner.threads or _get_learner_threads(learners, hardware)
        free_cpus = [max(0, node.cpus - threads * learners.count(node)) for node in nodes]
        gpus = [node.gpus - learners.count(node) * (hardware.gpus > 1) for node in nodes]
        workers, servers = self._place_selfplay(free_cpus, gpus, nodes.index(learners[0]))
        shards = _place_shards(settings, nodes, sum(workers))
        if len(shards) > 1 and not settings.selfplay.workers:  # each takes a worker's core
            free_cpus = [max(0, free_cpus[i] - shards.count(node)) for i, node in enumerate(nodes)]
            workers, servers = self._place_selfplay(free_cpus, gpus, nodes.index(learners[0]))
        max_gpus = (1 - EVALUATOR_GPUS) / (2 if hardware.gpus == 1 else 1)
        # Only the head has the run directory. A single shard is there, and is the coordinator.
        specs = [ActorSpec("coordinator", nodes[0], group_size=len(shards))] * (len(shards) > 1)
        specs += [ActorSpec("buffer", node, i, 0, 0, len(shards)) for i, node in enumerate(shards)]
        specs += [
            ActorSpec("learner", node, rank, 0, max_gpus * bool(node.gpus), len(learners))
            for rank, node in enumerate(learners)
        ]
        specs += [ActorSpec("evaluator", learners[0], gpus=EVALUATOR_GPUS * bool(hardware.gpus))]
        for index, node in enumerate(nodes):
            cpus = _get_device_fraction(node.cpus, servers[index] + workers[index])
            gpu = _get_device_fraction(gpus[index], servers[index], max_gpus)
            specs += [ActorSpec("inference", node, i, cpus, gpu) for i in range(servers[index])]
            specs += [ActorSpec("selfplay", node, i, cpus) for i in range(workers[index])]
        missing_workers = max(0, (settings.selfplay.workers or 0) - sum(workers))
        missing_cpus = self._count_selfplay_cpus(missing_workers, hardware)
        if missing_workers and not settings.learner.threads:  # the learners take some new cores
            larger = hardware._replace(cpus=2 * (hardware.cpus + missing_cpus))
            missing_cpus += len(learners) * (_get_learner_threads(learners, larger) - threads)
        return Layout(nodes, specs, threads, missing_workers, missing_cpus)

    def _place_learners(self, nodes: list[Node]) -> list[Node]:
        """The node of each replica."""
        settings, hardware = self._settings, sum_hardware(nodes)
        if hardware.gpus:  # nodes are filled one by one, since links within one are faster
            count = settings.learner.replicas or _count_gpu_replicas(settings, hardware)
            gpu_nodes = [node for node in nodes for _ in range(node.gpus)]
            return gpu_nodes[: max(1, min(count, hardware.gpus - 1))]
        learners: list[Node] = []
        for _ in range(settings.learner.replicas or self._count_cpu_replicas(nodes)):
            used = Counter(learners)  # each goes where it gets the most cores
            node = max(nodes, key=lambda node: (node.cpus / (used[node] + 1), -used[node]))
            learners.append(node)
        return learners

    def _count_cpu_replicas(self, nodes: list[Node]) -> int:
        settings, hardware = self._settings, sum_hardware(nodes)
        selfplay_cpus = self._count_selfplay_cpus(settings.selfplay.workers or 0, hardware)
        cpus = min(round(LEARNER_CPU_FRACTION * hardware.cpus), hardware.cpus - selfplay_cpus)
        node_cpus = max(node.cpus for node in nodes)
        threads = settings.learner.threads or min(MAX_LEARNER_THREADS, node_cpus)
        if threads < MIN_REPLICA_THREADS:
            return 1
        return max(1, min(MAX_CPU_REPLICAS, cpus // threads))

    def _place_selfplay(
        self, free_cpus: list[int], gpus: list[int], learner_index: int
    ) -> tuple[list[int], list[int]]:
        """The workers and the servers of each node, given its free cores and GPUs."""
        settings, ratios = self._settings, self._ratios
        if any(gpus):
            servers = _distribute_actors(settings.inference.replicas or sum(gpus), gpus)
            # The head reserves a core for the driver, the buffer and the evaluator.
            free_cpus = [free_cpus[0] - 1, *free_cpus[1:]]
            slots = [max(0, a - b) for a, b in zip(free_cpus, servers, strict=True)]
            return self._distribute_workers(slots), servers
        cores = [cpus / settings.inference.threads for cpus in free_cpus]
        slots = [math.ceil(count * ratios.workers) for count in cores]
        slots[learner_index] += ratios.extra_workers
        workers = self._distribute_workers(slots)
        servers = [max(1, math.ceil(count * ratios.servers)) for count in cores]
        useful = [min(a, PIPELINE_DEPTH * b) for a, b in zip(servers, workers, strict=True)]
        return workers, _distribute_actors(settings.inference.replicas or sum(useful), useful)

    def _count_selfplay_cpus(self, worker_count: int, hardware: Hardware) -> int:
        cores_each = 1 if hardware.gpus else self._settings.inference.threads / self._ratios.workers
        return math.ceil(worker_count * cores_each)

    def _distribute_workers(self, slots: list[int]) -> list[int]:
        """`selfplay.workers` may oversubscribe the cores, but no more than at the launch."""
        limit = max(1, sum(slots)) * self._workers_per_slot
        return _distribute_actors(min(limit, self._settings.selfplay.workers or limit), slots)


def _get_learner_threads(learners: list[Node], hardware: Hardware) -> int:
    """Of each replica. `learners` has the node of each."""
    node_threads = min(node.cpus // count for node, count in Counter(learners).items())
    threads = round(LEARNER_CPU_FRACTION * hardware.cpus) // len(learners)
    return 1 if hardware.gpus else max(1, min(MAX_LEARNER_THREADS, node_threads, threads))


def _count_gpu_replicas(settings: Settings, hardware: Hardware) -> int:
    """So that the learners train on as many samples as the servers' GPUs yield."""
    selfplay = settings.selfplay
    fast_simulations = selfplay.cheap_simulations * (1 / selfplay.full_share - 1)
    training_cost = SAMPLE_COST * settings.learner.reuse
    total_cost = training_cost + settings.search.simulations + fast_simulations
    count = round(hardware.gpus * training_cost / total_cost)
    return count if count >= MIN_GPU_REPLICAS else 1


def _check_replica_count(settings: Settings, hardware: Hardware) -> None:
    if hardware.gpus and (count := settings.learner.replicas or 1) > max(1, hardware.gpus - 1):
        raise AgogoError(
            f"learner.replicas={count} needs a GPU for each replica and one for the servers, and"
            f" the cluster has {hardware.gpus}: lower it"
        )


def _place_shards(settings: Settings, nodes: list[Node], worker_count: int) -> list[Node]:
    """The node of each. The default count is a power of two, since a change restarts them all."""
    gpus = sum_hardware(nodes).gpus  # a shard sustains the throughput of one GPU
    needed = min(gpus, worker_count / WORKERS_PER_GPU_SHARD) or worker_count / WORKERS_PER_CPU_SHARD
    count = settings.buffer.shards or 2 ** math.ceil(math.log2(max(1, needed)))
    if count == 1:
        return nodes[:1]
    slots = [node for node in nodes for _ in range(math.ceil(SHARD_CPU_FRACTION * node.cpus))]
    return [*islice(cycle(slots or nodes), count)]


def _distribute_actors(count: int, capacities: list[int]) -> list[int]:
    """In proportion to each node's capacity. If none has any, the head takes all."""
    counts = [0] * len(capacities)
    load_heap = [(0.0, index) for index, slots in enumerate(capacities) if slots] or [(0.0, 0)]
    for _ in range(count):
        index = load_heap[0][1]
        counts[index] += 1
        heapq.heapreplace(load_heap, (counts[index] / max(1, capacities[index]), index))
    return counts


def _get_device_fraction(devices: int, actors: int, usable_fraction: float = 1.0) -> float:
    """Rounded down to four decimals, which is Ray's resolution."""
    if not devices or not actors:
        return 0.0
    return math.floor(10_000 * usable_fraction / math.ceil(actors / devices)) / 10_000


def _check_capacity(settings: Settings, game: Game, layout: Layout, node: Node) -> None:
    role_counts = Counter(spec.role for spec in layout.specs if spec.node == node)
    leaves = role_counts["selfplay"] * settings.selfplay.games * (1 + settings.search.simulations)
    nets = role_counts["inference"] + 6 * role_counts["learner"] + 2 * role_counts["evaluator"]
    needs = {
        "selfplay.workers, buffer.shards or the replicas": role_counts.total() * PROCESS_BYTES,
        "selfplay.games or search.simulations": leaves * MCTS(game).node_bytes,
        "net.blocks or net.width": 4 * settings.net.estimate_parameter_count(game.encoding) * nets,
    }
    if (needed := sum(needs.values())) > node.memory_bytes:
        raise AgogoError(
            f"these settings need at least {needed / 2**30:,.1f} GiB of memory on {node.name},"
            f" which has {node.memory_bytes / 2**30:.1f}: lower {max(needs, key=needs.__getitem__)}"
        )
    for role, key in COUNT_KEYS.items():
        if role_counts[role] > MAX_ACTORS_PER_CORE * max(1, node.cpus):
            raise AgogoError(
                f"{key}={layout.count_actors(role)} puts {role_counts[role]} on {node.name}, which"
                f" has {node.cpus} CPUs, and each takes {MAX_ACTORS_PER_CORE} at most: lower it or"
                " add nodes"
            )
