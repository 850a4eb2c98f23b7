"""The base class and field type of config dataclasses, which pydantic validates at launch."""

from dataclasses import field
from typing import Any, ClassVar


class Config:
    """The base of the frozen dataclasses that hold settings."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


def bounded_field[T](default: T, **bounds: float) -> T:
    """A field with bounds, under pydantic's names: `gt`, `ge`, `lt` and `le`."""
    return field(default=default, metadata=bounds)
