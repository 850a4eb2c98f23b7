"""`agogo analyze`: positions in, JSON lines out."""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import Any

import click

from agogo_dist.games.game import IllegalMoveError
from agogo_dist.play.agent import Agent, check_simulations
from agogo_dist.play.gtp.review import review_game
from agogo_dist.play.render.dot import render_dot
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import check_output_path

MAX_LINE_LENGTH = 2**20


def analyze_file(
    agent: Agent, file: Path | None, simulations: int, seconds: float, dot: Path | None, depth: int
) -> None:
    with ExitStack() as stack:
        if dot:
            check_output_path(dot, ".dot", ".gv")
            dot_file = stack.enter_context(dot.open("w", encoding="utf-8", buffering=1))
            agent.after_search = lambda trees: dot_file.writelines(
                render_dot(trees, index, depth) for index in range(trees.tree_count)
            )
        if file and file.suffix.lower() == ".sgf":
            for review in review_game(agent, file, simulations, seconds):
                print(json.dumps(review), flush=True)
        else:
            source = stack.enter_context(click.open_file(file or "-", "rb"))
            analyze_lines(agent, source, simulations, seconds)


def analyze_lines(agent: Agent, source: Any, simulations: int, seconds: float) -> None:
    """Blank lines are skipped. An illegal move raises after the earlier lines are printed."""
    check_simulations(simulations)
    batch_size = agent.get_batch_size(simulations, seconds)

    def print_analyses(lines: Sequence[tuple[int, str]]) -> None:
        analyses = agent.analyze_all([text for _, text in lines], simulations, seconds)
        print("".join(json.dumps(vars(each)) + "\n" for each in analyses), end="", flush=True)

    for lines in _read_available_lines(source):
        for batch in batched(lines, batch_size, strict=False):
            try:
                print_analyses(batch)
            except IllegalMoveError as error:
                print_analyses(batch[: error.index])
                raise AgogoError(f"line {batch[error.index][0]}: {error}") from None


def _read_available_lines(source: io.BufferedIOBase) -> Iterator[list[tuple[int, str]]]:
    """Numbered lines, as soon as they can be read: a file is batched, and a pipe is interactive."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), True)
    tail, line_count, is_last = "", 0, False
    while not is_last:
        data = source.read1(2**16)
        is_last = not data
        try:
            *lines, tail = (tail + decoder.decode(data, is_last) + "\n" * is_last).split("\n")
        except UnicodeDecodeError:
            raise AgogoError("the positions are not UTF-8 text: save them as UTF-8") from None
        yield [(number, line) for number, line in enumerate(lines, line_count + 1) if line.strip()]
        line_count += len(lines)
        if len(tail) > MAX_LINE_LENGTH:
            raise AgogoError(f"line {line_count + 1} is longer than {MAX_LINE_LENGTH:,} characters")
