"""The real driver, actors and roles in this process, on a virtual clock.

Ray, the networks and the searches are fakes.
"""

import itertools
import math
import os
import sys
import traceback
from collections import Counter, defaultdict, deque
from contextlib import closing, nullcontext
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import Mock

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from agogo_dist.config import schema
from agogo_dist.config.run_limits import RunLimits
from agogo_dist.distributed import actor_pool, actors, base_actor
from agogo_dist.distributed.driver import Driver
from agogo_dist.distributed.placement import Node, Placement
from agogo_dist.distributed.stalls import Stall
from agogo_dist.evaluation.gating import GatingResult
from agogo_dist.learner.learner import LearnerState
from agogo_dist.learner.replicas import ReplicaGroup
from agogo_dist.metrics.logger import MetricsLogger
from agogo_dist.metrics.writer import MetricsWriter
from agogo_dist.replay.buffer import ReplayBuffer
from agogo_dist.storage.history import read_history
from agogo_dist.storage.run_directory import RunDirectory
from helpers.fixtures import SMALL_MLP, TICTACTOE, create_untrained_model, play_selfplay_games
from helpers.virtual_time import VirtualClock, VirtualLock

BATCH_SIZE, START_SECONDS = 32, 5.0
HEAD = Node("a" * 56, "head", 2)
TIMED_PACKAGES = "config", "distributed", "evaluation", "learner", "metrics", "replay", "selfplay"


@cache
def get_games(**options):
    return play_selfplay_games(TICTACTOE, 1, **options)[0][:1]


class Slow(Exception):
    """Raised by a fault: the operation takes `seconds`, and heartbeats report it as a stall."""

    def __init__(self, seconds=math.inf, is_in_game=False):
        self.seconds, self.is_in_game = seconds, is_in_game


class Reply:
    is_ready, value, error = False, None, None

    def resolve(self, function):
        try:
            self.value = function()
        except RayError as error:
            self.error = error
        except Exception as error:
            remote_error = RayTaskError("call", traceback.format_exc(), error, ip="127.0.0.1")
            self.error = remote_error.as_instanceof_cause()
        self.is_ready = True


class FakeProcess:
    """An actor's process, and its handle."""

    def __init__(self, cluster, role, node_id):
        self.cluster, self.clock, self.role, self.node_id = cluster, cluster.clock, role, node_id
        self.is_killed, self.slow, self.slow_since, self.replies = False, None, 0.0, set()
        self.actor = actors.ACTOR_CLASSES[role]()
        self.actor._stall_detector = self
        self.start = SimpleNamespace(remote=partial(self.call_on_thread, self.start_actor))
        self.invoke = SimpleNamespace(remote=partial(self.call_on_thread, self.actor.invoke))
        self.get_group_start = SimpleNamespace(
            remote=partial(self.call_on_thread, lambda: self.actor.get_group_start())
        )
        self.exchange_heartbeat = SimpleNamespace(remote=self.send_heartbeat)

    def start_actor(self, *arguments):
        self.cluster.run_operation("start", START_SECONDS)
        self.actor.start(*arguments)

    def call_on_thread(self, method, *args, **kwargs):
        self.replies = {reply := Reply(), *(each for each in self.replies if not each.is_ready)}
        target = partial(reply.resolve, partial(method, *args, **kwargs))
        self.clock.start_thread(self, target, self.actor._report_error)
        if self.is_killed:
            self.kill()
        return reply

    def send_heartbeat(self, *arguments):
        def exchange_heartbeat():
            if self.is_killed:
                raise RayActorError(error_msg="killed")
            self.cluster.faults.get((self.role, "heartbeat"), id)(self)
            return self.actor.exchange_heartbeat(*arguments)

        (reply := Reply()).resolve(exchange_heartbeat)
        return reply

    def sample_stall(self):
        if not self.slow:
            return Stall()
        return Stall(self.clock.now - self.slow_since, "Net.forward", self.slow.is_in_game)

    def kill(self):
        self.is_killed = True
        self.clock.now += 0.001
        for reply in self.replies:
            if not reply.is_ready:
                reply.is_ready, reply.error = True, RayActorError(error_msg="killed")


