"""Safetensors files with JSON metadata, a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from agogo_dist.utils.errors import AgogoError

FORMAT = 1
KEY = "agogo_dist"
MODEL, CHECKPOINT = "model", "learner state"


class CorruptFileError(AgogoError):
    def __init__(self, path: Path | str, cause: object) -> None:
        super().__init__(f"{path} is damaged or is not a file of agogo-dist ({cause})")


def check_format(path: Path | str, version: int) -> None:
    if version > FORMAT:
        raise AgogoError(f"{path} has format {version}, newer than {FORMAT}: upgrade agogo-dist")


def encode_tensors(kind: str, metadata: dict[str, Any], tensors: dict[str, np.ndarray]) -> bytes:
    text = json.dumps({"kind": kind, "format": FORMAT, **metadata})
    return safetensors.numpy.save(tensors, {KEY: text, "sha256": _compute_checksum(text, tensors)})


def read_tensors(kind: str, path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if KEY not in header:
                raise CorruptFileError(path, "it has no metadata")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise CorruptFileError(path, error) from None
    if header.get("sha256") != _compute_checksum(header[KEY], tensors):
        raise CorruptFileError(path, "its checksum is wrong")
    metadata = json.loads(header[KEY])
    check_format(path, metadata["format"])
    if metadata["kind"] != kind:
        raise AgogoError(f"{path} holds a {metadata['kind']}, not a {kind}")
    return metadata, tensors


def is_intact(kind: str, path: Path) -> bool:
    try:
        read_tensors(kind, path)
    except CorruptFileError, FileNotFoundError:
        return False
    return True


def _compute_checksum(text: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()
