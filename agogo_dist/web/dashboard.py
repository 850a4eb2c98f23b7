"""Collects the data of the page's charts from a run's metrics."""

import re
import time
from pathlib import Path
from typing import Any

from agogo_dist.metrics.diagnostics import diagnose_run
from agogo_dist.storage.history import read_history
from agogo_dist.storage.layout import list_model_numbers

LIVE_SECONDS = 90.0
"""A long run logs once a minute."""
CHART_KEYS = re.compile(r"(seconds|simulations_per_second|evaluations_per_second|.*_loss)$")
MAX_GATES, MAX_NOTICES = 500, 5


def get_dashboard(run: Path) -> dict[str, Any]:
    history = read_history(run)
    diagnosis, progress = diagnose_run(history), history["progress"]
    latest = progress[-1] if progress else {}
    gates = history["gate"][:: -(1 + len(history["gate"]) // MAX_GATES)][::-1]
    return {
        **diagnosis._asdict(),
        "models": [model._asdict() for model in diagnosis.models],
        "name": run.resolve().name,
        "is_live": time.time() - latest.get("time", 0) < LIVE_SECONDS and not latest["is_last"],
        "latest": latest,
        # In its last seconds a run only saves and gates.
        "utilization": next((row for row in reversed(progress) if not row["is_last"]), {}),
        "progress": [{key: row[key] for key in row if CHART_KEYS.match(key)} for row in progress],
        "gates": [{key: gate[key] for key in ("seconds", "score", "promoted")} for gate in gates],
        "notices": [notice["text"] for notice in history["notice"][-MAX_NOTICES:]],
        "model_numbers": list_model_numbers(run),
    }
