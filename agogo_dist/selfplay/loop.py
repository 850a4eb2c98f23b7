"""The self-play role: plays games, and holds each batch until the replay role has saved it."""

import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import pyarrow as pa

from agogo_dist.inference.client import InferenceClient
from agogo_dist.inference.transport import TransportError
from agogo_dist.replay.service import ReplayService
from agogo_dist.selfplay.worker import SelfPlayWorker
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.messages import Control, Emit, Handle, Phase, TaskResult, Usage

MAX_FAILED_TASKS = 20
"""Consecutive, with the same servers. A server that has failed is replaced in fewer."""


class RequestFailure(NamedTuple):
    cause: str


class GameSender:
    """Numbers its batches, so that a restarted replay role gets again exactly those it lost."""

    def __init__(self, worker_id: str, replay: Handle[ReplayService]) -> None:
        self._worker_id, self._replay = worker_id, replay
        self.unsaved: deque[pa.RecordBatch] = deque()
        self.should_pause, self._batch_count = False, 0

    def send_games(self, *batches: pa.RecordBatch) -> None:
        """With no `batches`, it only updates `unsaved` and `should_pause`."""
        self.unsaved += batches
        self._batch_count += len(batches)
        self._insert_games([*batches], is_resend=False)

    def _insert_games(self, batches: list[pa.RecordBatch], is_resend: bool) -> None:
        arguments = self._worker_id, self._batch_count - len(batches), batches, is_resend
        received, saved, self.should_pause = self._replay.call(
            ReplayService.insert_games, *arguments
        )
        while len(self.unsaved) > self._batch_count - saved:
            self.unsaved.popleft()
        if received < self._batch_count and self.unsaved:
            self._insert_games([*self.unsaved], is_resend=True)


class SelfPlayLoop:
    def __init__(
        self, worker: SelfPlayWorker, client: InferenceClient, sender: GameSender, emit: Emit
    ) -> None:
        self._worker, self._client, self._sender, self._emit = worker, client, sender, emit
        self._failed_servers: Sequence[Hashable] = ()
        self._failure_count = 0

    def run_task(self, control: Control, servers: Sequence[Hashable]) -> TaskResult:
        if control.phase != Phase.TRAIN and not self._sender.unsaved:
            return TaskResult.DONE
        if control.phase != Phase.TRAIN or self._sender.should_pause or not servers:
            self._sender.send_games()
            return TaskResult.WAITING
        try:
            games = self._play_games(control, servers)
        except TransportError as error:  # The driver replaces a failed server. No game is lost.
            self._count_failure(servers, str(error))
            time.sleep(control.task_seconds)
            return TaskResult.WAITING
        self._failure_count = 0
        self._sender.send_games(*([] if games is None else [games]))
        return TaskResult.WORKED

    def _play_games(self, control: Control, servers: Sequence[Hashable]) -> pa.RecordBatch | None:
        worker, predictor, client = self._worker, self._worker.predictor, self._client
        client.begin_task(servers)
        worker.simulations, predictor.evaluations, predictor.model = 0, 0, control.model_number
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        games = worker.play(control.task_seconds)
        search_cpu_seconds = time.thread_time() - start_cpu_time - client.own_cpu_seconds
        usage = Usage(
            simulations=worker.simulations,
            evaluations=predictor.evaluations,
            selfplay_seconds=time.monotonic() - start_time - client.wait_seconds,
            inference_seconds=client.server_seconds,
            compute_seconds=search_cpu_seconds + client.server_cpu_seconds,
        )
        self._emit(usage)
        return games

    def _count_failure(self, servers: Sequence[Hashable], cause: str) -> None:
        self._emit(RequestFailure(cause))
        self._failure_count = 1 + self._failure_count * (servers == self._failed_servers)
        self._failed_servers = servers
        if self._failure_count >= MAX_FAILED_TASKS:
            raise AgogoError(
                f"{MAX_FAILED_TASKS} consecutive inference requests failed; last error: {cause}"
            )
