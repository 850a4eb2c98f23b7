"""The cause of a launch that had no failure and took no training step."""

from agogo_dist.config.run_limits import RunLimits
from agogo_dist.config.schema import Settings


def explain_no_training(settings: Settings, limits: RunLimits) -> str:
    limit_key = "run.minutes" if settings.run.minutes else "run.total_minutes"
    positions, learner = limits.positions, settings.learner
    if limits.games and not positions:
        return (
            f"self-play recorded no position in {limits.games} games: raise selfplay.full_share,"
            " or the launch's limits"
        )
    if positions * learner.reuse >= learner.batch_size:
        return f"the time limit came before the learner's first batch: raise {limit_key}"
    if positions:
        return (
            f"self-play recorded {positions} positions, and a step needs learner.batch_size /"
            f" learner.reuse = {learner.batch_size / learner.reuse:.0f}: raise {limit_key}"
        )
    if (start_seconds := limits.selfplay_start_seconds) is None:
        return f"start-up used all of {limit_key}: no self-play after {limits.elapsed:.0f} s"
    return (
        f"self-play began after {start_seconds:.0f} s and finished no game: raise"
        f" {limit_key}, or lower search.simulations or selfplay.games"
    )
