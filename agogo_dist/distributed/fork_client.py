"""A script that runs another in a child of the fork server: `fork_client.py SOCKET SCRIPT ARG...`

It lives as long as that child. If there is no server, it executes the script itself.
"""

import marshal
import os
import socket
import sys
from contextlib import suppress


def run_script(socket_path: str, arguments: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
        connection.connect(socket_path)
        socket.send_fds(connection, [b"\0"], [0, 1, 2])
        connection.sendall(marshal.dumps((arguments, dict(os.environ))))
        if connection.recv(1):  # the child has started
            connection.recv(1)  # end of file, when it exits
            return
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    run_script(sys.argv[1], sys.argv[2:])
