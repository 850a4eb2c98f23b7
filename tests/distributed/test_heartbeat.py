"""What an actor's heartbeat reports: errors of its threads, and calls that do not return."""

import itertools
import sys
import threading
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest

from agogo_dist.distributed.base_actor import BaseActor
from agogo_dist.distributed.stalls import MAX_SAMPLE_GAP_SECONDS, Stall
from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.server import InferenceServer
from agogo_dist.inference.transport import CallTransport
from agogo_dist.utils.messages import Control
from agogo_dist.utils.user_code import UserCode

NETWORK = """
def forward(inputs, entered, release):
    entered.put(None)
    release.get()
    return inputs
"""


def get_stall(actor):
    return actor.exchange_heartbeat(Control(), None).stall


@pytest.fixture(autouse=True)
def restore_excepthook(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)


@pytest.mark.parametrize(
    ("target", "expected"), [(lambda: 1 // 0, "by zero"), (sys.exit, "SystemExit")]
)
def test_an_error_in_any_thread_is_raised_by_the_heartbeat(target, expected):
    actor = BaseActor()
    assert get_stall(actor) == Stall()
    (thread := threading.Thread(target=target)).start()
    thread.join()
    with pytest.raises(Exception, match=expected):
        get_stall(actor)


@pytest.mark.parametrize(("gap", "expected"), [(1, 1), (10_000, MAX_SAMPLE_GAP_SECONDS)])
def test_only_a_call_that_outlasts_heartbeats_is_a_stall(gap, expected, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(step=gap).__next__)
    monkeypatch.setattr("agogo_dist.distributed.stalls.time", clock)
    actor, entered, release = BaseActor(), SimpleQueue(), SimpleQueue()
    forward = UserCode("net.py", NETWORK).load_module().forward

    def run_network(inputs):
        for _ in range(4):
            forward(inputs, entered, release)
        return lambda: np.zeros((1, 2), np.float32)

    backend = SimpleNamespace(submit=run_network, pipeline_depth=1)
    server = InferenceServer(backend, Encoding((1,), moves=1, binary=1), 0)
    wait_for_reply = CallTransport(server.queue).send_request(bytes(8))
    threading.Thread(target=server.serve_forever, args=[pytest.fail], daemon=True).start()
    for _ in range(3):  # each heartbeat finds another call on the same line
        entered.get()
        assert get_stall(actor) == Stall()
        release.put(None)
    entered.get()
    stalls = [get_stall(actor) for _ in range(3)]
    release.put(None)
    wait_for_reply()
    assert [stall.seconds for stall in stalls] == [0, expected, 2 * expected]
    assert stalls[-1].location.startswith("forward, line ")
    assert [get_stall(actor), get_stall(actor)] == [Stall(), Stall()]


def test_a_failed_actor_delivers_its_events_then_its_error_and_serves_no_peer():
    actor = BaseActor()
    actor._services[list] = actor._events
    with pytest.raises(ZeroDivisionError):
        actor.invoke(list, lambda events: events.append("notice") or 1 // 0)
    with pytest.raises(RuntimeError, match="has failed"):
        actor.invoke(list, len)
    assert actor.exchange_heartbeat(Control(), None).events == ["notice"]
    with pytest.raises(ZeroDivisionError):
        get_stall(actor)
