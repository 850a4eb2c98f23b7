"""The reference pages document every setting, command and option."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest

from agogo_dist.cli.main import agogo
from agogo_dist.config.compose import list_presets
from agogo_dist.config.resolve import flatten_tree
from agogo_dist.config.schema import Settings
from agogo_dist.games.registry import GAMES
from agogo_dist.launch import prepare_job

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)


def test_settings_page_lists_exactly_the_schema_keys():
    keys = {key for key, _ in flatten_tree(asdict(Settings(game={})))}
    keys = keys - {"game", "net.target", "net.arguments"} | {"net._target_"}
    rows = re.findall(r"^\| `([\w.]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(rows) == keys


def test_every_game_setting_command_and_option_is_documented():
    terms = [f"game.{key}" for game in GAMES.values() for key in vars(game.config_type())]
    for name, command in agogo.commands.items():
        terms += [f"agogo {name}", *(p.opts[0] for p in command.params if p.opts[0][0] == "-")]
    assert [term for term in terms if term not in MANUAL] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("game", sorted(set(list_presets("game")) - {"custom", "openspiel"}))
def test_every_preset_resolves(game, tmp_path):
    job = prepare_job((f"game={game}", "cluster.address=local", f"run.dir={tmp_path}"))
    assert game.startswith(job.game.name)
