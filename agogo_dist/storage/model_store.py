"""A run's models and checkpoints, served to actors whose nodes have no run directory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agogo_dist.storage import tensor_file
from agogo_dist.storage.layout import get_model_path, list_model_numbers
from agogo_dist.storage.metadata import read_metadata
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.messages import Emit

Tensors = dict[str, np.ndarray]


class BestModel(NamedTuple):
    number: int
    steps: int
    weights: Tensors


class ModelStats(NamedTuple):
    best_number: int


class ModelStore:
    def __init__(
        self, run: RunDirectory, max_models: int, emit: Emit, share: Callable[[BestModel], Any]
    ) -> None:
        """`share` returns a reference, which a `Handle` resolves, so all readers share one copy."""
        self._run, self._max_models, self._emit, self._share = run, max_models, emit, share
        self._metadata, weights = read_metadata(run.find_best() or run.path)
        self._publish_best(BestModel(self._metadata["number"], self._metadata["steps"], weights))

    def get_best(self) -> BestModel:
        return self._shared_best

    def save_best(self, model: BestModel) -> None:
        self._metadata |= {"number": model.number, "steps": model.steps}
        content = tensor_file.encode_tensors(tensor_file.MODEL, self._metadata, model.weights)
        self._run.write_best(model.number, content)
        self._run.prune_models(self._max_models)
        self._publish_best(model)

    def list_models(self) -> list[int]:
        return list_model_numbers(self._run.path)

    def load_opponent(self, number: int) -> Tensors | None:
        try:
            return read_metadata(get_model_path(self._run.path, number))[1]
        except AgogoError as error:
            self._emit(f"a rating match is skipped: {error}")
            return None

    def load_checkpoint(self) -> tuple[int, Tensors] | None:
        return self._run.load_checkpoint(self._emit, self._metadata["steps"])

    def save_checkpoint(self, steps: int, tensors: Tensors) -> None:
        self._run.save_checkpoint(steps, tensors)

    def _publish_best(self, model: BestModel) -> None:
        self._shared_best = self._share(model)
        self._emit(ModelStats(model.number))
