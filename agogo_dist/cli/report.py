"""`agogo report`: a progress assessment, a plot, and each candidate's record."""

import csv
import io
from pathlib import Path

from matplotlib.figure import Figure

from agogo_dist.cli.display import describe_model_0, format_duration
from agogo_dist.metrics.diagnostics import Diagnosis, diagnose_run
from agogo_dist.storage.history import History, read_history
from agogo_dist.utils.files import write_atomic

COLUMNS = ["seconds", "candidate_steps", "promoted", "score", "wins", "draws", "losses"]
COLUMNS += ["distinct_games", "model", "elo", "elo_low", "elo_high"]
TOTALS_FORMAT = "{games:,} games, {steps:,} steps, {promotions} of {candidates} candidates promoted"
BLUE, GREY, GREEN = "#2a56c6", "#8a909c", "#1f9d6f"


def write_report(run: Path, out: Path | None) -> None:
    history = read_history(run)
    diagnosis = diagnose_run(history)
    print(f"{diagnosis.assessment.capitalize()}: {diagnosis.reason}.")
    for last in history["progress"][-1:]:
        print(f"{format_duration(last['seconds'])} of training: {TOTALS_FORMAT.format(**last)}.")
    for model in diagnosis.models[-1:]:
        anchors = ", ".join(f"{name} is {elo:.0f}" for name, elo in diagnosis.anchors.items())
        name = f"Model {model.model}" if model.model else f"Model 0 ({describe_model_0(run)})"
        print(f"{name} is rated {model.elo:.0f} ± {model.margin:.0f}, where {anchors}.")
    for warning in diagnosis.warnings:
        print(f"Warning: {warning}.")
    (directory := out or run / "report").mkdir(parents=True, exist_ok=True)
    write_atomic(directory / "candidates.csv", _format_candidates(history, diagnosis).encode())
    write_atomic(directory / "report.png", _render_plot(history, diagnosis))
    print(f"Wrote {directory / 'report.png'} and {directory / 'candidates.csv'}")


def _format_candidates(history: History, diagnosis: Diagnosis) -> str:
    text, rated = io.StringIO(), {model.model: model for model in diagnosis.models}
    writer = csv.DictWriter(text, COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for gate in history["gate"]:
        row = gate | {"model": gate["best"] if gate["promoted"] else None}
        if model := gate["promoted"] and rated.get(gate["best"]):
            offsets = {"elo": 0, "elo_low": -model.margin, "elo_high": model.margin}
            row |= {name: round(model.elo + offset) for name, offset in offsets.items()}
        writer.writerow(row | {"seconds": round(gate["seconds"], 1)})
    return text.getvalue()


def _render_plot(history: History, diagnosis: Diagnosis) -> bytes:
    is_long = any(record["seconds"] > 7200 for record in history["progress"][-1:])
    unit, seconds = ("hours", 3600) if is_long else ("minutes", 60)
    figure = Figure(figsize=(8, 8))
    figure.subplots_adjust(0.1, 0.07, 0.97, 0.94, hspace=0.12)
    rating, losses, gate = figure.subplots(3, sharex=True, height_ratios=[2, 1, 1])

    models = diagnosis.models
    times = [model.seconds / seconds for model in models]
    bounds = ([model.elo + sign * model.margin for model in models] for sign in (-1, 1))
    rating.fill_between(times, *bounds, color=BLUE, alpha=0.15, linewidth=0)
    rating.plot(times, [model.elo for model in models], ".-", color=BLUE)
    for name, elo in diagnosis.anchors.items():
        rating.axhline(elo, color=GREY, linestyle=":", linewidth=1)
        transform = rating.get_yaxis_transform()
        rating.text(1, elo, name, color=GREY, ha="right", va="bottom", transform=transform)
    rating.set(title=diagnosis.assessment.capitalize(), ylabel="Elo")

    if loss_records := [record for record in history["progress"] if "policy_loss" in record]:
        times = [record["seconds"] / seconds for record in loss_records]
        for name in [name for name in loss_records[-1] if name.endswith("_loss")]:
            values = [record.get(name) for record in loss_records]
            losses.plot(times, values, label=name.removesuffix("_loss"))
        losses.legend(frameon=False, loc="upper right", ncols=4)
    losses.set(ylabel="loss")

    for promoted, colour in ((False, GREY), (True, GREEN)):
        gates = [record for record in history["gate"] if record["promoted"] == promoted]
        times = [record["seconds"] / seconds for record in gates]
        gate.plot(times, [record["score"] for record in gates], ".", color=colour)
    gate.set(xlabel=unit, ylabel="gate score\n(green: promoted)")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()
