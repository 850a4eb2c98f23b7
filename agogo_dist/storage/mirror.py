"""Synchronizes a run directory with a remote copy, from which the run can resume."""

import shutil
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from agogo_dist.storage import layout, tensor_file
from agogo_dist.storage.game_reader import read_game_file
from agogo_dist.storage.layout import BEST, GAMES, LEARNER, MANIFEST, MODELS
from agogo_dist.storage.remote_directory import RemoteDirectory
from agogo_dist.storage.run_directory import RunDirectory, parse_manifest
from agogo_dist.utils import files
from agogo_dist.utils.errors import AgogoError

SYNC_INTERVAL_SECONDS = 5.0
STALL_TIMEOUT_SECONDS = 120.0
"""The last sync of a launch is abandoned after this long without a completed upload."""
SETTINGS = [MANIFEST, layout.CODE, BEST]
ENTRIES = [*SETTINGS, LEARNER, layout.CONFIG, layout.METRICS, MODELS, GAMES, layout.TENSORBOARD]
"""The top-level entries to mirror, in upload order. No other is copied or deleted."""
CREDENTIALS_HINT = (
    ". The run stores this URI without its credentials: give run.mirror=URI again, or"
    " run.mirror=null to continue without a mirror"
)

FileVersion = tuple[int, int] | None
"""The size and modification time of a local file, or None if unknown."""


