"""The names of the files in a run directory, and in a match directory."""

from pathlib import Path

from agogo_dist.utils.user_code import Identity

MANIFEST, CONFIG, LOCK, LAUNCH = "run.json", "config.yaml", ".lock", ".launch"
BEST, METRICS = "best.safetensors", "metrics.jsonl"
MODELS, LEARNER, GAMES, CODE, TENSORBOARD = "models", "learner", "games", "code", "tensorboard"
MATCH, RESULTS = "match.json", "results.jsonl"


def get_model_path(run: Path, number: int) -> Path:
    return run / MODELS / f"{number:06d}.safetensors"


def get_code_path(run: Path, code: Identity, net_code: Identity | None) -> Path:
    """If the two file names collide, the network keeps its own, which is its module name."""
    collides = net_code and code != net_code and code["file"].lower() == net_code["file"].lower()
    return run / CODE / (f"game_{code['file']}" if collides else code["file"])


def list_model_numbers(run: Path) -> list[int]:
    paths = (run / MODELS).glob("*.safetensors")
    return sorted(int(path.stem) for path in paths if path.stem.isdecimal())


def list_game_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("[0-9]" * 12 + ".parquet"))
