"""Displays a run's progress: a live panel on a terminal, and plain lines anywhere else."""

from datetime import timedelta
from pathlib import Path

import yaml
from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from agogo_dist.evaluation.matchmaking import MODEL_PREFIX
from agogo_dist.storage.history import Record
from agogo_dist.storage.layout import CONFIG


def describe_model_0(run: Path) -> str:
    """Model 0 is rated far above a random player, because rating matches use search."""
    config = yaml.safe_load((run / CONFIG).read_bytes()) if (run / CONFIG).exists() else None
    is_inherited = config and config["run"]["init"]
    return f"{'the network of run.init' if is_inherited else 'the untrained network'} with search"


class Display:
    def __init__(self, title: str, run: Path) -> None:
        self._run, self._title = run, title
        self._console = Console(markup=False, highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False)
        self._latest: Record = {}

    def __enter__(self) -> Display:
        if self._console.is_terminal:
            self._live.start()
            self._live.update(Text("Starting the actors..."), refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, record: Record) -> None:
        if record["kind"] == "notice":
            self._console.print(record["text"], style="yellow")
        elif "elo" in record:
            is_first = record["first"] == f"{MODEL_PREFIX}0"
            label = f" ({describe_model_0(self._run)})" if is_first else ""
            self._latest |= {"elo": record["elo"], "elo_label": label}
        elif record["kind"] == "progress":
            self._latest |= record  # the last losses remain when a record has no steps
            rows = _format_rows(self._latest)
            if self._live.is_started:
                self._live.update(self._create_panel(rows), refresh=True)
            else:
                self._console.print(" | ".join(f"{name} {text}" for name, text in rows.items()))

    def _create_panel(self, rows: dict[str, str]) -> Panel:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="cyan")
        for name, text in rows.items():
            table.add_row(name, text)
        for warning in self._latest["warnings"]:
            table.add_row("warning", Text(warning, style="yellow"))
        return Panel.fit(table, title=Text(self._title))


def _format_rows(record: Record) -> dict[str, str]:
    elapsed, remaining = format_duration(record["seconds"]), record["seconds_left"]
    rows = {
        "time": elapsed if remaining is None else f"{elapsed}, {format_duration(remaining)} left",
        "games": "{games:,} ({games_per_second:,.1f}/s)",
        "simulations": "{simulations_per_second:,.0f}/s",
        "evaluations": "{evaluations_per_second:,.0f}/s",
        "workers": "{workers:,} on {nodes:,} nodes" * (record["nodes"] > 1),
        "steps": "{steps:,}",
        "loss": "policy {policy_loss:.3f}, value {value_loss:.3f}" * ("policy_loss" in record),
        "draws": "{draw_rate:.0%}" * ("draw_rate" in record),
        "promotions": "{promotions} of {candidates}",
        "rating": "{elo:.0f} Elo above random{elo_label}" * ("elo" in record),
        "bottleneck": "{bottleneck}" * bool(record["bottleneck"]),
    }
    return {name: text.format(**record) for name, text in rows.items() if text}


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
