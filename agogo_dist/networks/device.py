"""Selects the device and the dtype, and captures CUDA graphs."""

import sys
import warnings
from collections.abc import Callable
from functools import cache

import torch


@cache
def probe_cuda() -> str | None:
    """Runs one kernel on the first visible GPU. Returns why that failed, or None if it ran.

    `device_count` asks NVML, and so counts GPUs that an old driver or this build cannot use.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            torch.ones(1, device="cuda").add_(1).item()
        except (RuntimeError, AssertionError) as error:  # a CPU build raises AssertionError
            details = " ".join(" ".join(str(each.message) for each in caught).split())
            cause = str(error).strip().partition("\n")[0]
            return (
                f"torch {torch.__version__} cannot run a kernel on the GPU: {cause}"
                + f" ({details})" * bool(details)
                + ". For an older GPU or driver, install torch with UV_TORCH_BACKEND=cu126"
            )
    return None


@cache
def count_usable_gpus() -> int:
    """Warns once, on stderr, if there are GPUs and torch cannot use them."""
    if (count := torch.cuda.device_count()) and (error := probe_cuda()):
        print(f"warning: using the CPU, since {error}", file=sys.stderr)
        return 0
    return count


def select_device() -> torch.device:
    return torch.device("cuda" if count_usable_gpus() else "cpu")


def select_dtype(device: torch.device) -> torch.dtype:
    """bf16 if the hardware supports it natively; emulated, it is slower than fp32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        is_native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32


class GraphPool:
    """CUDA graphs that share one memory pool and capture stream. Replay one at a time."""

    def __init__(self) -> None:
        self._handle, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def capture(self, run: Callable[[], object], warm_up_count: int) -> Callable[[], None]:
        """Warms `run` up, records its kernels, and returns a function that launches them all."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(warm_up_count):
                run()
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._handle, stream=self._stream):
            run()
        return graph.replay
