"""A process that imports Ray, torch and Numba once, and forks each process of a private Ray.

Otherwise each actor would spend seconds on the same imports. `fork_client.py` requests a fork.
"""

import gc
import marshal
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

GPU_DEVICES = "/dev/nvidia", "/dev/kfd", "/dev/dxg"


class ForkServer:
    def __init__(self, module: str, environment: Mapping[str, str], temp_root: str) -> None:
        """Returns at once. Requests queue until the server has imported `module`."""
        # Only this user can enter the directory, and so only this user can connect.
        self._directory = tempfile.mkdtemp(prefix="agogo", dir=temp_root)
        socket_path = f"{self._directory}/fork"
        self.arguments = [str(Path(__file__).with_name("fork_client.py")), socket_path]
        """Between `python` and a script, they make the script run in a child of the server."""
        with socket.create_server(socket_path, family=socket.AF_UNIX) as listener:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(listener.fileno()), module, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )

    def close(self) -> None:
        """End the server and its children. Later clients execute their scripts themselves."""
        if self._process.returncode is None:  # it is not reaped, so its PID is not reused
            _kill_children(self._process.pid)
            self._process.kill()
            self._process.communicate()
        shutil.rmtree(self._directory, ignore_errors=True)


def _kill_children(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(pid).children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=5)


def _serve(listener: socket.socket) -> socket.socket:
    """Returns only in a child, with its connection. The server exits at the end of its input."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the children
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    _kill_children(os.getpid())  # the driver was killed
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    os._exit(0)


def _run_request(connection: socket.socket) -> None:
    """Take over the client's standard streams, arguments and environment, and run its script."""
    os.setpgid(0, 0)  # Ray kills the process group of a worker
    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    sys.argv, environment = marshal.load(connection.makefile("rb"))
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    connection.sendall(b"\0")
    runpy.run_path(sys.argv[0], run_name="__main__")


def _has_opened_gpu() -> bool:
    """A child of a process that has initialized the GPU's driver cannot use the GPU."""
    return any(str(path.resolve()).startswith(GPU_DEVICES) for path in Path("/dev/fd").iterdir())


def main() -> None:
    descriptor, module, *sys.path = sys.argv[1:]  # so that it imports the driver's modules
    listener = socket.socket(fileno=int(descriptor))
    gc.disable()
    import_module(module)
    gc.freeze()  # a collection in a child would copy all pages
    gc.enable()
    if not _has_opened_gpu():  # or the clients find no server
        _run_request(_serve(listener))


if __name__ == "__main__":
    main()
