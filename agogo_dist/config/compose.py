"""Hydra composition: from overrides and the YAML presets under conf/ to the user's choices."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.uris import redact_text

PRESET_DIRECTORY = Path(str(files("agogo_dist.conf")))
PACKAGE_HEADER = re.compile(r"^\s*(?:---\s+)?#\s*@package\s+(\S+)", re.MULTILINE)
PRIMARY_CONFIG = "agogo_dist"
"""Not `config`: Hydra would apply the schema that a calling application stores by that name."""
GROUPS = {"game": "", "net": "", "search": "@presets.search", "learner": "@presets.learner"}
"""The package suffix of each group in the defaults list of conf/config.yaml."""
PATH_KEYS = "run.dir", "run.init", "game.path"
STRING_KEYS = *PATH_KEYS, "run.mirror", "cluster.address", "game.spec"


def compose_choices(overrides: Sequence[str]) -> dict[str, Any]:
    """Return only the values that `overrides` set, by group or by key, with no defaults."""
    arguments = [_convert_override(override) for override in overrides]
    with TemporaryDirectory() as directory, _suspend_global_hydra():
        preset_errors = _copy_presets(Path(directory))
        if "config" in preset_errors:
            raise preset_errors["config"]
        Path(directory, "config.yaml").rename(Path(directory, f"{PRIMARY_CONFIG}.yaml"))
        try:
            with hydra.initialize_config_dir(directory, version_base=None):
                config = hydra.compose(PRIMARY_CONFIG, arguments)
                choices: Any = OmegaConf.to_container(config, resolve=True)
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            name = error.missing_cfg_file if isinstance(error, MissingConfigException) else None
            if name and (preset_error := preset_errors.get(name.removesuffix(".yaml"))):
                raise preset_error from None
            cause = str(error).strip().splitlines()[0]
            quoted = shlex.join(redact_text(override, overrides) for override in overrides)
            raise AgogoError(f"cannot read {quoted}: {cause}") from None
    for key in ("run", "game", "net", "suggested", "presets"):
        if not isinstance(choices.get(key, {}), dict):
            raise AgogoError(f"{key}={choices[key]}: {key} takes keys, as in run.minutes=10")
    if any(argument.startswith("game=") for argument in arguments):
        if "name" not in choices.get("game", {}):
            raise AgogoError(
                "the game's file under conf/game sets no game.name. A file with a top-level"
                " `game:` key needs the line `# @package _global_`"
            )
        choices.setdefault("suggested", {})  # replaces those of the stored game preset
    return choices


@contextmanager
def _suspend_global_hydra() -> Iterator[None]:
    """The caller of `train` may be a Hydra application, and Hydra allows one instance."""
    instance, version_base = GlobalHydra.instance().hydra, VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra, VersionBase.instance().version_base = instance, version_base


def _convert_override(override: str) -> str:
    key, equals, value = override.partition("=")
    key = key.lstrip("+")
    if not equals or not key[:1].isalpha():
        raise AgogoError(f"expected KEY=VALUE, such as run.minutes=10, not {override!r}")
    if key in GROUPS:
        if value not in list_presets(key):
            raise AgogoError(f"unknown {key} {value!r} (known: {', '.join(list_presets(key))})")
        return f"{key}{GROUPS[key]}={value}"
    if key in PATH_KEYS and "://" in value:
        raise AgogoError(f"{key}={value}: expected a local path; only run.mirror takes a URI")
    if key in STRING_KEYS and not value.startswith(("'", '"')) and value != "null":
        value = QuotedString(value, Quote.single).with_quotes()
    return f"++{key}={value}"  # keys are validated later, against the schema


def list_presets(group: str) -> list[str]:
    return sorted(path.stem for path in (PRESET_DIRECTORY / group).glob("[!.]*.yaml"))


def _copy_presets(destination: Path) -> dict[str, AgogoError]:
    """Copy each valid file in the form that Hydra reads. Returns the others' errors by name."""
    errors = {}
    for path in PRESET_DIRECTORY.rglob("*.yaml"):
        name = path.relative_to(PRESET_DIRECTORY)
        try:
            text = _read_preset(path)
        except AgogoError as error:
            errors[name.with_suffix("").as_posix()] = error
            continue
        (destination / name).parent.mkdir(exist_ok=True)
        (destination / name).write_text(text, "utf-8")
    return errors


def _read_preset(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
        is_mapping = isinstance(OmegaConf.create(text), DictConfig)
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise AgogoError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; YAML is indented with spaces, not tabs" * ("\t" in text)
        raise AgogoError(f"{path}{line}: {error.problem}{hint}") from None
    except (OmegaConfBaseException, OSError) as error:
        raise AgogoError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    except AssertionError:  # OmegaConf raises it for a document that is a single number
        is_mapping = False
    if not is_mapping:
        raise AgogoError(f"{path} must hold KEY: VALUE lines")
    # Hydra reads the header only from the first lines, and stops at any other comment or `---`.
    header = PACKAGE_HEADER.search(text)
    return f"# @package {header[1]}\n#\n{text}" if header else text
