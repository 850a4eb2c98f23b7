"""Validates the user's choices against the schema, and completes them with the defaults."""

import difflib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from agogo_dist.config.defaults import ConfigTree, Hardware, get_default_network, get_role_defaults
from agogo_dist.config.schema import Settings
from agogo_dist.games import registry
from agogo_dist.games.game import Game
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode


def resolve_game(choices: ConfigTree, code: UserCode | None = None) -> Game:
    settings = dict(choices)
    if (name := settings.pop("name")) != registry.CUSTOM:
        config = registry.get_game_type(name).config_type
        settings = vars(_validate(config, settings, vars(config()), prefix="game."))
    return registry.create_game(name, code, **settings)


def validate_choices(choices: ConfigTree, game: Game, base: ConfigTree | None = None) -> Settings:
    """By precedence: the user's keys, the group presets, the game preset, then `base`."""
    values = base or {}
    for layer in (choices.get("suggested", {}), choices.get("presets", {}), choices):
        values = merge_trees(values, layer)
    values = {key: value for key, value in values.items() if key not in ("suggested", "presets")}
    values["game"] = {"name": game.name, **game.settings}
    return _validate(Settings, values, asdict(Settings(game={})))


def resolve_settings(choices: ConfigTree, game: Game, hardware: Hardware) -> Settings:
    """Complete `choices` with the default network, and then with the defaults that depend on it."""
    keys = dict(flatten_tree(choices))
    kind = keys.get("net.kind", keys.get("suggested.net.kind"))
    defaults = {"net": get_default_network(game.encoding, hardware, kind)}
    partial = validate_choices(choices, game, defaults)
    defaults |= get_role_defaults(game, partial.net, hardware, partial.run)
    return validate_choices(choices, game, defaults)


def merge_trees(base: ConfigTree, changes: ConfigTree) -> ConfigTree:
    result = dict(base)
    for key, value in changes.items():
        are_trees = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merge_trees(base[key], value) if are_trees else value
    return result


def flatten_tree(tree: ConfigTree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from flatten_tree(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _validate[T](schema: type[T], values: ConfigTree, known: ConfigTree, prefix: str = "") -> T:
    """`known` has every valid key, for the suggestion in the error message."""
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as errors:
        error = errors.errors()[0]
    key = prefix + ".".join(map(str, error["loc"]))
    if error["type"] != "unexpected_keyword_argument":
        raise AgogoError(f"{key}={error['input']}: {error['msg'].replace('Input', 'it', 1)}")
    key = next(flatten_tree({key: error["input"]}))[0]
    matches = difflib.get_close_matches(key, dict(flatten_tree(known, prefix)), n=1)
    raise AgogoError(f"unknown key {key}" + (f"; did you mean {matches[0]}?" if matches else ""))
