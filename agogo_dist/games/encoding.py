"""The shape of a game's network inputs and outputs, and the inputs' packed form."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Symmetry(NamedTuple):
    """The image of a position has at `i` what the original has at `cells[i]` or `moves[i]`."""

    cells: np.ndarray
    moves: np.ndarray


@dataclass(frozen=True)
class Encoding:
    """A packed row is bits (the binary inputs, then the legal moves) and then float32 values.

    The bit order is little-endian. Both parts are padded to a multiple of 8 bytes.
    """

    shape: tuple[int, ...]
    """Of an observation: (planes, rows, columns), or (length,) for a vector."""
    moves: int
    """The size of the action space."""
    binary: int = 0
    """The number of leading planes (or entries of a vector) that hold only 0 and 1."""
    constant: int = 0
    """The number of trailing planes that hold the same value in all cells."""
    moves_are_cells: bool = False
    """Whether the first moves are the cells, row by row. Any others, such as a pass, follow."""
    ownership: bool = False
    """Whether the network also learns the final owner of each cell."""
    clear_lead: float = 0.0
    """If not 0, the network also learns the final score, in units of this many points."""

    def with_planes(self, planes: int, binary: int = 0, constant: int = 0) -> Encoding:
        return replace(self, shape=(planes, *self.shape[1:]), binary=binary, constant=constant)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def cells(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def extras(self) -> int:
        """The number of auxiliary targets: the ownership of each cell, then the score."""
        return self.ownership * self.cells + bool(self.clear_lead)

    @property
    def binary_size(self) -> int:
        return self.binary * self.cells

    @property
    def varying_size(self) -> int:
        """The number of inputs that are neither binary nor constant."""
        return self.size - (self.binary + self.constant) * self.cells

    @cached_property
    def bit_bytes(self) -> int:
        return 8 * math.ceil((self.binary_size + self.moves) / 64)

    @cached_property
    def row_bytes(self) -> int:
        return self.bit_bytes + 8 * math.ceil((self.varying_size + self.constant) / 2)

    def pack(self, observations: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """[count, *shape] float32 and [count, moves] bool to [count, row_bytes] uint8."""
        count, binary, varying = len(observations), self.binary_size, self.varying_size
        flat = observations.reshape(count, self.size)
        bits = np.zeros((count, 8 * self.bit_bytes), bool)
        np.not_equal(flat[:, :binary], 0, out=bits[:, :binary])
        bits[:, binary : binary + self.moves] = legal
        rows = np.zeros((count, self.row_bytes), np.uint8)
        rows[:, : self.bit_bytes] = np.packbits(bits, bitorder="little").reshape(-1, self.bit_bytes)
        floats = rows[:, self.bit_bytes :].view(np.float32)
        floats[:, :varying] = flat[:, binary : binary + varying]
        floats[:, varying : varying + self.constant] = flat[:, binary + varying :: self.cells]
        return rows
