"""Tracks which compared fields occur. A record may lack any, so only a whole run shows a typo."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from maybeset.errors import InputError
from maybeset.records.fields import listing


@dataclass
class Presence:
    """Which fields some record has."""

    found: set[str] = field(default_factory=set)
    records: int = 0
    """The number of records that could be read."""

    def take(self, found: set[str], records: int) -> None:
        self.found |= found
        self.records += records

    def has_all(self, fields: Sequence[str]) -> bool:
        return len(fields) < 2 or self.found.issuperset(fields)

    def require_all(self, fields: Sequence[str], option: str = "--field") -> None:
        if self.records and not self.has_all(fields):
            lacking = listing(name for name in fields if name not in self.found)
            raise InputError(
                f"no record has the field {lacking}; correct or leave out its {option}"
            )

    def require_any(self, fields: Sequence[str], name: str) -> None:
        """Raises if a reference has none of the fields, since it would silently remove nothing."""
        if self.records and len(fields) > 1 and not self.found:
            raise InputError(f"{name} has none of the fields {listing(fields)}")