class FakeLearner:
    def __init__(self, cluster, architecture, symmetries, config, weights, rng, device, group):
        self.group = group
        self.run_operation, self.config, self.weights = cluster.run_operation, config, weights

    def restore(self, state):
        self.steps = state.steps

    def train(self, batch, progress):
        self.run_operation("train", 0.5)
        self.steps += len(batch.value) // BATCH_SIZE
        return {}

    def get_state(self):
        self.run_operation("get_state")
        return LearnerState(self.steps, self.weights)

    def get_candidate(self):
        return self.weights


class FakeGroup(ReplicaGroup):
    """Replicas that exchange values on the virtual clock."""

    def __init__(self, clock, *arguments):
        super().__init__(*arguments)
        self.clock, self.call_indices = clock, itertools.count()

    def open_rendezvous(self, host, temp_directory):
        self.values_by_call = defaultdict(dict)
        return self.values_by_call

    def set_rendezvous(self, host, rendezvous):
        self.values_by_call = rendezvous

    def broadcast_values(self, values):
        return self.gather_values(values)[0]

    def is_true_for_all(self, condition):
        return all(self.gather_values(condition).values())

    def gather_values(self, value):
        if self.size == 1:
            return {0: value}
        (values := self.values_by_call[next(self.call_indices)])[self.rank] = value
        self.clock.wait_until(lambda: len(values) == self.size)
        return values


