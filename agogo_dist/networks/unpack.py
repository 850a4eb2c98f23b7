"""The inverse of `Encoding.pack`, in torch so that only packed rows are copied to a GPU."""

import torch
from torch import Tensor

from agogo_dist.games.encoding import Encoding


class Unpacker:
    def __init__(self, encoding: Encoding, device: torch.device, dtype: torch.dtype) -> None:
        self.encoding, self.dtype = encoding, dtype
        bits_of_byte = (torch.arange(256)[:, None] >> torch.arange(8)) & 1
        self._bits_of_byte = bits_of_byte.to(device, dtype)

    def __call__(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """From [batch, row_bytes] uint8 to observations [batch, size] and legal [batch, moves]."""
        encoding, binary = self.encoding, self.encoding.binary_size
        packed = rows[:, : encoding.bit_bytes].int()
        bits = self._bits_of_byte.index_select(0, packed.flatten()).view(len(rows), -1)
        observations = bits[:, :binary]
        if binary < encoding.size:
            floats = rows[:, encoding.bit_bytes :].view(torch.float32).to(self.dtype)
            varying, constant = floats.tensor_split([encoding.varying_size], 1)
            planes = constant[:, : encoding.constant, None].expand(-1, -1, encoding.cells)
            observations = torch.cat([observations, varying, planes.flatten(1)], 1)
        return observations, bits[:, binary : binary + encoding.moves] != 0
