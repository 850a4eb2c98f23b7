"""Writes metrics records as JSON lines and as TensorBoard events."""

import json
import mmap
import time
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from agogo_dist.storage.history import Record
from agogo_dist.storage.layout import METRICS, TENSORBOARD


class MetricsWriter:
    """Writes synchronously: tensorboardX's own thread would die on a full disk and hang the run."""

    def __init__(self, directory: Path) -> None:
        self._file = (directory / METRICS).open("ab+")
        if self._file.tell():  # drop a partially written last record
            with mmap.mmap(self._file.fileno(), 0) as content:
                complete_size = content.rfind(b"\n") + 1
            self._file.truncate(complete_size)
        event_path = directory.absolute() / TENSORBOARD / f"events.out.tfevents.{time.time():.6f}"
        event_path.parent.mkdir(exist_ok=True)
        self._event_writer = RecordWriter(str(event_path))
        self._event_writer.write(Event(file_version="brain.Event:2").SerializeToString())

    def write(self, record: Record) -> None:
        self._file.write(json.dumps(record).encode() + b"\n")
        self._file.flush()
        event = Event(wall_time=time.time(), step=record["steps"])
        for name, value in record.items():
            if isinstance(value, int | float):
                event.summary.value.add(tag=f"{record['kind']}/{name}", simple_value=value)
        self._event_writer.write(event.SerializeToString())
        self._event_writer.flush()

    def close(self) -> None:
        with self._file:  # on a full disk, either `close` may raise
            self._event_writer.close()
