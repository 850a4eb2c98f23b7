"""Derives a run's Elo ratings, progress assessment and warnings from its metrics."""

from itertools import takewhile
from typing import NamedTuple

from agogo_dist.evaluation.matchmaking import MODEL_PREFIX
from agogo_dist.evaluation.ratings import Ratings
from agogo_dist.storage.history import History, Record

IMPROVING, STALLED, TOO_EARLY = "improving", "stalled", "too early to say"
RECENT, EARLIER = (0.8, 1.0), (0.4, 0.6)
"""The intervals of a run, as fractions of its steps, whose models the assessment compares."""
MIN_ELO_GAIN = 60
MAX_REJECTIONS = 10
RECENT_RECORDS = 12
# The key of a record's game count, the name of those games, and the minimum count for a warning
ALL_GAMES = "new_games", "recent games", 100
START_GAMES = "new_start_games", "recent games from the start position", 30
SEAT_HINT = "that seat may have a forced win; for an even game, change the rules{komi}"
DRAW_HINT = "raise selfplay.opening_moves, or the game's max_moves"

# The key of a rate, the games that it covers, the warning threshold, the message, and a hint
WARNING_RULES = [
    ("repeat_rate", ALL_GAMES, 0.75, "repeat another game", "raise selfplay.opening_moves"),
    ("first_player_wins", START_GAMES, 0.98, "go to the first player", SEAT_HINT),
    ("second_player_wins", START_GAMES, 0.98, "go to the second player", SEAT_HINT),
    ("draw_rate", ALL_GAMES, 0.95, "are drawn", DRAW_HINT),
    ("passed_out", ALL_GAMES, 0.5, "are passed out early", "raise search.simulations{komi}"),
]


class RatedModel(NamedTuple):
    model: int
    steps: int
    seconds: float
    elo: float
    margin: float


class Diagnosis(NamedTuple):
    assessment: str
    reason: str
    models: list[RatedModel]
    anchors: dict[str, float]
    warnings: list[str]


def diagnose_run(history: History) -> Diagnosis:
    ratings, gates = Ratings(history["rating"]), history["gate"]
    promotions: dict[int, Record] = {0: {"candidate_steps": 0, "seconds": 0.0}}
    promotions |= {gate["best"]: gate for gate in gates if gate["promoted"]}
    by_name = {f"{MODEL_PREFIX}{n}": (n, gate) for n, gate in sorted(promotions.items())}
    rated = set(ratings.players)
    names = [name for name in by_name if name in rated]
    models = [
        RatedModel(number, gate["candidate_steps"], gate["seconds"], ratings[name], margin)
        for name, margin in zip(names, ratings.get_margins(names), strict=True)
        for number, gate in [by_name[name]]
    ]
    anchors = {name: ratings[name] for name in ratings.players if not name.startswith(MODEL_PREFIX)}
    warnings = list(find_warnings(history).values())
    return Diagnosis(*_assess_run(ratings, models, gates), models, anchors, warnings)


def find_warnings(history: History) -> dict[str, str]:
    """The message of each warning that applies, by the name of its rule."""
    recent = [record for record in history["progress"] if "draw_rate" in record][-RECENT_RECORDS:]
    warnings = {}
    for name, (count_key, subject, min_count), threshold, message, hint in WARNING_RULES:
        counted = [record for record in recent if record.get(count_key)]
        if (game_count := sum(record[count_key] for record in counted)) < min_count:
            continue
        rate = sum(record[name] * record[count_key] for record in counted) / game_count
        if rate >= threshold:
            komi = ", or change game.komi" * any("ownership_loss" in each for each in recent)
            warnings[name] = f"{rate:.0%} of {subject} {message}: {hint.format(komi=komi)}"
    if (rejection_count := len(_get_last_rejections(history["gate"]))) >= MAX_REJECTIONS:
        warnings["gate"] = (
            f"the gate has rejected the last {rejection_count} candidates: lower"
            " learner.learning_rate or gate.threshold, or raise search.simulations"
        )
    return warnings


def _get_last_rejections(gates: list[Record]) -> list[Record]:
    return list(takewhile(lambda gate: not gate["promoted"], reversed(gates)))


def _assess_run(ratings: Ratings, models: list[RatedModel], gates: list[Record]) -> tuple[str, str]:
    steps, rejections = gates[-1]["candidate_steps"] if gates else 0, _get_last_rejections(gates)
    if len(rejections) >= MAX_REJECTIONS and rejections[-1]["candidate_steps"] < RECENT[0] * steps:
        return STALLED, f"none of the last {len(rejections)} candidates was promoted"
    recent, earlier = (
        _list_best_models(models, low * steps, high * steps) for low, high in (RECENT, EARLIER)
    )
    if len(models) < 3 or set(recent) & set(earlier):
        return TOO_EARLY, f"only {len(models)} models are rated, or none recently"
    gain = ratings.estimate_difference(recent, earlier)
    reason = (
        f"the latest models are {gain.difference:+.0f} Elo (95%: {gain.low:+.0f} to"
        f" {gain.high:+.0f}) from those of halfway through the run"
    )
    return IMPROVING if gain.low > 0 else STALLED if gain.high < MIN_ELO_GAIN else TOO_EARLY, reason


def _list_best_models(models: list[RatedModel], first_step: float, last_step: float) -> list[str]:
    existing = [model for model in models if model.steps <= last_step]
    during = [model for model in existing if model.steps >= first_step] or existing[-1:]
    return [f"{MODEL_PREFIX}{model.model}" for model in during]
