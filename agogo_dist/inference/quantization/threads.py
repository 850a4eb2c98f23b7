"""Splits an int8 layer across as many threads as torch may use."""

from functools import cache

import numba
import torch

from agogo_dist.inference.quantization import cpu_kernels

MIN_MULTIPLICATIONS_PER_THREAD = 4_000_000  # about 10 microseconds, to amortize the dispatch


def apply_layer_on_threads(arguments: tuple, multiplications: int) -> None:
    thread_count = min(torch.get_num_threads(), multiplications // MIN_MULTIPLICATIONS_PER_THREAD)
    if thread_count < 2 or (thread_count := min(thread_count, _get_pool_size())) < 2:
        cpu_kernels.apply_layer(0, 1, *arguments)
    else:
        numba.set_num_threads(thread_count)
        cpu_kernels.apply_layer_in_parallel(thread_count, arguments)


@cache
def _get_pool_size() -> int:
    torch_thread_count, size = torch.get_num_threads(), numba.get_num_threads()
    torch.set_num_threads(torch_thread_count)  # Numba's start-up resets the shared OpenMP runtime
    # Without OpenMP, Numba's own pool is slower than one thread, and allows only one caller.
    return 1 if numba.threading_layer() == "workqueue" else size
