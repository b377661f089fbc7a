"""Finds the kinds, and runs a test over those to which it applies."""

import pkgutil
from importlib import import_module

import pytest

from contract import kinds

KINDS = [
    import_module(f"{kinds.__name__}.{module.name}").KIND
    for module in pkgutil.iter_modules(kinds.__path__)
]


def each_kind(applies=lambda kind: True):
    """Runs a test with each `kind` to which it applies."""
    return pytest.mark.parametrize("kind", list(filter(applies, KINDS)), ids=lambda kind: kind.name)


every_kind = each_kind()
every_filter = each_kind(lambda kind: kind.is_filter)
every_mutable = each_kind(lambda kind: kind.mutable)
every_mutable_filter = each_kind(lambda kind: kind.is_filter and kind.mutable)
every_batching = each_kind(lambda kind: kind.update)
