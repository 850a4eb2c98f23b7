"""Train an agent.

    python -m agogo_dist.launch game=connect4 run.dir=runs/c4 run.minutes=10
    python -m agogo_dist.launch run.dir=runs/c4 run.minutes=5    # an existing run resumes

Arguments are Hydra overrides. --cfg prints the settings, and --dry-run prints which actors would
run on which node. Neither trains.
"""

from agogo_dist.cli.failure import FaultTolerantStream, install_interrupt_handler, report_errors

if __name__ == "__main__":
    install_interrupt_handler()  # before the other imports, which take a noticeable time

import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import OmegaConf

from agogo_dist.config.compose import GROUPS, compose_choices, list_presets
from agogo_dist.distributed.fork_server import ForkServer
from agogo_dist.distributed.private_ray import start_fork_server
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.memory import exit_without_finalization, suspend_gc
from agogo_dist.utils.uris import redact_text

if TYPE_CHECKING:
    from agogo_dist.distributed.job import TrainingJob


def train(*overrides: str) -> Path:
    """Train as the command does, with the same overrides. Returns the run directory."""
    start_time = time.monotonic()
    with start_fork_server() as fork_server:
        return _run_job(prepare_job(overrides), start_time, fork_server)


def prepare_job(overrides: Sequence[str], fetch_run: bool = True) -> TrainingJob:
    """Validate `overrides` without Ray. With `fetch_run=False`, nothing on disk changes."""
    if sys.platform == "win32":
        raise AgogoError("training needs Linux or macOS: on Windows, run it in WSL (wsl --install)")
    try:
        choices = compose_choices(overrides)
        from agogo_dist.job_factory import create_job  # imports torch, so syntax errors come first

        return create_job(choices, fetch_run)
    except AgogoError as error:  # it may quote a secret in an override
        raise AgogoError(redact_text(str(error), overrides)) from None


def _run_job(job: TrainingJob, start_time: float, fork_server: ForkServer | None) -> Path:
    from agogo_dist.cli.display import Display
    from agogo_dist.games.custom import describe_compilation

    run = job.run
    with run.acquire_lock():
        initial_samples = run.totals.samples
        verb = "Resuming" if run.choices else "Training"
        print(f"{verb} {job.game} in {run.path}, on {job.cluster_name}", flush=True)
        if job.mirror:
            print(f"Its mirror is {job.mirror.uri}", flush=True)
        if job.settings.run.init and run.find_best():
            print("run.init is not used, since the run has a model already", flush=True)
        if note := describe_compilation(job.game):
            print(note, flush=True)
        with Display(str(job.game), run.path) as display:
            job.train(start_time, display.show, fork_server)
    totals = run.totals
    if totals.promotions == job.initial_promotions:
        has_trained = totals.samples != initial_samples
        cause = "No candidate was promoted" if has_trained else "The learner took no step"
        print(f"{cause} in this launch: the model is unchanged.")
    print(
        f"{totals.games:,} games, {totals.steps:,} steps and {totals.promotions} promotions so far."
    )
    script = Path(sys.executable).with_name("agogo")
    program = str(script) if script.exists() and not shutil.which("agogo") else "agogo"
    options = [word for code in job.code for word in ("--code", code.path)]
    print(f"Play against the result: {shlex.join([program, 'play', str(run.path), *options])}")
    return run.path


def main() -> None:
    arguments = sys.argv[1:]
    with report_errors():
        if {"-h", "--help"} & set(arguments):
            print(__doc__, *(f"{name}={'|'.join(list_presets(name))}" for name in GROUPS), sep="\n")
        elif {"--cfg", "--dry-run"} & set(arguments):
            overrides = [word for word in arguments if word not in ("--cfg", "job", "--dry-run")]
            job = prepare_job(overrides, fetch_run=False)
            if "--dry-run" in arguments:
                print(f"{job.game}, on {job.cluster_name}:\n{job.describe_placement()}")
            if "--cfg" in arguments:
                print(OmegaConf.to_yaml(asdict(job.resolve_settings())), end="")
        else:
            with (
                redirect_stdout(FaultTolerantStream(sys.stdout)),
                start_fork_server() as fork_server,
            ):
                start_time = time.monotonic()
                with suspend_gc():
                    job = prepare_job(arguments)
                _run_job(job, start_time, fork_server)


if __name__ == "__main__":
    main()
    exit_without_finalization()
