"""Helpers for games on a rectangular grid. Cells are numbered row by row from the bottom left."""

from collections.abc import Sequence

import numpy as np

from agogo_dist.games.encoding import Symmetry

COLUMN_LETTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"
MAX_SIDE = len(COLUMN_LETTERS)


def cell_name(cell: int, columns: int) -> str:
    row, column = divmod(cell, columns)
    return f"{COLUMN_LETTERS[column]}{row + 1}"


def get_neighbours(cell: int, rows: int, columns: int) -> list[int]:
    row, column = divmod(cell, columns)
    coordinates = (row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)
    return [r * columns + c for r, c in coordinates if 0 <= r < rows and 0 <= c < columns]


def symmetries(rows: int, columns: int, other_moves: int = 0) -> list[Symmetry]:
    """Reflections and rotations, where each cell is a move. `other_moves` map to themselves."""
    cells = np.arange(rows * columns).reshape(rows, columns)
    images = [cells, cells[::-1], cells[:, ::-1], cells[::-1, ::-1]]
    if rows == columns:
        images += [image.T for image in images]
    other_indices = cells.size + np.arange(other_moves)
    return [Symmetry(image.ravel(), np.append(image, other_indices)) for image in images[1:]]


def format_board(stones: np.ndarray, column_names: Sequence[str] | None = None) -> str:
    """`stones` is [rows, columns]: 0 for empty, 1 for player 0's and 2 for player 1's.

    Rows are numbered and columns lettered, unless `column_names` is given.
    """
    names = column_names or COLUMN_LETTERS[: stones.shape[1]]
    width = max(map(len, names))
    lines = [("", names)]
    for number, row in enumerate(stones, 1):
        lines.append(("" if column_names else str(number), [".XO"[stone] for stone in row]))
    return "\n".join(
        f"{label:>2} " + " ".join(mark.rjust(width) for mark in marks)
        for label, marks in reversed(lines)
    )
