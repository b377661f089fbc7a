"""A filter in front of a slow look-up."""

from maybeset.gate.gate import Gate, GateStats, is_shared
from maybeset.gate.screen import KeyFilter

__all__ = ["Gate", "GateStats", "KeyFilter", "is_shared"]
