"""The Arrow schema of trajectories (finished self-play games), and its version."""

from pathlib import Path

import pyarrow as pa

from agogo_dist.games.encoding import Encoding
from agogo_dist.utils.errors import AgogoError

SCHEMA_VERSION = 1  # increment it when a column changes, and upgrade older game files on read
VERSION_KEY = b"schema_version"
VERSION_METADATA = {VERSION_KEY: str(SCHEMA_VERSION)}


def create_position_schema(encoding: Encoding) -> pa.Schema:
    """One row per full search. Values and targets are for `player`, who is to move."""
    fields = {
        "ply": pa.int32(),
        "player": pa.int8(),
        "inputs": pa.binary(encoding.row_bytes),  # a row of `Encoding.pack`
        "legal": pa.list_(pa.int32()),
        "policy": pa.list_(pa.float32()),  # the policy target of each move in `legal`
        "search_value": pa.float32(),
        "proven": pa.bool_(),
        "value": pa.float32(),  # the TD(lambda) target
        "extras": pa.list_(pa.float32()),  # the auxiliary targets
    }
    return pa.schema(fields)


def create_trajectory_schema(encoding: Encoding) -> pa.Schema:
    """One row per game. A game file prepends the column `game`, its int64 number in the run."""
    fields = {
        "moves": pa.list_(pa.int32()),
        "result": pa.float32(),  # for player 0
        "model": pa.int32(),
        "variant": pa.float32(),  # from `Game.randomize_variants`, such as the komi
        "decided": pa.int8(),  # the adjudicated result, or 0
        "tested": pa.bool_(),  # whether full searches continued after adjudication
        "positions": pa.list_(pa.struct(create_position_schema(encoding))),
    }
    return pa.schema(fields)


def check_schema_version(schema: pa.Schema, path: Path) -> None:
    """Raises if the game file is too new to read. One that records no version has version 1."""
    if (version := int((schema.metadata or {}).get(VERSION_KEY, 1))) > SCHEMA_VERSION:
        raise AgogoError(
            f"{path} has schema version {version}; this agogo-dist reads {SCHEMA_VERSION}: upgrade"
        )
