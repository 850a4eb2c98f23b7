"""A directory on any of pyarrow's file systems, with atomic writes and redacted errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from pyarrow import fs

from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import PARTIAL_SUFFIX, write_atomic
from agogo_dist.utils.uris import redact_text, redact_uri

GCS_RETRY_SECONDS = 20
"""For one request. The GCS client would otherwise retry for 15 minutes."""


def join_uri(parent: str, name: str) -> str:
    """The location of `name` under `parent`, which is a directory or a URI."""
    root, separator, query = parent.partition("?")
    return f"{root.rstrip('/')}/{quote(name) if '://' in root else name}{separator}{query}"


class RemoteDirectory:
    def __init__(self, uri: str, error_hint: str = "") -> None:
        """`self.uri` is the form to show and to store: it has no credentials."""
        self._private_uri = uri = uri if "://" in uri else str(Path(uri).expanduser().absolute())
        self.uri, self.upload_count, self._error_hint = redact_uri(uri), 0, error_hint
        if uri.startswith(("gs://", "gcs://")) and "retry_limit_seconds=" not in uri:
            uri += f"{'&' if '?' in uri else '?'}retry_limit_seconds={GCS_RETRY_SECONDS}"
        with self.translate_errors():
            self._file_system, root = fs.FileSystem.from_uri(uri)
        self.root, self.is_local = root.rstrip("/"), self._file_system.type_name == "local"

    def list_sizes(self) -> dict[str, int]:
        """The size of each file that is not hidden, by its relative path."""
        with self.translate_errors():
            entries = self._file_system.get_file_info(fs.FileSelector(self.root, True, True))
        sizes = {each.path[len(self.root) + 1 :]: each.size for each in entries if each.is_file}
        return {name: size for name, size in sizes.items() if "/." not in f"/{name}"}

    def read_file(self, name: str) -> bytes:
        with self._file_system.open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    def write_file(self, name: str, content: bytes) -> None:
        path, file_system = f"{self.root}/{name}", self._file_system
        if self.is_local:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(Path(path), content)
        elif file_system.type_name in ("s3", "gcs"):  # an upload is atomic
            self._upload(path, content)
        else:  # opening a file truncates it
            staging = f"{self.root}/.upload{PARTIAL_SUFFIX}"
            self._upload(staging, content)
            if file_system.type_name == "abfs":  # only some Azure accounts can rename
                file_system.copy_file(staging, path)
                file_system.delete_file(staging)
            else:
                file_system.create_dir(path.rpartition("/")[0])
                file_system.move(staging, path)
        self.upload_count += 1

    def delete_file(self, name: str) -> None:
        self._file_system.delete_file(f"{self.root}/{name}")

    def _upload(self, path: str, content: bytes) -> None:
        with self._file_system.open_output_stream(path, compression=None) as file:
            file.write(content)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Any exception of a client library may quote the URI, so all of them are redacted."""
        try:
            yield
        except AgogoError:
            raise
        except Exception as error:
            cause = redact_text(f"{type(error).__name__}: {error}".strip(), [self._private_uri])
            message = f"cannot use run.mirror={self.uri}: {cause}{self._error_hint}"
            raise AgogoError(message) from None
