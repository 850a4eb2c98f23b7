"""The replay buffer: the positions that one shard holds, in Arrow."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agogo_dist.games.encoding import Encoding

CHUNKS_PER_WINDOW = 16  # limits the merging of chunks, and so how many `sample` reads


class TrainingBatch(NamedTuple):
    inputs: np.ndarray  # [samples, row_bytes] uint8
    policy: np.ndarray  # [samples, moves] float32
    value: np.ndarray  # [samples] float32
    extras: np.ndarray  # [samples, extras] float32


class ReplayBuffer:
    def __init__(self, encoding: Encoding, rng: np.random.Generator) -> None:
        self.encoding, self.rng = encoding, rng
        self._chunks: list[pa.RecordBatch] = []

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self._chunks)

    def add(self, trajectories: pa.RecordBatch) -> None:
        positions = pa.RecordBatch.from_struct_array(trajectories["positions"].flatten())
        if not len(positions):
            return
        chunks = self._chunks
        # A copy, so that the buffer retains neither the other columns nor the caller's memory.
        positions = positions.select(["legal", *TrainingBatch._fields])
        self._schema = positions.schema
        columns = [_view_as_binary(column) for column in pa.concat_batches([positions]).columns]
        chunks.append(pa.record_batch(columns, self._schema.names))
        # Merging neighbors of similar size copies each position only a few times.
        max_size = len(self) / CHUNKS_PER_WINDOW
        while len(chunks) > 1 and len(chunks[-2]) < min(2 * len(chunks[-1]), max_size):
            chunks[-2:] = [pa.concat_batches(chunks[-2:])]

    def keep_newest(self, position_count: int) -> None:
        """One position always stays, for a sample that is already requested."""
        if (excess := len(self) - max(1, position_count)) > 0:
            while excess >= len(self._chunks[0]):
                excess -= len(self._chunks.pop(0))
            self._chunks[0] = self._chunks[0].slice(excess)

    def sample(self, count: int) -> TrainingBatch:
        """Samples uniformly with replacement, so one position suffices for any `count`."""
        sizes = np.array([len(chunk) for chunk in self._chunks])
        counts = self.rng.multinomial(count, sizes / sizes.sum())
        sampled = pa.concat_batches(
            chunk.take(np.sort(self.rng.integers(len(chunk), size=chunk_count)))
            for chunk, chunk_count in zip(self._chunks, counts, strict=True)
        )
        columns = map(_view_as, sampled.columns, self._schema.types, strict=True)
        sampled = pa.record_batch([*columns], self._schema)
        batch, order = to_training_batch(sampled, self.encoding), self.rng.permutation(count)
        return TrainingBatch(*(column.take(order, axis=0) for column in batch))


def _view_as_binary(column: pa.Array) -> pa.Array:
    """A list of numbers as its bytes, which Arrow's `take` copies several times faster."""
    if not pa.types.is_list(column.type):
        return column
    offsets = column.offsets.to_numpy().astype(np.int64) * column.type.value_type.byte_width
    buffers = [None, pa.py_buffer(offsets), column.values.buffers()[1]]
    return pa.Array.from_buffers(pa.large_binary(), len(column), buffers)


def _view_as(column: pa.Array, data_type: pa.DataType) -> pa.Array:
    """The inverse of `_view_as_binary`. Neither accepts a slice."""
    if column.type == data_type:
        return column
    (_, byte_offsets, content), value_type = column.buffers(), data_type.value_type
    offsets = np.frombuffer(byte_offsets, np.int64, len(column) + 1) // value_type.byte_width
    values = pa.Array.from_buffers(value_type, offsets[-1], [None, content])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)


def to_training_batch(positions: pa.RecordBatch, encoding: Encoding) -> TrainingBatch:
    count, inputs, legal = len(positions), positions["inputs"], positions["legal"]
    rows = np.frombuffer(inputs.buffers()[1], np.uint8, offset=inputs.offset * encoding.row_bytes)
    policy = np.zeros((count, encoding.moves), np.float32)
    row_indices = np.repeat(np.arange(count), legal.value_lengths().to_numpy())
    policy[row_indices, legal.flatten().to_numpy()] = positions["policy"].flatten().to_numpy()
    return TrainingBatch(
        inputs=rows[: count * encoding.row_bytes].reshape(count, encoding.row_bytes),
        policy=policy,
        value=positions["value"].to_numpy(),
        extras=positions["extras"].flatten().to_numpy().reshape(count, encoding.extras),
    )
