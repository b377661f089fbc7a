"""Finds a compared field that some input has under another name.

Of several fields a record may lack any. But if a file says `query` where the others say `question`,
its records would be judged by their other fields alone. The sign is a field with content that all
the records without `question` have, and none of those with it.
"""

import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maybeset.core.keys import Mask

_MOST_SAMPLED, _MOST_SAMPLED_BYTES = 8, 1 << 16
_MOST_KEPT = 64
# Shards often differ in these, and they hold no content.
_BOOKKEEPING = re.compile(
    r"(.*[_ .-])?(ids?|uuid|guid|idx|index|hash|source|dataset|split|subset|category|lang|language"
    r"|licen[cs]e|date|time|timestamp|at|version|meta|metadata)|unnamed: \d+",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")  # In CSV, a score is a string.


@dataclass
class FieldSample:
    """The other fields of a few records that have a compared field, and of a few that lack it."""

    beside: dict[str, set[str]] = field(default_factory=dict)
    """For each compared field, the names in the records that have it."""
    instead: dict[str, list[dict[str, int]]] = field(default_factory=dict)
    """For each compared field, the records that lack it: a hash of each of their contents."""

    def take(self, other: "FieldSample") -> None:
        for path, names in other.beside.items():
            self.beside.setdefault(path, set()).update(names)
        for path, records in other.instead.items():
            own = self.instead.setdefault(path, [])
            own += records
            if len(own) > _MOST_KEPT:
                del own[::2]

    @property
    def may_hide_a_rename(self) -> bool:
        """Whether some records that lack a field have content that those with it do not."""
        return any(
            record.keys() - self.beside.get(path, set())
            for path, records in self.instead.items()
            for record in records
        )


def sample(
    paths: Sequence[str],
    present: Mask | None,
    live: Mask,
    size_bytes: int,
    record_at: Callable[[int], Any],
) -> FieldSample | None:
    """Samples a batch, or returns None unless several fields are compared.

    Args:
        paths: The compared fields.
        present: For each of them, the records that have it.
        live: The records that are compared.
        size_bytes: Roughly the size of the batch. Of long records, fewer are decoded.
        record_at: Decodes the record at an index.
    """
    if present is None or len(paths) < 2:
        return None
    most = int(np.clip(_MOST_SAMPLED_BYTES * len(live) // max(size_bytes, 1), 1, _MOST_SAMPLED))
    found, decoded = FieldSample(), dict[int, dict[str, Any]]()
    live = live & present.any(axis=0)

    def members_of(chosen: Mask) -> Iterator[dict[str, Any]]:
        indexes = np.flatnonzero(chosen)
        for index in indexes[:: -(-len(indexes) // most) or 1].tolist():
            if index not in decoded:
                decoded[index] = dict(_members(record_at(index), "", paths))
            yield decoded[index]

    for path, has in zip(paths, present, strict=True):
        if names := {name for members in members_of(live & has) for name in members}:
            found.beside[path] = names
        if records := [_contents(members, paths) for members in members_of(live & ~has)]:
            found.instead[path] = records
    return found


def _members(value: Any, path: str, paths: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yields a record's members by path, and those of the values that a compared field is in."""
    if isinstance(value, Mapping) and (not path or any(p.startswith(f"{path}.") for p in paths)):
        for key, item in value.items():
            yield from _members(item, f"{path}.{key}" if path else str(key), paths)
    elif isinstance(value, list) and value and any(p.startswith(f"{path}[]") for p in paths):
        yield from _members(value[0], f"{path}[]", paths)
    else:
        yield path, value


def _contents(members: dict[str, Any], paths: Sequence[str]) -> dict[str, int]:
    return {
        name: zlib.crc32(ascii(value).encode())
        for name, value in members.items()
        if isinstance(value, str | list | Mapping)
        and len(value)
        and not (isinstance(value, str) and _NUMBER.fullmatch(value))
        and (name in paths or not _BOOKKEEPING.fullmatch(name))
    }


class RenameCheck:
    """Compares the samples of a run's inputs with one another."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._beside: dict[str, set[str]] = {}
        self._waiting: dict[str, list[tuple[str, list[dict[str, int]]]]] = {}
        """For a field that no record has had yet, each input and its records without it."""

    def learn(self, found: FieldSample) -> None:
        """Takes the sample of an input that needs no check."""
        for path, names in found.beside.items():
            self._beside.setdefault(path, set()).update(names)

    def check(self, name: str, found: FieldSample) -> str | None:
        """Takes the sample of a whole input. Returns why it or an earlier one must be refused."""
        self.learn(found)
        for path, records in found.instead.items():
            self._waiting.setdefault(path, []).append((name, records))
        reasons = [
            self._reason(input_name, path, records)
            for path in self._beside
            for input_name, records in self._waiting.pop(path, ())
        ]
        return next(filter(None, reasons), None)

    def _reason(self, name: str, path: str, records: list[dict[str, int]]) -> str | None:
        others = [
            other
            for other in records[0]
            if other not in self._beside[path] and all(other in record for record in records)
        ]
        if not set(others).isdisjoint(self._paths):
            return None  # Both names are compared.
        for other in others:
            # A value that is the same in every record tells none of them apart.
            if len(records) == 1 or len({record[other] for record in records}) > 1:
                return (
                    f"{name} has records with {other[:40]!r} and without {path!r}, which would be "
                    "judged by their other fields alone; give both one name, or compare "
                    f"{other[:40]!r} too, with another --field"
                )
        return None
