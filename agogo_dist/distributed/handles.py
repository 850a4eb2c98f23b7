"""Calls between actors through Ray."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agogo_dist.distributed.failures import describe_error
from agogo_dist.inference.transport import SendRequest, SharedMemoryTransport, TransportError
from agogo_dist.utils.messages import Handle

RETRY_SECONDS = 0.1


class Peers(NamedTuple):
    """The actors that one actor may call. Those that are not ready are None, or omitted."""

    head: ActorHandle | None = None
    """It hosts the `ModelStore` and the `ReplayCoordinator`."""
    learner: ActorHandle | None = None
    shards: tuple[ActorHandle | None, ...] = ()
    servers: tuple[ActorHandle, ...] = ()


class RayHandle[Service](Handle[Service]):
    def __init__(self, service: type[Service], get_actor: Callable[[], ActorHandle | None]) -> None:
        self._service, self._get_actor = service, get_actor

    def submit(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[[], Any]:
        def call_actor(actor: ActorHandle) -> ray.ObjectRef:
            return actor.invoke.remote(self._service, method, *args, **kwargs)

        return submit_call(self._get_actor, call_actor)


def submit_call(
    get_actor: Callable[[], ActorHandle | None], call_actor: Callable[[ActorHandle], ray.ObjectRef]
) -> Callable[[], Any]:
    """The returned function waits for the result, and repeats a call that fails. The failure of a
    peer is not raised here: the peer's own heartbeat reports it."""

    def send_call() -> ray.ObjectRef:
        while (actor := get_actor()) is None:
            time.sleep(RETRY_SECONDS)
        return call_actor(actor)

    def wait_for_result(reply: ray.ObjectRef) -> Any:
        while True:
            with suppress(RayError):
                result = ray.get(reply)
                return ray.get(result) if isinstance(result, ray.ObjectRef) else result
            time.sleep(RETRY_SECONDS)
            reply = send_call()

    first_reply = send_call()
    return lambda: wait_for_result(first_reply)


def connect_server(server: ActorHandle) -> SendRequest:
    """Through shared memory on the same node, which costs less than a Ray call."""

    def send_request(message: bytes) -> Callable[[], bytes]:
        reply: ray.ObjectRef = server.predict.remote(message)
        return lambda: _get_reply(reply)

    node_id, address = _get_reply(server.get_address.remote())
    return SharedMemoryTransport(address).send_request if node_id == get_node_id() else send_request


def get_shard(peers: Peers, index: int) -> ActorHandle | None:
    """After a restart with fewer shards, another serves a request for one that is gone."""
    return peers.shards[index % len(peers.shards)] if peers.shards else None


def get_node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def _get_reply(reply: ray.ObjectRef) -> Any:
    try:
        return ray.get(reply)
    except RayError as error:
        raise TransportError(describe_error(error)) from error
