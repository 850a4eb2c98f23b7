"""The source encodings of users' files, and the module and JIT caches."""

import hashlib
import runpy
import shutil
from pathlib import Path

import numba
import pytest

from agogo_dist import AgogoError
from agogo_dist.games import jit
from agogo_dist.storage.metadata import find_user_code
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.files import get_cache_directory
from agogo_dist.utils.user_code import UserCode
from helpers.fixtures import RACE_SOURCE
from helpers.runs import begin_launch

FILES = {
    "latin-1": ("# -*- coding: latin-1 -*-\nNAME = 'Zoë'\n", "latin-1", "Zoë"),
    "second line": ("#!/bin/python\n# Zoë, coding=cp1252\nNAME = '€'\n", "cp1252", "€"),
    "backslash byte": ("# coding: shift_jis\nNAME = '表'\n", "shift_jis", "表"),
    "BOM": ("NAME = 'Åsa'\n", "utf-8-sig", "Åsa"),
    "BOM and coding line": ("# coding: utf-8\nNAME = 'Åsa'\n", "utf-8-sig", "Åsa"),
    "stale coding line": ("# coding: latin-1\nNAME = 'Ã©'\n", "latin-1", "Ã©"),  # valid UTF-8
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "encoding", "name"), FILES.values(), ids=FILES)
def test_file_and_its_copy_are_decoded_as_python_decodes_them(
    text, encoding, name, newline, tmp_path
):
    (path := tmp_path / "names.py").write_text(text, encoding, newline=newline)
    code = UserCode.read(path)
    assert name == code.load_module().NAME
    assert code.sha256 == hashlib.sha256(text.encode()).hexdigest()
    (run_path := tmp_path / "run").mkdir()
    RunDirectory(run_path).begin_launch({}, "", [code])
    assert UserCode.read(run_path / "code" / path.name).identity == code.identity


def test_utf8_copies_of_a_latin1_file_in_a_run_and_in_the_cache_still_load(tmp_path):
    original = UserCode("names.py", "# coding: latin-1\nNAME = 'Núria'\n")
    cached_path = get_cache_directory() / f"user_{original.sha256[:32]}.py"
    for path in (cached_path, tmp_path / "names.py"):
        path.write_text(original.source, "utf-8")
    code = find_user_code(original.identity, [UserCode.read(tmp_path / "names.py")], tmp_path)
    assert (code.identity, code.load_module().NAME) == (original.identity, "Núria")
    assert code.match_hash(UserCode("names.py", "NAME = 1").sha256) is None


def test_a_run_resumes_with_its_utf8_copy_of_a_latin1_file(tmp_path):
    source, run_path = f"# coding: latin-1\n# By Zoë\n{RACE_SOURCE}", tmp_path / "run"
    (path := tmp_path / "race.py").write_text(source, "latin-1")
    expected = begin_launch(run_path, f"game.path={path}")[0].best.game.code.identity
    (copy_path := run_path / "code" / path.name).write_text(source, "utf-8")
    for game_path in (copy_path, copy_path, path):
        session, _ = begin_launch(run_path, f"game.path={game_path}")
        assert session.best.game.code.identity == expected


@pytest.mark.parametrize(
    "content",
    [
        "NAME = 'Zoë'".encode("utf-16"),
        b"\n\nNAME = 'Zo\xeb'",
        b"# coding: klingon",
        b"# coding: hex",
    ],
)
def test_undecodable_file_is_rejected(content, tmp_path):
    (path := tmp_path / "names.py").write_bytes(content)
    with pytest.raises(AgogoError, match=r"cannot read .*names.py.*UTF-8"):
        UserCode.read(path)


def test_read_only_installation_uses_a_versioned_jit_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # no directory can be made below it, even by root
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    cache_path = Path(jit.jit(lambda: 0).stats.cache_path)
    assert cache_path.parent == get_cache_directory() / f"rules-{jit._DIGEST[:16]}"


def test_jit_cache_digest_covers_subdirectories(tmp_path):
    module_path = shutil.copy(jit.__file__, tmp_path)
    digest = runpy.run_path(module_path)["_DIGEST"]
    (tmp_path / "subpackage").mkdir()
    (tmp_path / "subpackage" / "helper.py").write_text("SIZE = 1\n")
    assert runpy.run_path(module_path)["_DIGEST"] != digest
