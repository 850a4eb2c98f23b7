"""The actors of a run: placed as nodes join and leave, monitored by heartbeats, and restarted."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources
from ray.exceptions import ActorUnschedulableError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from agogo_dist.distributed.actors import ACTOR_CLASSES
from agogo_dist.distributed.base_actor import Heartbeat
from agogo_dist.distributed.failures import describe_error, get_cause, is_rule_error
from agogo_dist.distributed.managed_actor import SLOW_START_SECONDS, ActorProcess, ManagedActor
from agogo_dist.distributed.nodes import Nodes
from agogo_dist.distributed.placement import ActorSpec, Layout, Node, Placement
from agogo_dist.distributed.routing import assign_peers
from agogo_dist.distributed.stalls import SLOW_CALL_WEIGHT
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import is_disk_full
from agogo_dist.utils.messages import Control, Phase

HEARTBEAT_SECONDS, SHUTDOWN_HEARTBEAT_SECONDS = 0.5, 0.1
HEARTBEATS_PER_ROUND = 25
"""More actors are polled round-robin, so that the driver's CPU time does not grow."""
BLOCKED_STALL_SECONDS = 2 * SLOW_CALL_WEIGHT
"""If the leading learner waits this long, a replica or a shard may have failed."""
REPLY_BATCH_SECONDS = 0.01
NODE_POLL_SECONDS = 1.5
SERVER_THREADS = 64
"""Each holds one Ray request while it waits for its batch."""