class FakeCluster:
    def __init__(self, directory, monkeypatch):
        self.clock, self.call_counts, self.records = VirtualClock(), Counter(), []
        self.faults = {}
        """By role and operation: a function of the `FakeProcess`, called first, that may raise."""
        self.interrupt_time, self.nodes, self.cpu_requests = math.inf, [HEAD], []
        self.replica_count = self.shard_count = None
        self.games, self.played_game_count = get_games(), 0
        self.model, self.run = create_untrained_model(TICTACTOE, SMALL_MLP), RunDirectory(directory)
        self._replace_runtime(monkeypatch.setattr)
        self._replace_computation(monkeypatch.setattr)

    def launch(self, reuse=8.0, workers=None, max_cpus=None, rating_share=0.0, **run_config):
        settings = schema.Settings(
            {"name": "tictactoe"},
            net=SMALL_MLP,
            selfplay=schema.SelfPlayConfig(workers=workers, cache_megabytes=0),
            learner=schema.LearnerConfig(self.replica_count, BATCH_SIZE, reuse),
            buffer=schema.BufferConfig(self.shard_count),
            gate=schema.GateConfig(rating_share=rating_share),
            run=schema.RunConfig(**run_config),
        )
        run, limits = self.run, RunLimits(settings.run, self.clock.now)
        run.begin_launch({}, "", [])
        run.save_best(self.model)
        placement = Placement(settings, TICTACTOE, self.nodes, max_cpus)
        with closing(MetricsWriter(run.path)) as writer:
            history, show = read_history(run.path), self.records.append
            logger = MetricsLogger(run.totals, limits, history, writer, show, deque())
            try:
                Driver(settings, self, placement, run, self.model, limits, logger).supervise(self)
            finally:
                self.clock.sleep(0)  # the threads of the killed actors end

    def get_records(self, kind):
        return [record for record in self.records if record["kind"] == kind]

    def get_notices(self):
        return [record["text"] for record in self.get_records("notice")]

    def get_saved_steps(self):
        return self.run.load_checkpoint(print)[0]

    def run_operation(self, name, seconds=0.0):
        process = self.clock.get_process()
        self.call_counts[process.role, name] += 1
        try:
            self.faults.get((process.role, name), id)(process)
        except Slow as slow:
            process.slow, process.slow_since, seconds = slow, self.clock.now, slow.seconds
        self.clock.sleep(seconds)
        process.slow = None

    def _replace_computation(self, patch):
        def play_games(seconds):
            self.run_operation("play", seconds)
            self.played_game_count += len(self.games or ())
            return self.games

        def gate_candidate(*_):
            self.run_operation("gate_candidate", 0.1)
            return GatingResult(True, 1.0, 2, 0, 0, 2)

        def rate_players(*_):
            self.run_operation("rate", 0.1)
            return {"wins": 1, "draws": 0, "losses": 1, "rollout_seconds": 1.0}

        def add_games(buffer, games, add=ReplayBuffer.add):
            self.run_operation("add")
            add(buffer, games)

        worker = SimpleNamespace(play=play_games, predictor=SimpleNamespace())
        evaluator = SimpleNamespace(gate_candidate=gate_candidate, rate=rate_players)
        backend = SimpleNamespace(load=lambda _: self.run_operation("load"))
        patch(actors, "SelfPlayWorker", lambda *_: worker)
        patch(ReplayBuffer, "add", add_games)
        patch("agogo_dist.evaluation.evaluator.Evaluator", lambda *_: evaluator)
        patch("agogo_dist.inference.factory.create_backend", lambda *_: backend)
        patch("agogo_dist.learner.learner.Learner", partial(FakeLearner, self))
        patch("agogo_dist.learner.replicas.ReplicaGroup", partial(FakeGroup, self.clock))

    def _replace_runtime(self, patch):
        def create_thread(target, daemon):
            process = clock.get_process()
            on_error = process.actor._report_error
            return SimpleNamespace(start=lambda: clock.start_thread(process, target, on_error))

        clock, prefixes = self.clock, tuple(f"agogo_dist.{name}." for name in TIMED_PACKAGES)
        for name, module in list(sys.modules.items()):
            if name.startswith(prefixes) and hasattr(module, "time"):
                patch(module, "time", clock)
        threads = SimpleNamespace(Thread=create_thread, Lock=partial(VirtualLock, clock))
        patch(base_actor, "threading", threads)
        patch(base_actor, "IDLE_FRACTION", 1.0)  # fewer thread switches
        patch(base_actor, "SHUTDOWN_IDLE_FRACTION", 0.1)
        patch("agogo_dist.distributed.driver.MIN_TASK_FRACTION", 1.0)  # a task's games are fixed
        patch(base_actor, "suspend_gc", nullcontext)
        for name in ("Thread", "FileLock", "CallTransport", "SharedMemoryListener", "_get_device"):
            patch(actors, name, Mock())
        patch(actors, "_set_thread_count", id)
        patch(actor_pool, "request_resources", lambda num_cpus: self.cpu_requests.append(num_cpus))
        for name in ("remote", "wait", "get"):
            patch(ray, name, getattr(self, name))
        patch(ray, "put", lambda value: value)
        patch(ray.util, "get_node_ip_address", str)
        patch(ray, "get_runtime_context", Mock())
        patch(ray, "kill", FakeProcess.kill)
        for name in ("fsync", "nice"):
            patch(os, name, id)
        patch(os, "environ", dict(os.environ))

    # As `Interrupts` and `Nodes`

    @property
    def count(self):
        return int(self.clock.now >= self.interrupt_time)

    def list_alive(self):
        return self.nodes

    def exclude_node(self, node):
        self.nodes = [each for each in self.nodes if each != node]

    def count_foreign_cpus(self):
        return 3

    # As `ray`

    def remote(self, **_):
        def create_class(actor_class):
            role = next(role for role, each in actors.ACTOR_CLASSES.items() if each is actor_class)

            def set_options(scheduling_strategy, **_):
                node_id = scheduling_strategy.node_id
                return SimpleNamespace(remote=lambda: FakeProcess(self, role, node_id))

            return SimpleNamespace(options=set_options)

        return create_class

    def wait(self, replies, num_returns=1, timeout=0.0):
        if not any(reply.is_ready for reply in replies):
            self.clock.wait_until(lambda: any(each.is_ready for each in replies), timeout + 1e-6)
        return [reply for reply in replies if reply.is_ready], None

    def get(self, reply):
        if not reply.is_ready:
            self.clock.wait_until(lambda: reply.is_ready)
        if reply.error:
            raise reply.error
        return reply.value
