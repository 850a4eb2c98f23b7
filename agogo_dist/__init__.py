"""AlphaZero for two-player board games, on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agogo_dist.api import MatchResult, Measurement, StoredGame, match, measure, read_games
    from agogo_dist.launch import train
    from agogo_dist.play.agent import Agent, Analysis, load
    from agogo_dist.utils.errors import AgogoError

__all__ = ["Agent", "AgogoError", "Analysis", "MatchResult", "Measurement", "StoredGame"]
__all__ += ["load", "match", "measure", "read_games", "train"]

_MODULES = dict.fromkeys(__all__, "api") | {"AgogoError": "utils.errors", "train": "launch"}
_MODULES |= dict.fromkeys(["Agent", "Analysis", "load"], "play.agent")


def __getattr__(name: str) -> Any:
    """Imported on first use, so that workers and `agogo --help` never wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
