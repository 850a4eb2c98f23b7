"""A model's losses and gradients on stored games."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from agogo_dist.config.schema import LearnerConfig
from agogo_dist.networks.losses import compute_losses
from agogo_dist.networks.tracing import TensorStats, trace_layers
from agogo_dist.networks.unpack import Unpacker
from agogo_dist.replay.buffer import TrainingBatch, to_training_batch
from agogo_dist.storage.game_reader import read_game_file
from agogo_dist.storage.layout import GAMES, list_game_files
from agogo_dist.storage.metadata import get_game_metadata, read_metadata
from agogo_dist.storage.model import Model, read_model
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import read_user_code

BATCH_SIZE, MAX_POSITIONS = 256, 1_000_000


@dataclass(frozen=True)
class Measurement:
    positions: int
    losses: dict[str, float]
    """Each loss, and their `total` under the learner's default weights."""
    gradient: float
    """The Euclidean norm of the total's gradient."""
    layer_gradients: dict[str, float]
    seconds: float
    input_gradient: np.ndarray
    """[positions, len(planes), ...] float32: the gradient of each position's total loss."""


def read_model_and_batch(
    model: str | Path, run: str | Path | None, positions: int, code: Sequence[str | Path]
) -> tuple[Model, TrainingBatch]:
    """The batch has the newest positions of `run`, or else of the run that contains `model`."""
    loaded = read_model(path := Path(model).expanduser(), read_user_code(code))
    runs = [each for each in (path, *path.absolute().parents[:2]) if (each / GAMES).is_dir()]
    if not run and not runs:
        raise AgogoError(f"{model} is in no run directory: name one for its games, with --games")
    return loaded, _read_newest_samples(loaded, Path(run or runs[0]).expanduser(), positions)


def _read_newest_samples(model: Model, run: Path, count: int) -> TrainingBatch:
    if not 1 <= count <= MAX_POSITIONS:
        raise AgogoError(f"positions must be from 1 to {MAX_POSITIONS:,}, not {count}")
    metadata = read_metadata(run)[0]
    if any(metadata[key] != value for key, value in get_game_metadata(model.game).items()):
        raise AgogoError(f"the games of {run} are not games of {model.game}")
    chunks: list[pa.StructArray] = []
    for path in reversed(list_game_files(run / GAMES)):
        if table := read_game_file(path, ["positions"]):
            chunks[:0] = [chunk.flatten() for chunk in table["positions"].chunks]
        if sum(map(len, chunks)) >= count:
            break
    if not sum(map(len, chunks)):
        raise AgogoError(f"{run} has no games yet")
    newest = pa.concat_arrays(pa.chunked_array(chunks)[-count:].chunks)
    return to_training_batch(pa.RecordBatch.from_struct_array(newest), model.game.encoding)


def measure_model(model: Model, samples: TrainingBatch, planes: Sequence[int] = ()) -> Measurement:
    """Computes in fp32 on the CPU, with batch norm in evaluation mode."""
    encoding, count = model.game.encoding, len(samples.value)
    if not all(0 <= plane < encoding.shape[0] for plane in planes):
        raise AgogoError(f"the planes of {model.game} are 0 to {encoding.shape[0] - 1}")
    net, start_time = model.architecture.build(model.weights).eval(), time.perf_counter()
    means: dict[str, float] = defaultdict(float)
    input_gradients = []
    for observations, legal, *targets in _iterate_batches(model, samples):
        losses = compute_losses(net(observations.requires_grad_()), legal, targets, encoding)
        losses["total"] = LearnerConfig().compute_total_loss(losses)
        (losses["total"] * len(observations) / count).backward()
        for name, loss in losses.items():
            means[name] += loss.item() * len(observations) / count
        assert observations.grad is not None
        input_gradients.append(count * observations.grad[:, list(planes)].numpy())
    squares: dict[str, float] = defaultdict(float)
    for name, weight in net.named_parameters():
        if weight.grad is not None:
            squares[name.rpartition(".")[0] or name] += weight.grad.square().sum().item()
    return Measurement(
        positions=count,
        losses=dict(means),
        gradient=sum(squares.values()) ** 0.5,
        layer_gradients={name: square**0.5 for name, square in squares.items()},
        seconds=time.perf_counter() - start_time,
        input_gradient=np.concatenate(input_gradients),
    )


def trace_model(model: Model, samples: TrainingBatch) -> list[TensorStats]:
    """The range of the input and of each layer's output over `samples`, in execution order."""
    net, traces = model.architecture.build(model.weights).eval(), []
    for observations, *_ in _iterate_batches(model, samples):
        with torch.no_grad(), trace_layers(net) as trace:
            net(observations)
        traces.append(trace)
    layers = (zip(*stats, strict=True) for stats in zip(*traces, strict=False))
    return [
        TensorStats(names[0], shapes[0], float(np.min(lows)), float(np.max(highs)))
        for names, shapes, lows, highs in layers
    ]


def _iterate_batches(model: Model, samples: TrainingBatch) -> Iterator[tuple[Tensor, ...]]:
    """Yields observations [batch, *shape], legal [batch, moves] bool, and the three targets."""
    unpack = Unpacker(model.game.encoding, torch.device("cpu"), torch.float32)
    for start in range(0, len(samples.value), BATCH_SIZE):
        inputs, *targets = (torch.tensor(column[start : start + BATCH_SIZE]) for column in samples)
        flat, legal = unpack(inputs)
        yield flat.reshape(-1, *model.game.encoding.shape).clone(), legal, *targets
