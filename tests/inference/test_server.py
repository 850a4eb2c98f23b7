"""Dynamic batching, through both transports."""

import errno
import time
from multiprocessing import AuthenticationError
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest

from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.client import InferenceClient
from agogo_dist.inference.server import InferenceServer
from agogo_dist.inference.transport import (
    CallTransport,
    SharedMemoryListener,
    SharedMemoryTransport,
    TransportError,
)

TRANSPORTS = "shared memory", "call"
ENCODING = Encoding((8,), moves=1, binary=8)


class RunningServer(InferenceServer):
    """An input is a byte, and the network's output for it travels as a value in units of 1/256."""

    def __init__(self, network=np.negative, pipeline_depth=1):
        def submit(inputs):
            outputs = np.repeat(network(inputs[:, :1].astype(np.float32)) / 256, 2, axis=1)
            return lambda: outputs

        super().__init__(SimpleNamespace(submit=submit, pipeline_depth=pipeline_depth), ENCODING, 0)
        self.errors, call_transport = [], CallTransport(self.queue)
        self.address = SharedMemoryListener(self.queue, self.errors.append).address
        transports = SharedMemoryTransport(self.address), call_transport
        self.clients = {}
        for name, transport in zip(TRANSPORTS, transports, strict=True):
            self.clients[name] = InferenceClient(lambda each: each.send_request, ENCODING)
            self.clients[name].begin_task([transport])
        Thread(target=self.serve_forever, args=[self.errors.append], daemon=True).start()

    def submit(self, values, transport="shared memory"):
        inputs = np.zeros((len(values), ENCODING.row_bytes), np.uint8)
        inputs[:, 0] = values
        wait = self.clients[transport].submit_request(inputs)
        return lambda: (result := wait())._replace(outputs=(256 * result.outputs[:, 1:]).round())

    def evaluate(self, values, transport="shared memory"):
        return self.submit(values, transport)().outputs.ravel().tolist()


@pytest.mark.parametrize("first_transport", TRANSPORTS)
def test_requests_of_both_transports_that_arrive_during_a_batch_share_the_next(first_transport):
    started, release, batch_sizes = Event(), Event(), []

    def run_network(inputs):
        if inputs.any():
            batch_sizes.append(len(inputs))
            started.set()
            release.wait()
        return -inputs

    server = RunningServer(run_network)
    for wait in [server.submit([0]) for _ in range(3)]:  # opens the channels
        wait()
    waits = [server.submit([1], first_transport)]
    started.wait()
    waits += [server.submit([size] * size, TRANSPORTS[size % 2]) for size in range(2, 6)]
    release.set()
    assert [wait().outputs.tolist() for wait in waits] == [[[-n]] * n for n in range(1, 6)]
    assert batch_sizes == [1, 14]


def test_a_pipelined_server_submits_the_next_batch_before_it_waits_for_the_previous():
    calls, started, release = [], Event(), Event()

    def submit(inputs):
        calls.append("submit")
        started.set()
        release.wait()
        return lambda: calls.append("wait") or np.zeros((len(inputs), 2), np.float32)

    server = RunningServer(pipeline_depth=2)
    server._backend.submit = submit
    waits = [server.submit([1], "call")]
    started.wait()
    waits.append(server.submit([2, 2], "call"))
    release.set()
    assert [len(wait().outputs) for wait in waits] == [1, 2]
    assert calls == ["submit", "submit", "wait", "wait"]


@pytest.mark.parametrize("pipeline_depth", [1, 2])
def test_a_result_names_the_model_that_computed_it(pipeline_depth):
    weights, waits = [0], []
    server = RunningServer(lambda inputs: inputs + weights[-1], pipeline_depth)
    for model in range(1, 30):
        waits += [server.submit([0], transport) for transport in TRANSPORTS]
        server.swap_weights(lambda model=model: weights.append(model), model)
    results = [wait() for wait in (*waits, server.submit([0]))]
    assert all(result.outputs.item() == result.model for result in results)
    assert results[-1].model == 29


@pytest.mark.parametrize(
    ("transport", "expected"), [("shared memory", TransportError), ("call", ZeroDivisionError)]
)
def test_a_failed_batch_reaches_its_client_is_reported_and_affects_no_other(transport, expected):
    server = RunningServer(lambda inputs: inputs * (7 // int(inputs.item())))
    with pytest.raises(expected):
        server.evaluate([0], transport)
    assert server.evaluate([1], transport) == [7]
    assert [type(error) for error in server.errors] == [ZeroDivisionError]


@pytest.mark.parametrize("pipeline_depth", [1, 2])
def test_a_client_that_disconnects_affects_no_other(pipeline_depth):
    server = RunningServer(lambda inputs: time.sleep(0.002) or -inputs, pipeline_depth)
    for _ in range(20):
        SharedMemoryTransport(server.address).send_request(bytes(ENCODING.row_bytes))
        assert server.evaluate([1]) == [-1]
    assert server.errors == []


def test_large_concurrent_requests_get_their_own_results(rng):
    server, requests = RunningServer(), rng.integers(256, size=(3, 2**18))
    for length in (2**18, 2**18, 2):  # a channel retains no part of a longer message
        waits = [server.submit(request[:length]) for request in requests]
        outputs = [wait().outputs.ravel() for wait in reversed(waits)]
        np.testing.assert_array_equal(outputs, -requests[::-1, :length])


def test_a_wrong_key_or_address_fails_only_that_request():
    address = (server := RunningServer()).address
    with pytest.raises(AuthenticationError):
        SharedMemoryTransport(address._replace(key=b"wrong")).send_request(b"1")
    with pytest.raises(TransportError):
        SharedMemoryTransport(address._replace(socket=address.socket[:-1])).send_request(b"1")
    assert (server.evaluate([7]), server.errors) == ([-7], [])


@pytest.mark.parametrize("error", [OSError(errno.EMFILE, "no descriptor"), AttributeError("memfd")])
def test_a_server_reports_a_failure_to_accept_and_accepts_the_next_client(error, monkeypatch):
    def raise_error():
        raise error

    server = RunningServer()
    with monkeypatch.context() as patch, pytest.raises(TransportError):
        patch.setattr("agogo_dist.inference.transport._create_anonymous_file", raise_error)
        server.evaluate([1])
    assert (server.evaluate([2]), server.errors) == ([-2], [error])
