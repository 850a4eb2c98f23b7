"""The Ray actors. Each creates one role, and connects it to its peers.

Torch is imported only inside those that need it: it would cost each worker seconds and 200 MB.
"""

import os
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import ray
from filelock import FileLock

from agogo_dist.config.schema import Settings
from agogo_dist.distributed.base_actor import BaseActor
from agogo_dist.distributed.handles import (
    RayHandle,
    connect_server,
    get_node_id,
    get_shard,
    submit_call,
)
from agogo_dist.distributed.installation import check_installation
from agogo_dist.evaluation.scheduler import EvaluationScheduler
from agogo_dist.games.game import Game
from agogo_dist.games.registry import create_game
from agogo_dist.inference.cache import CachedPredictor
from agogo_dist.inference.client import InferenceClient
from agogo_dist.inference.server import InferenceServer
from agogo_dist.inference.transport import Address, CallTransport, SharedMemoryListener
from agogo_dist.learner.loop import LearnerLoop, ReplicaLoop
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.replay.coordinator import LaunchState, ReplayCoordinator
from agogo_dist.replay.sampler import Sampler
from agogo_dist.replay.service import ReplayService
from agogo_dist.selfplay.loop import GameSender, SelfPlayLoop
from agogo_dist.selfplay.warm_up import warm_up_jit
from agogo_dist.selfplay.worker import SelfPlayWorker
from agogo_dist.storage.history import Record
from agogo_dist.storage.model_store import ModelStore
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.messages import Control, Handle, LocalHandle, TaskResult
from agogo_dist.utils.user_code import UserCode

if TYPE_CHECKING:
    import torch

    from agogo_dist.networks.factory import Architecture

SELFPLAY_NICENESS = 4
"""Self-play can use whatever cores are left, but a learner that is behind blocks every role."""


@dataclass(frozen=True)
class ActorContext:
    """The plain values that every actor is started with."""

    settings: Settings
    game_code: UserCode | None
    net_code: UserCode | None
    seed: tuple[int, ...]
    """Differs between launches, actors, and the restarts of one actor."""

    @cached_property
    def game(self) -> Game:
        settings = dict(self.settings.game)
        return create_game(settings.pop("name"), self.game_code, **settings)

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def create_architecture(self) -> Architecture:
        from agogo_dist.networks.factory import Architecture

        return Architecture(self.game.encoding, self.settings.net, self.net_code)


class HeadContext(NamedTuple):
    """For the actor that writes the run directory."""

    run_path: Path
    launch: LaunchState
    shard_count: int


class NodeProbeActor(BaseActor):
    """One on each node but the head. It compiles the search before any worker starts there."""

    has_worked = True

    def _set_up(self, context: ActorContext, installation: dict[str, str]) -> None:
        check_installation(installation)
        warm_up_jit(context.game, context.settings.search)


class SelfPlayActor(BaseActor):
    has_long_tasks = True

    def _set_up(self, context: ActorContext) -> None:
        os.nice(SELFPLAY_NICENESS)
        settings, game = context.settings, context.game
        client = InferenceClient(connect_server, game.encoding)
        predictor = CachedPredictor(game, client.submit_request, settings.selfplay.cache_megabytes)
        rng = context.create_rng()
        worker = SelfPlayWorker(game, predictor, settings.search, settings.selfplay, rng)
        shard = RayHandle(ReplayService, lambda: get_shard(self._peers, 0))
        sender = GameSender(str(context.seed[-1]), shard)
        self._loop = SelfPlayLoop(worker, client, sender, self._events.append)

    def _run_task(self, control: Control) -> TaskResult:
        return self._loop.run_task(control, self._peers.servers)


class InferenceActor(BaseActor):
    has_worked = True

    def _set_up(self, context: ActorContext) -> None:
        from agogo_dist.inference.factory import create_backend

        def serve_requests() -> None:
            _set_thread_count(self._thread_count)
            server.serve_forever(self._report_error)

        os.nice(SELFPLAY_NICENESS)
        game, architecture, device = context.game, context.create_architecture(), _get_device()
        self._thread_count = context.settings.inference.threads
        self._store = self._connect_head(ModelStore)
        best = self._store.call(ModelStore.get_best)
        cuda_int8 = context.settings.inference.cuda_int8
        self._backend = create_backend(game, architecture, best.weights, device, cuda_int8)
        self._server = server = InferenceServer(self._backend, game.encoding, best.number)
        self._ray_transport = CallTransport(server.queue)
        self._address = SharedMemoryListener(server.queue, self._report_error).address
        Thread(target=serve_requests, daemon=True).start()

    def _run_task(self, control: Control) -> TaskResult:
        if control.model_number > self._server.model:
            _set_thread_count(self._thread_count)
            best = self._store.call(ModelStore.get_best)
            self._server.swap_weights(partial(self._backend.load, best.weights), best.number)
        return TaskResult.DONE

    def get_address(self) -> tuple[str, Address]:
        return get_node_id(), self._address

    def predict(self, message: bytes) -> bytes:
        return self._ray_transport.send_request(message)()


