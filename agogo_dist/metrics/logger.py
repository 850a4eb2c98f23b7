"""The records of a run, for its log and its display."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict

from agogo_dist.config.run_limits import RunLimits
from agogo_dist.metrics.aggregator import MetricsAggregator
from agogo_dist.metrics.diagnostics import RECENT_RECORDS, find_warnings
from agogo_dist.metrics.writer import MetricsWriter
from agogo_dist.storage.history import History, Record
from agogo_dist.storage.run_directory import Totals

REPORT_SECONDS = 5.0
LOG_INTERVAL_FRACTION, MAX_LOG_INTERVAL_SECONDS = 0.001, 60.0
"""The log interval as a fraction of the run's age, and its limit. They bound the log's size."""


class MetricsLogger:
    def __init__(
        self,
        totals: Totals,
        limits: RunLimits,
        history: History,
        writer: MetricsWriter,
        show: Callable[[Record], None],
        warnings: deque[str],
    ) -> None:
        """Other threads append their notices to `warnings`."""
        self._totals, self._limits, self._writer, self._show = totals, limits, writer, show
        self._warnings, self.aggregator = warnings, MetricsAggregator()
        self.history, self._shown_warnings = history, set[str]()
        self._earlier_seconds = totals.seconds
        self._next_report_time, self._next_log_time = time.monotonic() + REPORT_SECONDS, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_report_time

    def log_progress(self, fields: Record, is_last: bool) -> None:
        now, age = time.monotonic(), self.update_clock()
        self._next_report_time = now + REPORT_SECONDS
        while self._warnings:
            self.notify(self._warnings.popleft())
        record = self._create_record("progress", asdict(self._totals) | fields)
        record["seconds_left"] = self._limits.estimated_seconds_left
        if "draw_rate" in record:
            self.history["progress"] = [*self.history["progress"][-RECENT_RECORDS:], record]
        warnings = find_warnings(self.history)
        for name in warnings.keys() - self._shown_warnings:
            self.notify(f"warning: {warnings[name]}")
        self._shown_warnings |= warnings.keys()
        record |= {"warnings": list(warnings.values()), "is_last": is_last}
        if is_last or now >= self._next_log_time:
            self._next_log_time = now + min(LOG_INTERVAL_FRACTION * age, MAX_LOG_INTERVAL_SECONDS)
            self._writer.write(record)
        self._show(record)

    def notify(self, text: str) -> None:
        self.log_record("notice", text=text)

    def log_record(self, kind: str, **fields: object) -> None:
        self._show(record := self._create_record(kind, fields))
        self.history[kind].append(record)
        self._writer.write(record)

    def update_clock(self) -> float:
        self._totals.seconds = self._earlier_seconds + self._limits.elapsed
        return self._totals.seconds

    def _create_record(self, kind: str, fields: Record) -> Record:
        seconds, steps = self.update_clock(), self._totals.steps
        return {"kind": kind, "time": time.time(), "seconds": seconds, "steps": steps, **fields}
