"""A worker's inference requests, sent to its servers in rotation."""

import itertools
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from agogo_dist.games.encoding import Encoding
from agogo_dist.inference.cache import InferenceResult
from agogo_dist.inference.codec import decode_outputs
from agogo_dist.inference.server import RESULT_HEADER
from agogo_dist.inference.transport import SendRequest


class InferenceClient:
    def __init__(self, connect: Callable[[Any], SendRequest], encoding: Encoding) -> None:
        """`connect` opens a transport to a server."""
        self._connect, self._encoding, self._request_indices = connect, encoding, itertools.count()
        self._transports: dict[Hashable, SendRequest] = {}

    def begin_task(self, servers: Sequence[Hashable]) -> None:
        self._servers = servers
        self._transports = {key: self._transports[key] for key in self._transports.keys() & servers}
        self.wait_seconds = self.own_cpu_seconds = 0.0
        self.server_seconds = self.server_cpu_seconds = 0.0

    def submit_request(self, inputs: np.ndarray) -> Callable[[], InferenceResult]:
        """`inputs` is uint8 [positions, row_bytes]. The returned function waits for the result."""
        server = self._servers[next(self._request_indices) % len(self._servers)]
        with self._measure_time():
            if server not in self._transports:
                self._transports[server] = self._connect(server)
            receive_reply = self._transports[server](inputs.tobytes())

        def wait_for_result() -> InferenceResult:
            with self._measure_time():
                reply = receive_reply()
            codes = np.frombuffer(reply, np.uint16, offset=RESULT_HEADER.size)
            outputs = decode_outputs(self._encoding, inputs, codes)
            result = InferenceResult(outputs, *RESULT_HEADER.unpack_from(reply))
            self.server_seconds += result.seconds
            self.server_cpu_seconds += result.cpu_seconds
            return result

        return wait_for_result

    @contextmanager
    def _measure_time(self) -> Iterator[None]:
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        yield
        self.wait_seconds += time.monotonic() - start_time
        self.own_cpu_seconds += time.thread_time() - start_cpu_time
