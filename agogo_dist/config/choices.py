"""Merges the choices that a run stored with those of the launch that resumes it.

The user's own values are at the top level, a game preset's under `suggested`, and those of a
search or learner preset under `presets`.
"""

from agogo_dist.config.defaults import ConfigTree
from agogo_dist.config.resolve import flatten_tree, merge_trees

SELECTOR_KEYS = {"search": "root", "learner": "optimizer"}
UNSEPARATED_PRESETS: ConfigTree = {
    "search": {"root": "puct", "simulations": 100},
    "learner": {"optimizer": "sgd", "learning_rate": 0.05, "weight_decay": 0.0001},
}
"""A run.json with no `presets` key holds these values among the user's own."""


def merge_choices(stored: ConfigTree, given: ConfigTree) -> ConfigTree:
    """A given preset replaces the stored one of its group. The user's own values stay."""
    retained = dict(stored) if "presets" in stored else _separate_presets(stored)
    presets, given_keys = dict(retained["presets"]), dict(flatten_tree(given))
    for group, selector in SELECTOR_KEYS.items():
        stored_selection = presets.get(group, {}).get(selector)
        if group in given.get("presets", {}):
            presets.pop(group, None)
            retained[group] = {k: v for k, v in retained.get(group, {}).items() if k != selector}
        elif given_keys.get(f"{group}.{selector}", stored_selection) != stored_selection:
            presets.pop(group, None)
    if "suggested" in given:
        retained.pop("suggested", None)
    retained.pop("mirrors", None)
    return merge_trees(retained | {"presets": presets}, given)


def _separate_presets(stored: ConfigTree) -> ConfigTree:
    """One value equal to a preset's may be the user's choice. Two or more are the preset's."""
    choices: ConfigTree = stored | {"presets": {}}
    for group, preset in UNSEPARATED_PRESETS.items():
        values = stored.get(group, {})
        matching = {key: value for key, value in preset.items() if values.get(key) == value}
        if len(matching) > 1:
            choices["presets"][group] = matching
            choices[group] = {key: value for key, value in values.items() if key not in matching}
    return choices