class Mirror:
    def __init__(self, uri: str, run_path: Path, is_stored: bool = False) -> None:
        """`is_stored`: `uri` comes from the run's manifest, and so has no credentials."""
        self._remote = remote = RemoteDirectory(uri, CREDENTIALS_HINT if is_stored else "")
        self.uri, self.warnings = remote.uri, deque[str]()
        self._uploaded: dict[str, FileVersion] = {}
        self._error: AgogoError | None = None
        source, target = run_path.resolve(), Path(remote.root).resolve()
        if remote.is_local and (source.is_relative_to(target) or target.is_relative_to(source)):
            raise AgogoError(f"run.mirror={self.uri} and run.dir={run_path} must not overlap")

    def check_run(self, run: RunDirectory) -> None:
        """The mirror must be empty, or hold an earlier state of `run`."""
        if (names := self._remote.list_sizes()) and MANIFEST not in names:
            raise AgogoError(f"run.mirror={self.uri} holds something other than a run")
        self._check_lineage(run)

    def has_run(self) -> bool:
        return MANIFEST in self._remote.list_sizes()

    def fetch(self, directory: Path, entries: Sequence[str] = ENTRIES) -> list[str]:
        """Download the files that `directory` lacks, through staging, and return their names."""
        staging = directory / f".fetch{files.PARTIAL_SUFFIX}"

        def download(name: str) -> None:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_atomic(staging / name, self._remote.read_file(name))

        names = [name for name in self._list_sizes(entries) if not (directory / name).exists()]
        shutil.rmtree(staging, ignore_errors=True)
        with self._remote.translate_errors(), ThreadPoolExecutor(8) as pool:
            list(pool.map(download, names))
        for name in sorted(names, key=lambda name: name == MANIFEST):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).rename(directory / name)
        shutil.rmtree(staging, ignore_errors=True)
        return names

    def fetch_settings(self, directory: Path) -> None:
        """Download only what is needed to validate a launch."""
        self.fetch(directory, SETTINGS)
        if not tensor_file.is_intact(tensor_file.MODEL, directory / BEST):
            self.fetch(directory, [MODELS])

    def restore_files(self, run: RunDirectory) -> list[str]:
        """Replace missing and corrupt files before a sync drops their copies. Returns warnings."""
        # Without the newest game file, its game numbers and so its name would be used again.
        newest_file, warnings = layout.list_game_files(run.games)[-1:], []
        for name, size in self._list_sizes().items():
            path = run.path / name
            is_suspect = path.is_file() and (path.stat().st_size != size or path in newest_file)
            if is_suspect and _is_corrupt(run.path, name):
                warnings.append(files.quarantine_file(path, run.path))
        if names := self.fetch(run.path):
            warnings.append(f"restored from the mirror: {len(names)} file(s), such as {names[0]}")
        return warnings

    @contextmanager
    def sync_in_background(self, run: RunDirectory) -> Iterator[None]:
        """Sync from a thread. Only a failure of the last sync, on exit, raises an error."""
        for name, size in self._list_sizes().items():
            # A model never changes. Any other file in a subdirectory changes size if it does.
            entry, version = _get_entry(name), _get_version(run.path / name)
            is_same = version and entry != name and (entry == MODELS or version[0] == size)
            self._uploaded[name] = version if is_same else None
        with self._remote.translate_errors():
            self._remote.write_file(MANIFEST, (run.path / MANIFEST).read_bytes())
        stop = threading.Event()
        thread = threading.Thread(target=self._run_sync_loop, args=(run, stop), daemon=True)
        thread.start()

        def stop_thread() -> AgogoError | None:
            stop.set()
            while thread.is_alive():
                upload_count = self._remote.upload_count
                thread.join(STALL_TIMEOUT_SECONDS)
                if thread.is_alive() and self._remote.upload_count == upload_count:
                    return AgogoError(
                        f"run.mirror={self.uri} is incomplete: no upload finished in"
                        f" {STALL_TIMEOUT_SECONDS:g} s. The run is saved in {run.path}"
                    )
            return self._error

        try:
            yield
        except Exception as error:
            if sync_error := stop_thread():
                error.add_note(str(sync_error))
            raise
        if sync_error := stop_thread():
            raise sync_error

    def sync(self, run: RunDirectory) -> None:
        self._check_lineage(run)
        with self._remote.translate_errors():
            for entry in ENTRIES:
                self._sync_entry(run.path, entry)

    def _sync_entry(self, directory: Path, entry: str) -> None:
        """Local files may vanish meanwhile. A copy is deleted only after its successor's upload."""
        # All names are listed before any stat, since a file's successor appears before it goes.
        paths = list(path.glob("[!.]*")) if (path := directory / entry).is_dir() else [path]
        versions = {str(p.relative_to(directory)): _get_version(p) for p in paths if not p.is_dir()}
        for name in sorted(versions, reverse=entry == LEARNER):
            with suppress(FileNotFoundError):
                is_changed = versions[name] and self._uploaded.get(name) != versions[name]
                if is_changed and not (name in self._uploaded and _is_corrupt(directory, name)):
                    self._remote.write_file(name, (directory / name).read_bytes())
                    self._uploaded[name] = versions[name]
        is_current = [each and self._uploaded.get(name) == each for name, each in versions.items()]
        if not any(is_current) or (entry != LEARNER and not all(is_current)):
            return
        for name in [n for n in self._uploaded if _get_entry(n) == entry and n not in versions]:
            quarantined = directory.glob(f"{files.QUARANTINE_DIRECTORY}/*-{Path(name).name}")
            if entry != GAMES or not any(quarantined):  # or the mirror has the only intact copy
                with suppress(FileNotFoundError):
                    self._remote.delete_file(name)
            del self._uploaded[name]

    def _run_sync_loop(self, run: RunDirectory, stop: threading.Event) -> None:
        """Sync periodically, and once more after `stop`. `sync` raises only AgogoError."""
        is_last = False
        while not is_last:
            is_last = stop.wait(SYNC_INTERVAL_SECONDS)
            try:
                self.sync(run)
                self.warnings += ["the mirror is current again"] * bool(self._error)
                self._error = None
            except AgogoError as error:
                self.warnings += [f"the mirror is falling behind: {error}"] * (not self._error)
                self._error = error

    def _check_lineage(self, run: RunDirectory) -> None:
        with self._remote.translate_errors():
            try:
                content = self._remote.read_file(MANIFEST)
            except FileNotFoundError:
                self._uploaded = {}
                return
            _, totals, history = parse_manifest(content, f"{self.uri}/{MANIFEST}")
            if history[:1] != run.history[:1]:
                raise AgogoError(f"run.mirror={self.uri} holds another run than {run.path}")
            is_ahead = history == run.history and totals.seconds > run.totals.seconds
            if is_ahead or history != run.history[: len(history)]:
                raise AgogoError(
                    f"run.mirror={self.uri} holds training that {run.path} lacks. To resume from"
                    " the mirror, move that directory; to resume from it, choose another mirror"
                )

    def _list_sizes(self, entries: Sequence[str] = ENTRIES) -> dict[str, int]:
        sizes = self._remote.list_sizes()
        return {name: size for name, size in sizes.items() if _get_entry(name) in entries}


def _is_corrupt(directory: Path, name: str) -> bool:
    """Whether the file fails its checksum, and so must not replace the mirror's copy."""
    try:
        if name.endswith(".parquet"):
            read_game_file(directory / name, None)
        elif name.endswith(".safetensors"):
            kind = tensor_file.CHECKPOINT if _get_entry(name) == LEARNER else tensor_file.MODEL
            tensor_file.read_tensors(kind, directory / name)
    except tensor_file.CorruptFileError:
        return True
    return False


def _get_version(path: Path) -> FileVersion:
    with suppress(FileNotFoundError):
        return (status := path.stat()).st_size, status.st_mtime_ns
    return None


def _get_entry(name: str) -> str:
    return name.partition("/")[0]
