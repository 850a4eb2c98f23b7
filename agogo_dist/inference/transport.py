"""A server's request queue, and its two transports: shared memory, and calls from any thread."""

import ctypes
import errno
import os
import secrets
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import AuthenticationError, Pipe
from multiprocessing.connection import Client, Connection, Listener
from multiprocessing.reduction import recv_handle, send_handle
from selectors import EVENT_READ, DefaultSelector
from threading import Thread
from typing import BinaryIO, NamedTuple

CLIENT_ERRORS = AuthenticationError, ConnectionError, EOFError
"""The client has disconnected, or has the wrong key."""

SendRequest = Callable[[bytes], Callable[[], bytes]]
"""A transport's client side. The returned function waits for the reply."""


class TransportError(Exception):
    pass


class Address(NamedTuple):
    socket: str
    key: bytes


class Request(NamedTuple):
    message: bytes
    send_reply: Callable[[bytes], None]
    send_error: Callable[[Exception], None]


class RequestQueue(DefaultSelector):
    """A transport registers each connection with a function that reads its pending requests."""

    def take_requests(self, timeout: float | None) -> list[Request]:
        """Blocks until a connection is readable, or for `timeout` seconds."""
        return [request for key, _ in self.select(timeout) for request in key.data()]


class CallTransport:
    """For requests that arrive as calls on other threads, as Ray's do."""

    def __init__(self, queue: RequestQueue) -> None:
        self._requests: deque[Request] = deque()
        self._reader, self._writer = Pipe(duplex=False)  # one byte for each request
        queue.register(self._reader, EVENT_READ, self._read_requests)

    def send_request(self, message: bytes) -> Callable[[], bytes]:
        future = Future[bytes]()
        self._requests.append(Request(message, future.set_result, future.set_exception))
        os.write(self._writer.fileno(), b"\0")
        return future.result

    def _read_requests(self) -> list[Request]:
        return [self._requests.popleft() for _ in os.read(self._reader.fileno(), 4096)]


class _Channel(NamedTuple):
    """Half-duplex. The socket carries only a message's length, and a file that both ends have
    open holds its content, so a large message never blocks its sender."""

    connection: Connection
    file: BinaryIO

    def send_message(self, message: bytes) -> None:
        if os.pwrite(self.file.fileno(), message, 0) < len(message):
            raise OSError(errno.ENOSPC, f"no space for a message of {len(message)} bytes")
        self.connection.send_bytes(len(message).to_bytes(8))

    def receive_message(self) -> bytes:
        return os.pread(self.file.fileno(), int.from_bytes(self.connection.recv_bytes()), 0)


class SharedMemoryListener:
    """Accepts clients on this machine until the process ends. An error closes the channel that it
    affects, and goes to `report_error` unless the client caused it."""

    def __init__(self, queue: RequestQueue, report_error: Callable[[Exception], None]) -> None:
        self._queue, self._report_error = queue, report_error
        # Linux can name a socket without a file, which a killed server would leave behind.
        name = f"\0agogo-{secrets.token_hex(8)}" if sys.platform == "linux" else None
        key = secrets.token_bytes(32)
        self._listener = Listener(name, "AF_UNIX", backlog=128, authkey=key)
        self.address = Address(self._listener.address, key)
        Thread(target=self._accept_clients, daemon=True).start()

    def _accept_clients(self) -> None:
        while True:
            # The pause keeps a lack of descriptors from making this loop spin.
            with self._handle_errors(lambda: time.sleep(0.01)), ExitStack() as on_error:
                connection = on_error.enter_context(self._listener.accept())
                channel = _Channel(connection, on_error.enter_context(_create_anonymous_file()))
                send_handle(connection, channel.file.fileno(), None)
                self._queue.register(connection, EVENT_READ, partial(self._read_requests, channel))
                on_error.pop_all()

    def _read_requests(self, channel: _Channel) -> list[Request]:
        def close_channel(_: Exception | None = None) -> None:
            if channel.connection.closed:
                return
            self._queue.unregister(channel.connection)
            channel.connection.close()
            channel.file.close()

        def send_reply(message: bytes) -> None:
            if not channel.connection.closed:  # the client may disconnect during its batch
                with self._handle_errors(close_channel):
                    channel.send_message(message)

        with self._handle_errors(close_channel):
            return [Request(channel.receive_message(), send_reply, close_channel)]
        return []

    @contextmanager
    def _handle_errors(self, recover: Callable[[], None]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not isinstance(error, CLIENT_ERRORS):
                self._report_error(error)
            recover()


class SharedMemoryTransport:
    """The client of a `SharedMemoryListener`. Each request in flight has its own channel."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle_channels: list[_Channel] = []

    def send_request(self, message: bytes) -> Callable[[], bytes]:
        with _translate_errors():
            channel = self._idle_channels.pop() if self._idle_channels else self._open_channel()
            channel.send_message(message)

        def receive_reply() -> bytes:
            with _translate_errors():
                reply = channel.receive_message()
            self._idle_channels.append(channel)
            return reply

        return receive_reply

    def _open_channel(self) -> _Channel:
        connection = Client(self._address.socket, "AF_UNIX", self._address.key)
        return _Channel(connection, os.fdopen(recv_handle(connection), "r+b"))


def _create_anonymous_file() -> BinaryIO:
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # Standalone builds of Python lack os.memfd_create, so this calls the C library's.
    close_on_exec = 1
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"agogo", close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"memfd_create: {os.strerror(ctypes.get_errno())}")
    return os.fdopen(descriptor, "r+b")


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise TransportError(str(error) or "the server closed the connection") from error
