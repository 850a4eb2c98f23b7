"""The lifecycle of one launch: validate the choices, connect to Ray, and run the driver."""

import secrets
from collections import deque
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from agogo_dist.config import resolve
from agogo_dist.config.choices import merge_choices
from agogo_dist.config.defaults import ConfigTree
from agogo_dist.config.run_limits import RunLimits
from agogo_dist.config.schema import Settings
from agogo_dist.distributed import cluster
from agogo_dist.distributed.fork_server import ForkServer
from agogo_dist.distributed.placement import Node, Placement, sum_hardware
from agogo_dist.distributed.signals import Interrupts
from agogo_dist.metrics.logger import MetricsLogger
from agogo_dist.metrics.writer import MetricsWriter
from agogo_dist.selfplay.warm_up import warm_up_jit
from agogo_dist.storage.history import Record, read_history
from agogo_dist.storage.launch_file import listen_for_stop
from agogo_dist.storage.metadata import read_metadata
from agogo_dist.storage.mirror import Mirror
from agogo_dist.storage.resume import check_resumable, load_initial_model
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.files import is_disk_full
from agogo_dist.utils.user_code import UserCode

if TYPE_CHECKING:
    from agogo_dist.distributed.nodes import Nodes


class TrainingJob:
    def __init__(
        self,
        run: RunDirectory,
        choices: ConfigTree,
        game_code: UserCode | None,
        net_code: UserCode | None,
        mirror: Mirror | None = None,
    ) -> None:
        """Validate all that needs no Ray, and write nothing."""
        self.run, self.net_code, self.mirror = run, net_code, mirror
        self.code = [code for code in (game_code, net_code) if code]
        check_resumable(run, choices, game_code, net_code)
        self.choices = merge_choices({"seed": secrets.randbelow(2**31), **run.choices}, choices)
        self.game = resolve.resolve_game(self.choices["game"], game_code)
        if (init := choices["run"].get("init")) and not run.find_best():
            net = read_metadata(Path(str(init)).expanduser())[0]["net"]
            self.choices = resolve.merge_trees({"net": net}, self.choices)
        self.settings, self._is_resolved = resolve.validate_choices(self.choices, self.game), False
        if self.settings.net.kind == "custom" and not net_code:
            target = self.settings.net.target or "MODULE.CLASS"
            raise AgogoError(f"name the network's class: net._target_={target}")
        self.address, self.cluster_name = cluster.choose_address(self.settings.cluster.address)
        self._is_local = self.address == cluster.LOCAL
        if mirror:
            mirror.check_run(run)
        warm_up_jit(self.game, self.settings.search)  # the defaults depend on `game.is_compiled`
        if self._is_local:
            Placement(self.resolve_settings(), self.game, [cluster.describe_local_node()])
        if self._is_local or "kind" in self.choices.get("net", {}):  # or the cluster decides it
            self.best = load_initial_model(run, self.game, self.settings, net_code)

    def resolve_settings(self, nodes: list[Node] | None = None) -> Settings:
        """On the first call, add the defaults for the hardware of `nodes`, or of this machine."""
        if not self._is_resolved:
            hardware = sum_hardware(nodes or [cluster.describe_local_node()])
            self.settings = resolve.resolve_settings(self.choices, self.game, hardware)
            self._is_resolved = True
        return self.settings

    def describe_placement(self) -> str:
        with cluster.connect_ray(self.address):
            return str(self._place_actors()[1].initial_layout)

    def train(
        self, start_time: float, show: Callable[[Record], None], fork_server: ForkServer | None
    ) -> None:
        """The caller holds the run's lock."""
        # A server with several threads needs OpenMP's default wait policy, which a fork lacks.
        if fork_server and (not self._is_local or self.settings.inference.threads > 1):
            fork_server.close()
        try:
            with (
                listen_for_stop(self.run.path) as is_stop_requested,
                Interrupts(not self._is_local, is_stop_requested) as interrupts,
                cluster.connect_ray(self.address, fork_server),
            ):
                interrupts.install_handlers()
                if interrupts.signal_count:  # while Ray started, so there is nothing to save
                    raise KeyboardInterrupt
                limits = RunLimits(self.settings.run, start_time, self.run.totals.seconds)
                self._train(limits, interrupts, show)
        except OSError as error:
            if not is_disk_full(error):
                raise
            raise AgogoError(
                f"the disk that holds {self.run.path} is full. The saved files are intact: free"
                " some space or lower disk.games_megabytes, and resume"
            ) from None

    def _train(
        self, limits: RunLimits, interrupts: Interrupts, show: Callable[[Record], None]
    ) -> None:
        from agogo_dist.distributed.driver import Driver  # imports Ray, so not before now

        nodes, placement = self._place_actors()
        warnings = self._record_launch()
        mirror, run = self.mirror, self.run
        with (
            mirror.sync_in_background(run) if mirror else nullcontext(),
            closing(MetricsWriter(run.path)) as writer,
        ):
            notices = mirror.warnings if mirror else deque()
            logger = MetricsLogger(
                run.totals, limits, read_history(run.path), writer, show, notices
            )
            for warning in warnings:
                logger.notify(warning)
            driver = Driver(self.settings, nodes, placement, run, self.best, limits, logger)
            driver.supervise(interrupts)

    def _place_actors(self) -> tuple[Nodes, Placement]:
        from agogo_dist.distributed.nodes import Nodes

        nodes = Nodes(is_private=self._is_local)
        alive = nodes.list_alive()
        max_cpus = nodes.get_max_cpus(self.resolve_settings(alive).cluster.max_cpus)
        return nodes, Placement(self.settings, self.game, alive, max_cpus)

    def _record_launch(self) -> list[str]:
        """Repair the run directory and record this launch in it. Returns the warnings."""
        settings, run = self.settings, self.run
        warnings = run.quarantine_corrupt_files()
        if self.mirror:
            warnings += self.mirror.restore_files(run)
            warnings += run.quarantine_corrupt_files()  # the mirror's copy may be corrupt too
        self.best = best = load_initial_model(run, self.game, settings, self.net_code)
        if best.number < run.totals.promotions:
            warnings.append(
                f"model {run.totals.promotions} is damaged or missing: the run resumes from model"
                f" {best.number}"
            )
            run.totals.gated_steps = best.steps  # the checkpoint is a candidate again
        # No model number is used twice, since the log and the mirror refer to it.
        self.initial_promotions = run.totals.promotions = max(run.totals.promotions, best.number)
        resolved = asdict(settings)
        stored = {key: self.choices[key] for key in self.choices.keys() - {"run", "cluster"}}
        stored |= {section: resolved[section] for section in ("game", "net")}
        if self.mirror:  # keyed by path, so that a copy of the run does not overwrite the mirror
            stored["mirrors"] = {str(self.run.path.resolve()): self.mirror.uri}
        run.begin_launch(stored, yaml.safe_dump(resolved, sort_keys=False), self.code)
        run.save_best(best)
        return warnings
