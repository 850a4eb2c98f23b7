"""The schema of the settings. It is outside the roles, so that reading it imports no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agogo_dist.config.network import NetConfig
from agogo_dist.utils.config_base import Config, bounded_field
from agogo_dist.utils.errors import AgogoError

MAX_SIMULATIONS = 1_000_000


@dataclass(frozen=True)
class SearchConfig(Config):
    root: Literal["gumbel", "puct"] = "gumbel"
    simulations: int = bounded_field(32, ge=0, le=MAX_SIMULATIONS)
    """With 0, the result is the network's policy and value, with no search."""
    c_puct: float = bounded_field(1.25, gt=0)
    first_play_urgency: float = bounded_field(0.2, ge=0)
    prior_temperature: float = bounded_field(1.0, ge=0.01)
    """Policy temperature. Above 1, a long search also visits moves with very low priors."""
    # Gumbel
    candidates: int = bounded_field(16, ge=2, le=256)
    value_scale: float = bounded_field(0.1, gt=0)
    # PUCT
    leaves: int = bounded_field(8, ge=1, le=1024)
    noise: float = bounded_field(0.25, ge=0, lt=1)
    noise_alpha: float = bounded_field(10.83, gt=0)
    temperature: float = bounded_field(1.0, ge=0)
    temperature_moves: int = bounded_field(16, ge=0)


@dataclass(frozen=True)
class SelfPlayConfig(Config):
    workers: int | None = bounded_field(None, ge=1, le=10_000)
    games: int = bounded_field(1024, ge=2, le=65_536)
    opening_moves: int = bounded_field(8, ge=0, le=10_000)
    result_weight: float = bounded_field(0.9, ge=0, le=1)
    full_share: float = bounded_field(1.0, gt=0, le=1)
    cheap_simulations: int = bounded_field(4, ge=0, le=MAX_SIMULATIONS)
    decided_at: float | None = bounded_field(None, gt=0, le=1)
    cache_megabytes: float = bounded_field(64.0, ge=0, le=65_536)


@dataclass(frozen=True)
class InferenceConfig(Config):
    replicas: int | None = bounded_field(None, ge=1, le=1_000)
    threads: int = bounded_field(1, ge=1, le=1_024)
    cuda_int8: bool = False


@dataclass(frozen=True)
class BufferConfig(Config):
    shards: int | None = bounded_field(None, ge=1, le=1_000)
    window: int = bounded_field(20_000, ge=1)
    growth: float = bounded_field(0.5, ge=0, le=1)
    megabytes: float = bounded_field(2048.0, gt=0)

    @property
    def max_bytes(self) -> float:
        return self.megabytes * 2**20


@dataclass(frozen=True)
class LearnerConfig(Config):
    replicas: int | None = bounded_field(None, ge=1, le=1_000)
    batch_size: int = bounded_field(512, ge=2, le=65_536)
    reuse: float = bounded_field(3.0, gt=0, le=1_000)
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = bounded_field(0.008, gt=0)
    weight_decay: float = bounded_field(0.05, ge=0)
    clip: Literal["norm", "value", "none"] = "norm"
    clip_at: float = bounded_field(2.0, gt=0)
    average_steps: int = bounded_field(100, ge=1)
    value_weight: float = bounded_field(1.0, ge=0)
    ownership_weight: float = bounded_field(2.0, ge=0)
    score_weight: float = bounded_field(0.25, ge=0)
    threads: int | None = bounded_field(None, ge=1, le=1_024)

    def compute_total_loss(self, losses: dict[str, Any]) -> Any:
        return sum(getattr(self, f"{name}_weight", 1.0) * loss for name, loss in losses.items())


@dataclass(frozen=True)
class GateConfig(Config):
    threshold: float = bounded_field(0.5, ge=0, le=1)
    simulations: int = bounded_field(8, ge=0, le=10_000)
    pairs: int = bounded_field(64, ge=1, le=10_000)
    max_rounds: int = bounded_field(4, ge=1, le=100)
    share: float = bounded_field(0.04, gt=0, le=1)
    rating_share: float = bounded_field(0.02, ge=0, le=1)


@dataclass(frozen=True)
class DiskConfig(Config):
    models: int = bounded_field(100, ge=2)
    games_megabytes: float = bounded_field(20_480.0, gt=0)


@dataclass(frozen=True)
class RunConfig(Config):
    """The limits count this launch alone, except `total_minutes`."""

    dir: str = ""
    init: str | None = None
    mirror: str | None = None
    minutes: float | None = bounded_field(None, gt=0)
    total_minutes: float | None = bounded_field(None, gt=0)
    games: int | None = bounded_field(None, ge=0)
    steps: int | None = bounded_field(None, ge=0)


@dataclass(frozen=True)
class ClusterConfig(Config):
    address: str | None = None
    max_cpus: int | None = bounded_field(None, ge=1)


@dataclass(frozen=True)
class Settings(Config):
    game: dict[str, Any]
    """The game's `name` and its own settings."""
    net: NetConfig = field(default_factory=NetConfig)
    search: SearchConfig = field(default_factory=SearchConfig)
    selfplay: SelfPlayConfig = field(default_factory=SelfPlayConfig)
    inference: InferenceConfig = field(default_factory=InferenceConfig)
    buffer: BufferConfig = field(default_factory=BufferConfig)
    learner: LearnerConfig = field(default_factory=LearnerConfig)
    gate: GateConfig = field(default_factory=GateConfig)
    disk: DiskConfig = field(default_factory=DiskConfig)
    run: RunConfig = field(default_factory=RunConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    seed: int = bounded_field(0, ge=0, lt=2**63)

    def __post_init__(self) -> None:
        if not self.search.simulations:
            raise AgogoError("search.simulations: self-play needs at least 1")
        if self.inference.cuda_int8 and (self.net.kind != "resnet" or self.net.width % 16):
            raise AgogoError(
                "inference.cuda_int8 needs net=resnet, and a net.width divisible by 16"
            )
