"""Decodes and parses an SGF file into the nodes of its main line."""

import re
from pathlib import Path

from sgfmill import sgf_grammar

from agogo_dist.utils.errors import AgogoError

Node = dict[str, list[bytes]]
"""The raw UTF-8 values of each property."""

MAX_BYTES = 16 * 2**20
DEFAULT_ENCODING = "ISO-8859-1"
"""SGF's default. It also parses UTF-8 correctly, whose multi-byte characters hold no ASCII byte."""

_CHARSET = re.compile(rb"(?<![A-Z])CA\s*\[\s*([^\]\s][^\]]{0,39})\]")
_TREE_START = re.compile(rb"\(\s*(?:;|(?=[A-Z]+\s*\[))")
_STONE_PROPERTY = re.compile(rb"(?<![A-Z])A?[BW]\s*\[[a-z:]*\]")
_ABSORBED_PROPERTY = re.compile(rb"\\\][\s;()]*+[A-Z][A-Za-z]*+\s*+\[[^\]]*+\Z")


def read_main_line(path: Path) -> list[Node]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise AgogoError(f"an SGF file may have {MAX_BYTES // 2**20} MiB at most")
    declared = _CHARSET.search(content)
    encoding = declared[1].decode("ascii", "replace").strip() if declared else DEFAULT_ENCODING
    try:
        # Decoding comes first: in Shift JIS, GBK and Big5 a trail byte can equal '\' or ']'.
        data = content.decode(encoding).encode()
    except (ValueError, LookupError) as error:
        raise AgogoError(f"cannot decode the file as CA[{encoding}] declares: {error}") from None
    try:
        return _parse_main_line(data)
    except ValueError as error:
        if content.isascii() and b"\0" not in content:
            raise AgogoError(str(error)) from None
        raise AgogoError(
            f"{error}; the file was decoded as {encoding}. If its encoding is another, such as"
            " UTF-16, Shift JIS or GBK, convert it to UTF-8 and declare CA[UTF-8]"
        ) from None


def _parse_main_line(data: bytes) -> list[Node]:
    data = _TREE_START.sub(b"(;", data, count=1)  # some programs omit the root's semicolon
    games = sgf_grammar.parse_sgf_collection(data)
    if len(games) > 1:
        raise AgogoError(f"the file holds {len(games)} games: save one game to a file of its own")
    _check_delimiters(data)
    return list(sgf_grammar.main_sequence_iter(games[0]))


def _check_delimiters(data: bytes) -> None:
    """A misplaced ']' or ')' can leave valid SGF in which properties are missing."""
    tokens, end = sgf_grammar.tokenise(data)
    for _, token in tokens:
        if absorbed := _ABSORBED_PROPERTY.search(token):
            text = " ".join(absorbed[0][2:].decode().split())[:40]
            raise ValueError(f"a backslash escapes the ']' before '{text}]', which hides it")
    if outside := _STONE_PROPERTY.search(data[: data.index(b"(;")] + data[end:]):
        raise ValueError(f"{outside[0].decode()[:40]} is outside the game tree's parentheses")