class CoordinatorActor(BaseActor):
    """It runs on the head, and writes the games, the models and the checkpoints."""

    has_worked = True

    def _set_up(self, context: ActorContext, head: HeadContext) -> None:
        # The previous one may be frozen, and not yet killed.
        self._file_lock = FileLock(head.run_path / ".games.lock").acquire()
        settings, run, emit = context.settings, RunDirectory(head.run_path), self._events.append
        self._services[ModelStore] = ModelStore(run, settings.disk.models, emit, ray.put)
        self._services[ReplayCoordinator] = ReplayCoordinator(
            settings, run.games, head.launch, head.shard_count, emit
        )


class ReplayActor(CoordinatorActor):
    """A shard of the replay buffer. A single one is also the coordinator, which saves a process."""

    has_long_tasks = True

    def _set_up(self, context: ActorContext, head: HeadContext, index: int = 0) -> None:
        def emit_game_metrics(games: pa.RecordBatch) -> None:
            (aggregator := MetricsAggregator()).add_games(games, encoding)
            emit(aggregator)

        coordinator: Handle[ReplayCoordinator] = self._connect_head(ReplayCoordinator)
        if head.shard_count == 1:
            super()._set_up(context, head)
            coordinator = LocalHandle(self._services[ReplayCoordinator])
        encoding, emit = context.game.encoding, self._events.append
        self._services[ReplayService] = self._shard = ReplayService(
            index, encoding, coordinator, context.create_rng(), emit, emit_game_metrics
        )

    def _run_task(self, control: Control) -> TaskResult:
        return self._shard.run_task(control)


class LearnerActor(BaseActor):
    def _set_up(self, context: ActorContext, rank: int, replica_count: int) -> None:
        # Threads that spin while they wait would starve each other on shared cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        from agogo_dist.learner.learner import Learner, LearnerState
        from agogo_dist.learner.replicas import ReplicaGroup

        settings, symmetries, device = context.settings, context.game.symmetries(), _get_device()
        architecture, rng = context.create_architecture(), context.create_rng()
        store, group = self._connect_head(ModelStore), ReplicaGroup(rank, replica_count, device)
        _, steps, weights = store.call(ModelStore.get_best)
        learner = Learner(architecture, symmetries, settings.learner, weights, rng, device, group)
        learner.steps = steps
        sampler, emit = Sampler(self._connect_shard, rng), self._events.append
        host = ray.util.get_node_ip_address()
        if rank:
            rendezvous, state = submit_call(
                lambda: self._peers.learner, lambda leader: leader.get_group_start.remote()
            )()
            learner.restore(state)
            group.set_rendezvous(host, rendezvous)
            self._loop = ReplicaLoop(learner, sampler, emit)
            return
        if checkpoint := store.call(ModelStore.load_checkpoint):
            learner.restore(LearnerState(*checkpoint))
        if replica_count > 1:
            rendezvous = group.open_rendezvous(host, ray.get_runtime_context().get_temp_dir())
            self._group_start = ray.put((rendezvous, learner.get_state()))
        coordinator = self._connect_head(ReplayCoordinator)
        self._services[LearnerLoop] = self._loop = LearnerLoop(
            learner, sampler, emit, settings.run.steps, coordinator, store
        )

    @ray.method(concurrency_group="heartbeat")
    def get_group_start(self) -> ray.ObjectRef:
        """On the heartbeat's thread, since the leader's first task waits for the caller."""
        return self._group_start

    def _connect_shard(self, index: int) -> RayHandle[ReplayService]:
        return RayHandle(ReplayService, lambda: get_shard(self._peers, index))

    def _run_task(self, control: Control) -> TaskResult:
        _set_thread_count(control.learner_threads)
        return self._loop.run_task(control)


class EvaluatorActor(BaseActor):
    def _set_up(self, context: ActorContext, matches: list[Record]) -> None:
        from agogo_dist.evaluation.evaluator import Evaluator

        settings, game, store = context.settings, context.game, self._connect_head(ModelStore)
        architecture, rng = context.create_architecture(), context.create_rng()
        best = store.call(ModelStore.get_best)
        evaluator = Evaluator(game, architecture, best.weights, settings, rng, _get_device())
        learner = RayHandle(LearnerLoop, lambda: self._peers.learner)
        get_candidate = partial(learner.call, LearnerLoop.get_candidate)
        self._scheduler = EvaluationScheduler(
            evaluator, settings, best, matches, get_candidate, store, self._events.append
        )

    def _run_task(self, control: Control) -> TaskResult:
        _set_thread_count(1)
        return self._scheduler.run_task(control)


ACTOR_CLASSES: dict[str, type[BaseActor]] = {
    "selfplay": SelfPlayActor,
    "inference": InferenceActor,
    "coordinator": CoordinatorActor,
    "buffer": ReplayActor,
    "learner": LearnerActor,
    "evaluator": EvaluatorActor,
    "probe": NodeProbeActor,
}


def _get_device() -> torch.device:
    """An actor that reserved no GPU may still see one, and must not use it."""
    import torch

    from agogo_dist.networks.device import probe_cuda

    if not ray.get_gpu_ids():
        return torch.device("cpu")
    if error := probe_cuda():
        raise AgogoError(error)
    return torch.device("cuda")


def _set_thread_count(count: int) -> None:
    """It applies to the calling thread."""
    import torch

    torch.set_num_threads(count)
