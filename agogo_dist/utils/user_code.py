"""A user's Python file, held as source text so that it runs on nodes without the file."""

import ast
import hashlib
import importlib.util
import io
import sys
import tokenize
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, TypedDict

from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import get_cache_directory, write_atomic


class Identity(TypedDict):
    file: str
    sha256: str


@dataclass(frozen=True)
class UserCode:
    path: str
    """The original path, for messages only."""
    source: str
    """Decoded as Python does, with no BOM and with LF line endings."""

    @classmethod
    def read(cls, path: str | Path) -> UserCode:
        try:
            with tokenize.open(path) as file:
                return cls(str(path), file.read())
        except OSError as error:
            raise AgogoError(f"cannot read {path}: {error}") from None
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise AgogoError(
                f"cannot read {path}: {error}. Save it as UTF-8, or in the encoding that its"
                " coding line declares"
            ) from None

    def encode_source(self) -> bytes:
        """In the encoding that its coding line declares, so that a copy reads back the same."""
        encoding, _ = tokenize.detect_encoding(io.BytesIO(self.source.encode()).readline)
        return self.source.encode(encoding)

    def match_hash(self, sha256: str) -> UserCode | None:
        """This code, if it has that hash.

        Format 1 runs may hold a copy that is UTF-8 whatever its coding line says. Its bytes then
        have the hash, and the code is returned decoded as UTF-8.
        """
        if self.sha256 == sha256:
            return self
        content = self.encode_source()
        is_utf8_copy = hashlib.sha256(content).hexdigest() == sha256
        return replace(self, source=content.decode()) if is_utf8_copy else None

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def identity(self) -> Identity:
        return {"file": Path(self.path).name, "sha256": self.sha256}

    def load_module(self) -> ModuleType:
        """Import once per process, from a copy named by its hash, so that no cache is stale."""
        name = self._cached_path.stem
        if name not in sys.modules:
            content = self.encode_source()
            if not self._cached_path.exists() or self._cached_path.read_bytes() != content:
                write_atomic(self._cached_path, content)
            spec: Any = importlib.util.spec_from_file_location(name, self._cached_path)
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            with self.translate_errors():
                try:
                    spec.loader.exec_module(module)
                except BaseException:
                    del sys.modules[name]
                    raise
        return sys.modules[name]

    def reject_local_imports(self) -> None:
        """A second file would be missing on other nodes, and its edits would go unnoticed."""
        with self.translate_errors():
            nodes = list(ast.walk(ast.parse(self.source, self.path)))
        names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
        names += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom)]
        for name in {name.partition(".")[0] for name in names} - {"agogo_dist", ""}:
            files = f"{name}.py", f"{name}/__init__.py"
            if any(Path(d, file).exists() for d in (Path(self.path).parent, ".") for file in files):
                raise AgogoError(
                    f"{self.path} imports the local module {name}: a game must be one file,"
                    " because only that file is hashed and sent to other nodes"
                )

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Re-raise an exception as an AgogoError that quotes the user's source line."""
        try:
            yield
        except AgogoError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            user_frames = [each for each in frames if each.filename == str(self._cached_path)]
            location = "".join(f", line {each.lineno}: {each.line}" for each in user_frames[-1:])
            cause = str(error).replace(str(self._cached_path), self.path)
            cause = cause.replace(self._cached_path.name, self.path)
            raise AgogoError(f"{self.path}{location}\n{type(error).__name__}: {cause}") from None

    @property
    def _cached_path(self) -> Path:
        return get_cache_directory() / f"user_{self.sha256[:32]}.py"


def read_user_code(paths: Iterable[str | Path]) -> list[UserCode]:
    return [UserCode.read(Path(path).expanduser()) for path in paths]
