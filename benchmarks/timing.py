"""Timing for the benchmarks."""

import time


def measure_calls_per_second(work, seconds=1.0):
    """After two calls to warm up."""
    work()
    work()
    calls, start_time = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start_time) < seconds:
        work()
        calls += 1
    return calls / elapsed


class Stopwatch:
    def __enter__(self):
        self._start_time = time.perf_counter()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._start_time
