"""User presets under conf/game, in the encodings and formats that editors produce."""

import shutil

import pytest

from agogo_dist import AgogoError, launch
from agogo_dist.config import compose

PRESET = "# @package _global_\n# Größe\ngame:\n  name: mnk\n  rows: 4\n"
VALID = {
    "bom": PRESET.encode("utf-8-sig"),
    "crlf": PRESET.replace("\n", "\r\n").encode(),
    "markers": f"%YAML 1.1\n---\n{PRESET}...\n".encode(),
    "comment_first": f"# My game\n{PRESET}".encode(),
    "inherits": b"defaults: [bom]\n",
    "no_header": b"\xef\xbb\xbfname: mnk\nrows: 4\n",
}
INVALID = {
    "tabs": (PRESET.replace("  rows", "\trows").encode(), r"tabs\.yaml, line 5: .*not tabs"),
    "inherits_tabs": (b"defaults: [tabs]\n", r"tabs\.yaml, line 5"),
    "utf16": (PRESET.encode("utf-16"), r"utf16\.yaml is not UTF-8"),
    "utf16_no_bom": ("name: mnk".encode("utf-16-le"), "is not UTF-8"),
    "latin1": (PRESET.encode("latin-1"), r"latin1\.yaml is not UTF-8"),
    "duplicate": (f"{PRESET}  rows: 5\n".encode(), "line 6: found duplicate key rows"),
    "sequence": (b"- mnk\n", "must hold KEY: VALUE"),
    "number": (b"7\n", "must hold KEY: VALUE"),
    "missing_header": (b"game:\n  name: mnk\n", "needs the line `# @package _global_`"),
}


@pytest.fixture(autouse=True)
def install_presets(tmp_path, monkeypatch):
    """All files are installed together: an invalid file must not affect the others."""
    directory = shutil.copytree(compose.PRESET_DIRECTORY, tmp_path / "conf")
    for name, content in (VALID | {name: each[0] for name, each in INVALID.items()}).items():
        (directory / f"game/{name}.yaml").write_bytes(content)
    monkeypatch.setattr(compose, "PRESET_DIRECTORY", directory)


@pytest.mark.parametrize("name", VALID)
def test_valid_preset_loads(name):
    assert compose.compose_choices((f"game={name}", "game.k=3"))["game"] == {
        "name": "mnk",
        "rows": 4,
        "k": 3,
    }


@pytest.mark.parametrize("name", INVALID)
def test_invalid_preset_raises_one_line_error_with_cause(name, tmp_path):
    with pytest.raises(AgogoError, match=INVALID[name][1]) as caught:
        launch.prepare_job((f"game={name}", f"run.dir={tmp_path / 'run'}"))
    assert "\n" not in str(caught.value)
