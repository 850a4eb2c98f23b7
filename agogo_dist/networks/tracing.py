"""Records the range of each layer's output and gradient, with hooks."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn


class TensorStats(NamedTuple):
    name: str
    shape: tuple[int, ...]
    low: float
    high: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


@contextmanager
def trace_layers(
    net: nn.Module,
    is_traced: Callable[[nn.Module], bool] = lambda layer: not any(layer.children()),
    with_gradients: bool = False,
) -> Iterator[list[TensorStats]]:
    """Yields a list that receives the statistics of the input and of each layer as they run."""
    trace: list[TensorStats] = []

    def record_stats(name: str, *hook_arguments: Any) -> None:
        if isinstance(tensor := hook_arguments[-1], Tensor) and tensor.numel():
            low, high = tensor.detach().float().aminmax()
            trace.append(TensorStats(name, tuple(tensor.shape), low.item(), high.item()))

    with ExitStack() as hooks:
        add_hook = hooks.enter_context
        add_hook(net.register_forward_pre_hook(lambda _, x: record_stats("the input", x[0])))
        for name, layer in net.named_modules():
            if is_traced(layer):
                add_hook(layer.register_forward_hook(partial(record_stats, name)))
        for name, weight in net.named_parameters():
            if with_gradients and weight.requires_grad:
                add_hook(weight.register_hook(partial(record_stats, f"the gradient of {name}")))
        yield trace