class ActorPool:
    """A node is used while its probe responds, which detects a partition long before Ray does."""

    def __init__(
        self,
        nodes: Nodes,
        placement: Placement,
        get_start_arguments: Callable[[ActorSpec, int], tuple],
        handle_event: Callable[[object], None],
        step_multiplications: float,
    ) -> None:
        """`get_start_arguments` takes a spec and a serial number. `handle_event` also gets the
        pool's notices. `step_multiplications`, of the largest network call, extends timeouts."""
        self._nodes, self._placement, self._handle_event = nodes, placement, handle_event
        self._get_start_arguments, self._serials = get_start_arguments, itertools.count()
        self._step_multiplications = step_multiplications
        self.errors: list[BaseException] = []
        """Failures that no restart fixes. The run must stop."""
        self.last_failure: str | None = None
        self.is_overdue = False
        """The run should have ended, so there is no time for a stall or for repeated restarts."""
        remote: Any = ray.remote(concurrency_groups={"heartbeat": 1})  # type: ignore[call-overload]
        self._classes = {role: remote(actor_class) for role, actor_class in ACTOR_CLASSES.items()}
        self._actors: dict[ActorSpec, ManagedActor] = {}
        self._probes: dict[Node, ManagedActor] = {}
        self._replies: dict[ray.ObjectRef, ManagedActor] = {}
        self._heartbeat_time = self._node_poll_time = time.monotonic()
        self._is_heartbeat_requested, self._has_selfplay, self._requested_cpus = True, True, 0
        self._round_indices, self._are_peers_stale = itertools.count(), True
        self._head = placement.initial_layout.nodes[0]
        self._apply_layout(placement.create_layout([self._head]))
        self._request_cpus(placement.initial_layout)

    @property
    def has_stalled_rule(self) -> bool:
        return any(actor.process.heartbeat.stall.is_in_game for actor in self._actors.values())

    def poll(self, control: Control) -> None:
        """Sends the heartbeats that are due, waits for a reply, and handles all that are ready."""
        interval = HEARTBEAT_SECONDS if control.phase == Phase.TRAIN else SHUTDOWN_HEARTBEAT_SECONDS
        interval = min(interval, control.task_seconds / 2)
        elapsed = time.monotonic() - self._heartbeat_time
        if elapsed >= interval or self._is_heartbeat_requested:
            self._heartbeat_time, self._is_heartbeat_requested = time.monotonic(), False
            # Capped, so that a suspension of the whole run times no actor out.
            self._run_round(control, min(elapsed, interval))
        timeout = max(0.0, self._heartbeat_time + interval - time.monotonic())
        if not (replies := list(self._replies)):
            time.sleep(timeout)
        elif ray.wait(replies, timeout=timeout)[0]:
            ready, _ = ray.wait(replies, num_returns=len(replies), timeout=REPLY_BATCH_SECONDS)
            for reply in ready:
                if reply in self._replies:  # unless its actor has just been stopped
                    self._handle_reply(self._replies.pop(reply), reply)
        if time.monotonic() >= self._node_poll_time:
            self._node_poll_time = time.monotonic() + NODE_POLL_SECONDS
            self._follow_nodes()

    def request_heartbeats(self) -> None:
        """The next `poll` sends its `Control` without waiting for the interval."""
        self._is_heartbeat_requested = True

    def restart_evaluator(self) -> None:
        self._stop_actor(self.evaluator)
        self._start_actor(self.evaluator)

    def remove_selfplay(self) -> None:
        self._has_selfplay = False
        self._apply_layout(self.layout)
        if self._requested_cpus:
            request_resources(num_cpus=0)

    def stop_all_actors(self) -> None:
        for actor in (*self._actors.values(), *self._probes.values()):
            self._stop_actor(actor)

    # Placement

    def _follow_nodes(self) -> None:
        others = self._nodes.list_alive()[1:]
        for node in self._probes.keys() - others:
            self._stop_actor(self._probes.pop(node))
        for node in others:
            if node not in self._probes:
                self._probes[node] = self._start_actor(ManagedActor(ActorSpec("probe", node)))
        usable = [self._head, *(node for node in others if self._probes[node].is_ready)]
        if usable != self.layout.nodes:
            changes = [f"{node.name} joined" for node in usable if node not in self.layout.nodes]
            changes += [f"{node.name} left" for node in self.layout.nodes if node not in usable]
            self._apply_layout(self._placement.create_layout(usable))
            self._handle_event(f"{', '.join(changes)}: {self.layout.describe_size()}")
            self._request_cpus(self._placement.create_layout([self._head, *others]))

    def _apply_layout(self, layout: Layout) -> None:
        self.layout, previous = layout, self._actors
        selfplay_roles = () if self._has_selfplay else ("selfplay", "inference")
        specs = [spec for spec in layout.specs if spec.role not in selfplay_roles]
        changed_groups = {spec.group for spec in previous.keys() ^ specs} - {None}
        kept = {spec for spec in previous.keys() & specs if spec.group not in changed_groups}
        for spec in previous.keys() - kept:
            self._stop_actor(previous[spec])
        self._actors = {spec: previous.get(spec) or ManagedActor(spec) for spec in specs}
        for spec, actor in self._actors.items():
            if spec not in kept and not actor.is_abandoned:
                self._start_actor(actor)
        self.workers, self.servers, self.replay_actors, self.learners, (self.evaluator,) = (
            [actor for spec, actor in self._actors.items() if (spec.group or spec.role) == name]
            for name in ("selfplay", "inference", "replay", "learner", "evaluator")
        )

    def _request_cpus(self, layout: Layout) -> None:
        if self._placement.can_grow and self._has_selfplay and layout.missing_cpus:
            # Ray takes the size of the whole cluster, with the CPUs that other jobs hold.
            cpus = sum(node.cpus for node in layout.nodes) + self._nodes.count_foreign_cpus()
            if cpus + layout.missing_cpus != self._requested_cpus:
                self._requested_cpus = cpus + layout.missing_cpus
                request_resources(num_cpus=self._requested_cpus)
            self._handle_event(f"{layout.describe_shortfall()}; training continues meanwhile")

    # Monitoring

    def _run_round(self, control: Control, seconds: float) -> None:
        if self._are_peers_stale:
            self._are_peers_stale = False
            assign_peers([*self._actors.values()])
        actors = [*self._actors.values(), *self._probes.values()]
        period = math.ceil(len(actors) / HEARTBEATS_PER_ROUND)
        is_blocked = self.learners[0].process.heartbeat.stall.seconds > BLOCKED_STALL_SECONDS
        for index, actor in enumerate(actors, next(self._round_indices)):
            is_due = index % period == 0 or (is_blocked and actor.spec.group)
            if actor.process.is_heartbeat_pending or actor.process.handle is None:
                self._check_health(actor, seconds)
            elif is_due or actor.needs_heartbeat(control.phase):
                self._send_heartbeat(actor, control)

    def _send_heartbeat(self, actor: ManagedActor, control: Control) -> None:
        process = actor.process
        new_peers = None if process.peers is process.sent_peers else process.peers
        process.sent_peers, process.sent_phase = process.peers, control.phase
        process.is_heartbeat_pending = True
        self._replies[process.handle.exchange_heartbeat.remote(control, new_peers)] = actor

    def _check_health(self, actor: ManagedActor, seconds: float) -> None:
        """For an actor that is stopped, or has not answered its last heartbeat."""
        if actor.is_abandoned:
            return
        actor.process.unresponsive_seconds += seconds
        waited = actor.process.unresponsive_seconds
        if actor.process.handle is None:
            if waited >= NODE_POLL_SECONDS:  # its node may have been lost
                self._start_actor(actor)
        elif waited >= (timeout := actor.get_heartbeat_timeout(self.is_overdue)):
            self._handle_failure(actor, f"no heartbeat for {timeout:.0f} s")
        elif actor.spec.role != "probe" and waited % SLOW_START_SECONDS < seconds < waited:
            free = ray.available_resources()
            self._handle_event(
                f"still waiting for {actor.spec} to start; the cluster has"
                f" {free.get('CPU', 0):g} CPUs and {free.get('GPU', 0):g} GPUs free"
            )

    def _handle_reply(self, actor: ManagedActor, reply: ray.ObjectRef) -> None:
        try:
            heartbeat: Heartbeat | None = ray.get(reply)
        except RayError as error:
            self._handle_error(actor, error)
            return
        if heartbeat is None:  # the reply to `start`
            actor.process.ready_time, actor.process.unresponsive_seconds = time.monotonic(), 0.0
            self._are_peers_stale = True
            self.request_heartbeats()
            return
        actor.record_heartbeat(heartbeat)
        for event in heartbeat.events:
            self._handle_event(event)
        seconds, location = heartbeat.stall.seconds, heartbeat.stall.location
        if seconds >= actor.get_stall_timeout(self.is_overdue, self._step_multiplications):
            actor.stall_count += 1
            cause = f"a call has not returned after {seconds:.0f} s, in {location}"
            self._handle_failure(actor, cause)

    def _handle_error(self, actor: ManagedActor, error: RayError) -> None:
        cause, spec = get_cause(error), actor.spec
        if spec.group == "replay" and is_disk_full(cause):
            self._abandon_actor(actor, cause)
        elif isinstance(cause, ActorUnschedulableError) and spec.node != self._head:
            self._nodes.exclude_node(spec.node)
            self._node_poll_time = 0.0
            self._stop_group(actor)
        elif is_rule_error(error) or (spec.role == "selfplay" and isinstance(cause, AgogoError)):
            self._abandon_actor(actor, AgogoError(f"{spec} failed: {cause}"))
        else:
            self._handle_failure(actor, describe_error(cause))

    def _handle_failure(self, actor: ManagedActor, cause: str) -> None:
        if not actor.record_failure(cause, self.is_overdue):
            count = actor.consecutive_failures
            repeats = f" {count} consecutive times; last error" if count > 1 else ""
            self._abandon_actor(actor, AgogoError(f"{actor.spec} failed{repeats}: {cause}"))
            return
        self._stop_group(actor)
        if actor.spec.role != "probe":
            self.last_failure = f"{actor.spec} failed: {cause}"
            self._handle_event(f"restarting {actor.spec}: {cause}")

    def _abandon_actor(self, actor: ManagedActor, error: BaseException) -> None:
        for member in self._stop_group(actor):
            member.is_abandoned = True
        if actor.spec.role == "probe":
            self._handle_event(str(error))
        else:
            self.errors.append(error)

    def _start_actor(self, actor: ManagedActor) -> ManagedActor:
        spec = actor.spec
        actor_class = self._classes[spec.role].options(
            num_cpus=spec.cpus,
            num_gpus=spec.gpus,
            max_concurrency=SERVER_THREADS if spec.role == "inference" else 1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(spec.node.id, soft=False),
        )
        actor.process = process = ActorProcess(actor_class.remote(), next(self._serials))
        arguments = self._get_start_arguments(spec, process.serial)
        self._replies[process.handle.start.remote(*arguments)] = actor
        self._are_peers_stale = True
        return actor

    def _stop_group(self, actor: ManagedActor) -> list[ManagedActor]:
        """Returns the actors that it stops. No old member can then reach a new one."""
        group = actor.spec.group
        members = [each for spec, each in self._actors.items() if group and spec.group == group]
        for member in (members := members or [actor]):
            self._stop_actor(member)
        return members

    def _stop_actor(self, actor: ManagedActor) -> None:
        if actor.process.handle is not None:
            ray.kill(actor.process.handle)
        actor.process, self._are_peers_stale = ActorProcess(), True
        self._replies = {reply: each for reply, each in self._replies.items() if each is not actor}
