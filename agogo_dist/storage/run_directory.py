"""The run directory: its lock, manifest, models and checkpoints."""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from agogo_dist.storage import layout, tensor_file
from agogo_dist.storage.layout import BEST, MANIFEST, get_model_path, list_model_numbers
from agogo_dist.storage.metadata import find_newest_model, read_metadata
from agogo_dist.storage.tensor_file import CHECKPOINT, MODEL, CorruptFileError, is_intact
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import PARTIAL_SUFFIX, quarantine_file, write_atomic
from agogo_dist.utils.uris import redact_text
from agogo_dist.utils.user_code import UserCode

if TYPE_CHECKING:  # it imports torch, which the replay actor must not
    from agogo_dist.storage.model import Model

MAX_CHECKPOINTS = 2
NOTICE_TEXT = re.compile(rb'(?<="text": )"(?:[ !#-\[\]-~]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"')
"""A JSON string as `json.dumps` writes it, after the key `text`."""


@dataclass
class Totals:
    """Counters over all launches of a run."""

    launches: int = 0
    seconds: float = 0.0
    compute_seconds: float = 0.0
    """CPU time in searches and networks, on each actor's working thread."""
    games: int = 0
    positions: int = 0
    simulations: int = 0
    evaluations: int = 0
    steps: int = 0
    samples: int = 0
    gated_steps: int = 0
    """The training step of the last gated candidate."""
    candidates: int = 0
    promotions: int = 0


