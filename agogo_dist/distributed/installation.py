"""Ray sends importable code by reference, so each node runs its own installation."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from agogo_dist.utils.errors import AgogoError

PACKAGE_DIRECTORY = Path(__file__).parents[1]
LIBRARIES = "numba", "numpy", "pyarrow", "torch"
"""Ray checks its own version and Python's."""


def describe_installation() -> dict[str, str]:
    """A digest of this package, and the major and minor version of each library."""
    sources = b"".join(path.read_bytes() for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")))
    versions = {name: ".".join(version(name).split(".")[:2]) for name in LIBRARIES}
    return {"agogo-dist": hashlib.sha256(sources).hexdigest()[:12], **versions}


def check_installation(expected: dict[str, str]) -> None:
    for name, actual in describe_installation().items():
        if actual != expected.get(name):
            raise AgogoError(
                f"its {name} differs from the head's ({actual}, not {expected.get(name)}),"
                " so the node is not used"
            )
