"""The ko and suicide settings of named rule sets. Scoring is by area in all of them."""

# Positional superko approximates situational superko: every move that it allows is legal there.
_SUPERKO = {"ko": "positional", "suicide": False}
_SIMPLE_KO = {"ko": "simple", "suicide": False}
_SUPERKO_WITH_SUICIDE = {"ko": "positional", "suicide": True}

RULE_SETS = {
    **dict.fromkeys(["aga", "chinese"], _SUPERKO),
    **dict.fromkeys(["japanese", "korean"], _SIMPLE_KO),
    **dict.fromkeys(["goe", "ing", "new-zealand", "nz", "tromp-taylor"], _SUPERKO_WITH_SUICIDE),
}

PERMISSIVE_RULES = {"ko": "simple", "suicide": True}
"""Allows every move that any of the rule sets allows."""