class RunDirectory:
    def __init__(self, path: Path) -> None:
        """Reads the manifest if there is one, and writes nothing."""
        self.path = path
        self.games, self.models = path / layout.GAMES, path / layout.MODELS
        self.learner = path / layout.LEARNER
        self.choices: dict[str, Any] = {}
        """The settings that the user chose, which later launches keep. Empty for a new run."""
        self.totals = Totals()
        self.history: list[str] = []
        """A random id for each launch, which distinguishes a copy of this run from a fork."""
        self._read_manifest()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        in_use_error = AgogoError(f"{self.path} is in use by another launch")
        try:
            lock = FileLock(self.path / layout.LOCK).acquire(blocking=False)
        except Timeout:
            raise in_use_error from None
        with lock:
            launches = self.totals.launches
            self._read_manifest()
            if self.totals.launches != launches:
                raise in_use_error
            yield

    def begin_launch(self, choices: dict[str, Any], config: str, code: Sequence[UserCode]) -> None:
        """`config` is the resolved YAML. In `code`, the game's file precedes the network's."""
        self._redact_notices()
        self.choices = choices
        self.totals.launches += 1
        self.history = [*self.history, secrets.token_hex(8)]
        self.save_totals()
        write_atomic(self.path / layout.CONFIG, config.encode())
        for directory in (self.games, self.models, self.learner):
            directory.mkdir(exist_ok=True)
        for file in code:
            path = layout.get_code_path(self.path, file.identity, code[-1].identity)
            path.parent.mkdir(exist_ok=True)
            write_atomic(path, file.encode_source())
        for partial_path in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
            if partial_path.is_file():
                partial_path.unlink()

    def save_totals(self) -> None:
        manifest = {
            "format": tensor_file.FORMAT,
            "choices": self.choices,
            "totals": asdict(self.totals),
            "history": self.history,
        }
        content = json.dumps({tensor_file.KEY: manifest}, indent=2)
        write_atomic(self.path / MANIFEST, content.encode())

    def find_best(self) -> Path | None:
        """The newest intact model. A crash can leave `best.safetensors` one promotion behind."""
        candidates = find_newest_model(self.path), self.path / BEST
        paths = [path for path in candidates if path and is_intact(MODEL, path)]
        if not paths and (self.totals.promotions or any(list_model_numbers(self.path))):
            raise AgogoError(
                f"{self.path} has no intact model: {BEST} and models/ are damaged or missing."
                " Restore one from a copy, or choose another run.dir"
            )
        return max(paths, key=lambda path: read_metadata(path)[0]["number"], default=None)

    def quarantine_corrupt_files(self) -> list[str]:
        """Among the models and checkpoints that a launch resumes from. Returns the warnings."""
        newest = find_newest_model(self.path)
        models = [get_model_path(self.path, number) for number in list_model_numbers(self.path)]
        newer = models[models.index(newest) + 1 :] if newest else models
        kinds = dict.fromkeys([*self.path.glob(BEST), *newer], MODEL)
        kinds |= dict.fromkeys(self._list_checkpoints(), CHECKPOINT)
        corrupt = [path for path, kind in kinds.items() if not is_intact(kind, path)]
        return [quarantine_file(path, self.path) for path in corrupt]

    def save_best(self, model: Model) -> None:
        self.write_best(model.number, model.encode())

    def write_best(self, number: int, content: bytes) -> None:
        write_atomic(get_model_path(self.path, number), content)
        write_atomic(self.path / BEST, content)

    def prune_models(self, max_count: int) -> None:
        """The first and the best always stay. Gaps between the others widen with their age."""
        kept = list_model_numbers(self.path)
        while len(kept) > max_count:
            gaps = [
                (kept[i + 1] - kept[i - 1]) / (kept[-1] - kept[i]) for i in range(1, len(kept) - 1)
            ]
            get_model_path(self.path, kept.pop(1 + gaps.index(min(gaps)))).unlink()

    def save_checkpoint(self, steps: int, state: dict[str, np.ndarray]) -> None:
        path = self.learner / f"{steps:012d}.safetensors"
        write_atomic(path, tensor_file.encode_tensors(CHECKPOINT, {"steps": steps}, state))
        # By step, so that after a restart from an older step the new checkpoint is not pruned.
        for old in [each for each in self._list_checkpoints() if each <= path][MAX_CHECKPOINTS:]:
            old.unlink()

    def load_checkpoint(
        self, warn: Callable[[str], None], min_steps: int = 0
    ) -> tuple[int, dict[str, np.ndarray]] | None:
        """The newest intact one, unless it is older than `min_steps`, those of the best model."""
        for path in self._list_checkpoints():
            try:
                metadata, state = tensor_file.read_tensors(CHECKPOINT, path)
            except CorruptFileError:
                warn(quarantine_file(path))
            else:
                return (metadata["steps"], state) if metadata["steps"] >= min_steps else None
        return None

    def _list_checkpoints(self) -> list[Path]:
        return sorted(self.learner.glob("[0-9]" * 12 + ".safetensors"), reverse=True)

    def _redact_notices(self) -> None:
        """A notice that an earlier release logged may quote the mirror's URI with its secret."""
        path, uris = self.path / layout.METRICS, self.choices.get("mirrors", {}).values()
        content = path.read_bytes() if path.exists() else b""
        redacted = NOTICE_TEXT.sub(
            lambda match: json.dumps(redact_text(json.loads(match[0]), uris)).encode(), content
        )
        if redacted != content:
            write_atomic(path, redacted)

    def _read_manifest(self) -> None:
        file = self.path / MANIFEST
        hint = f"To continue from its best model, add run.init={self.path} to a new run.dir"
        if file.exists():
            try:
                self.choices, self.totals, self.history = parse_manifest(file.read_bytes(), file)
            except CorruptFileError as error:
                raise AgogoError(f"{error}. {hint}") from None
        elif list_model_numbers(self.path):
            raise AgogoError(f"{self.path} has models but no {MANIFEST}. {hint}")
        elif self.path.exists() and (not self.path.is_dir() or self._has_other_files()):
            raise AgogoError(f"{self.path} holds something other than a run: change run.dir")

    def _has_other_files(self) -> bool:
        ignored = {layout.LOCK, layout.LAUNCH, ".DS_Store", "lost+found"}
        entries = self.path.iterdir()
        return any(path.name not in ignored and path.suffix != PARTIAL_SUFFIX for path in entries)


def parse_manifest(content: bytes, origin: Path | str) -> tuple[dict[str, Any], Totals, list[str]]:
    try:
        manifest = json.loads(content)[tensor_file.KEY]
        tensor_file.check_format(origin, manifest["format"])
        return manifest["choices"], Totals(**manifest["totals"]), manifest["history"]
    except (ValueError, KeyError, TypeError) as error:
        raise CorruptFileError(origin, error) from None
