"""Dynamic batching: merges the requests of many workers into batches for one network."""

import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple, Protocol

import numpy as np

from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.codec import encode_outputs
from agogo_dist.inference.transport import Request, RequestQueue

RESULT_HEADER = struct.Struct("qdd")
"""The fields of `InferenceResult` after `outputs`. In a reply, the encoded outputs follow it."""


class Backend(Protocol):
    pipeline_depth: int
    """The number of batches to submit before waiting for the first."""

    def submit(self, inputs: np.ndarray) -> Callable[[], np.ndarray]:
        """From uint8 [positions, row_bytes] to a wait for float32 [positions, moves + 1]."""


class _Batch(NamedTuple):
    requests: list[Request]
    inputs: list[np.ndarray]
    wait_for_outputs: Callable[[], np.ndarray]
    model: int
    submit_times: np.ndarray


class InferenceServer:
    """A batch is all that arrived during the previous one, so no request waits for it to fill."""

    def __init__(self, backend: Backend, encoding: Encoding, model: int) -> None:
        self._backend, self._encoding, self.model = backend, encoding, model
        self._backend_lock = Lock()  # so that no batch uses two models
        self.queue = RequestQueue()

    def serve_forever(self, report_error: Callable[[Exception], None]) -> None:
        """Reads, evaluates and replies on one thread, since a hand-over would cost more."""
        batches: deque[_Batch] = deque()
        while True:
            if requests := self.queue.take_requests(timeout=0 if batches else None):
                with _fail_on_error(requests, report_error):
                    batches.append(self._submit_batch(requests))
            if batches and (len(batches) >= self._backend.pipeline_depth or not requests):
                batch = batches.popleft()
                with _fail_on_error(batch.requests, report_error):
                    replies = self._create_replies(batch)
                    for request, reply in zip(batch.requests, replies, strict=True):
                        request.send_reply(reply)

    def swap_weights(self, load_weights: Callable[[], None], model: int) -> None:
        with self._backend_lock:
            load_weights()
            self.model = model

    def _submit_batch(self, requests: list[Request]) -> _Batch:
        shape = -1, self._encoding.row_bytes
        inputs = [np.frombuffer(request.message, np.uint8).reshape(shape) for request in requests]
        with self._backend_lock:
            start_times = _read_clocks()
            wait_for_outputs = self._backend.submit(np.concatenate(inputs))
            times = _read_clocks() - start_times
            return _Batch(requests, inputs, wait_for_outputs, self.model, times)

    def _create_replies(self, batch: _Batch) -> list[bytes]:
        start_times = _read_clocks()
        outputs = batch.wait_for_outputs()
        row_times = (batch.submit_times + _read_clocks() - start_times) / len(outputs)
        parts = np.split(outputs, np.cumsum([len(rows) for rows in batch.inputs[:-1]], dtype=int))
        return [
            RESULT_HEADER.pack(batch.model, *len(part) * row_times)
            + encode_outputs(self._encoding, rows, part).data
            for rows, part in zip(batch.inputs, parts, strict=True)
        ]


def _read_clocks() -> np.ndarray:
    return np.array([time.monotonic(), time.thread_time()])


@contextmanager
def _fail_on_error(requests: list[Request], report: Callable[[Exception], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        report(error)
        for request in requests:
            request.send_error(error)
