"""The versions of the rules by which records are compared.

A state holds hashes and no text, so it cannot be converted to newer rules. It keeps the version
that it was made with, as the setting `rules_version`. docs/format.md lists the differences.
"""

from collections.abc import Mapping
from typing import Any

RULES_VERSION = 3
"""The version that new states, and runs without a state, use."""


def with_rules_version(stored_rules: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a state's rules with `rules_version`, which 0.1.0 and 0.2.0 did not record.

    Those two releases differ only in `near`, for which 0.2.0 recorded a `near_version`.
    """
    rules = dict(stored_rules)
    version = rules.pop("near_version", 1 if rules.get("mode") == "near" else 2)
    return {"rules_version": version, **rules}


def old_rule_note(rules: Mapping[str, Any]) -> str | None:
    """Returns a sentence on how these rules differ from a new state's, or None if they do not."""
    if rules["rules_version"] == 1:
        return (
            "This state keeps the near rule of maybeset 0.1.0, which ignores operators and system "
            "turns and joins all fields into one text; a new state gets the present rule"
        )
    if rules["rules_version"] == RULES_VERSION:
        return None
    differences = []
    if rules["mode"] != "exact" or rules.get("normalize") == "text":
        differences.append("words")
    if rules.get("normalize") == "url":
        differences.append("URLs")
    if rules["mode"] == "near":
        differences.append("licence comments")
    if rules["fields"] == ["auto"]:
        differences.append("--field auto")
    if not differences:
        return None
    listed = " and ".join(filter(None, [", ".join(differences[:-1]), differences[-1]]))
    return (
        f"This state keeps the rules of maybeset 0.2.0 for {listed}; "
        "a new state gets the present rules"
    )
