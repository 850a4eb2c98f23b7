"""Version 2 of the Go Text Protocol: its lines and replies. The commands are in commands.py."""

import queue
import re
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TextIO

from agogo_dist.utils.errors import AgogoError

Stream = Callable[[Callable[[str], None], Callable[[], bool]], None]
"""A reply of many lines: (send_line, has_next_command). It is complete when the call returns."""
Reply = str | Stream | None

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def serve_gtp(handler: Callable[..., Reply], source: Iterable[str], output: TextIO) -> None:
    """`handler` takes a command's name and its list of arguments."""
    write = partial(print, end="", file=output, flush=True)
    commands = read_ahead(filter(None, map(_tokenize_line, source)))
    while (words := commands.get()) is not None:
        command_id = words.pop(0) if words[0].isascii() and words[0].isdecimal() else ""
        name, *arguments = words or [""]
        try:
            reply = handler(name, arguments)
        except (AgogoError, OSError) as error:
            write(f"?{command_id} {' '.join(str(error).split())}\n\n")
            continue
        if callable(reply):
            write(f"={command_id} \n")
            reply(lambda line: write(f"{line}\n"), lambda: not commands.empty())
            write("\n")
        else:
            write(f"={command_id} {reply or ''}\n\n")
        if name == "quit":
            return


class _RaisingQueue(queue.Queue):
    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if isinstance(item := super().get(block, timeout), BaseException):
            raise item
        return item


def read_ahead(items: Iterable) -> queue.Queue:
    """A queue that a thread fills, and ends with None. `get` raises what `items` raised."""
    buffer = _RaisingQueue(maxsize=1024)

    def fill_queue() -> None:
        try:
            for item in items:
                buffer.put(item)
        except BaseException as error:
            buffer.put(error)
        buffer.put(None)

    threading.Thread(target=fill_queue, daemon=True).start()
    return buffer


def _tokenize_line(line: str) -> list[str]:
    return CONTROL_CHARACTERS.sub("", line).partition("#")[0].split()
