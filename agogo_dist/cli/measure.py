"""`agogo measure`: printing a model's losses and gradients, or the range of each layer."""

import json
import math

from agogo_dist.learner.measure import measure_model, trace_model
from agogo_dist.replay.buffer import TrainingBatch
from agogo_dist.storage.model import Model
from agogo_dist.utils.errors import AgogoError


def print_measurement(model: Model, batch: TrainingBatch, as_json: bool) -> None:
    result = measure_model(model, batch)
    if not math.isfinite(result.losses["total"] + result.gradient):
        raise AgogoError("the loss or its gradient is NaN or infinite: --trace finds the layer")
    if as_json:
        print(json.dumps({k: v for k, v in vars(result).items() if k != "input_gradient"}))
        return
    print(f"{result.positions:,} positions of {model.game}, in {result.seconds:.2f} s")
    rows = {f"{name} loss": loss for name, loss in result.losses.items()}
    rows |= {"gradient": result.gradient} | {f"  {k}": v for k, v in result.layer_gradients.items()}
    for name, value in rows.items():
        print(f"{name:{max(map(len, rows))}}  {value:10.5f}")


def print_trace(model: Model, batch: TrainingBatch) -> None:
    layers = trace_model(model, batch)
    width = max(len(layer.name) for layer in layers)
    for layer in layers:
        shape = " x ".join(map(str, layer.shape[1:]))
        print(f"{layer.name:{width}}  {shape:16} {layer.low:10.4g} to {layer.high:.4g}")
        if not layer.is_finite:
            raise AgogoError(f"{layer.name} is the first to be NaN or infinite")
