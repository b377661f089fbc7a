"""Collects the rules of lists in the form that blocklists and their updates store."""

import json
from array import array
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset.blocklist.expressions import Shape, max_probes, pack_shapes
from maybeset.blocklist.list_reader import Lists, read_rules
from maybeset.blocklist.list_report import ListReport
from maybeset.blocklist.rules import BLOCKING_EFFECTS, Effect
from maybeset.core.keys import Keys, encode_many, hash_many
from maybeset.core.secret import Secret
from maybeset.core.structure import Layout
from maybeset.errors import InputError
from maybeset.filters.fuse import FuseFilter
from maybeset.filters.packed import LOWEST_ERROR_RATE
from maybeset.storage.container import as_section
from maybeset.storage.memory import Section

Date: TypeAlias = str | date | datetime

_BUILT_VERSION = 2


class CompiledLists(NamedTuple):
    """The rules of some lists: hashes for the blocking entries, and the other rules in full."""

    hashes: npt.NDArray[np.uint64]
    """One row for each blocking entry. An entry that is listed twice has two."""
    shapes: list[Shape]
    """The distinct shapes of the blocking entries."""
    shape_indexes: npt.NDArray[np.uint32]
    """For each row of `hashes`, the position of its entry's shape in `shapes`."""
    effects: dict[str, Effect]
    """The effect of each key whose rule is not an ordinary block, such as an exception."""
    effect_shapes: set[Shape]
    """The shapes of the keys in `effects`."""
    report: ListReport
    secret: Secret | None

    def to_layout(self, error_rate: float, dated: dict[str, str]) -> Layout:
        """Builds the contents of a blocklist file, and sets the report's count of entries.

        `dated` is the result of `date_param`.
        """
        shapes = pack_shapes(self.shapes)
        probes = max_probes(shapes)
        if (probe_rate := error_rate / probes) < LOWEST_ERROR_RATE:
            raise ValueError(
                f"the lists' entries have so many shapes that a check may try {probes:,} keys; "
                f"raise error_rate above {probes * LOWEST_ERROR_RATE:g}"
            )
        fuse = FuseFilter._from_hashes(self.hashes, probe_rate, self.secret)._layout
        self.report.entries = fuse.params["keys"]
        params = {**fuse.params, "error_rate": error_rate, "version": _BUILT_VERSION}
        exact = pack_shapes(self.effect_shapes), pack_effects(self.effects)
        return Layout(params | dated, (*fuse.sections, shapes, *exact), self.secret)


def compile_lists(
    lists: Lists, entries: Iterable[str], allow: Lists, column: str | None, secret: Secret | None
) -> CompiledLists:
    """Reads lists, given as to `Blocklist.build`. Raises InputError if no entry blocks."""
    report = ListReport()
    shapes: dict[Shape, int] = {}
    shape_indexes = array("I")
    effects: dict[str, Effect] = {}
    effect_shapes: set[Shape] = set()

    def blocking_keys() -> Iterator[str]:
        lines = as_texts(list(entries) if isinstance(entries, tuple) else entries)
        allowed = (rule._replace(effect=Effect.ALLOW) for rule in read_rules(allow, column, report))
        for effect, (key, shape), _ in chain(read_rules(lists, column, report, lines), allowed):
            if effect:  # Only an ordinary block is 0.
                effects[key] = max(effect, effects.get(key, effect))
                effect_shapes.add(shape)
            if effect in BLOCKING_EFFECTS:
                shape_indexes.append(shapes.setdefault(shape, len(shapes)))
                yield key

    hashes = hash_many(blocking_keys(), secret.hash_key if secret else None)
    report.sort_lines()
    if not len(hashes):
        skipped = report.unusable_lines + report.unsupported_lines
        example = f" ({skipped[0]})" if skipped else ""
        raise InputError(
            f"the lists hold no usable entry{example}; give a hosts file, a CSV feed, Adblock "
            "rules, a DNS resolver's list, or one URL, domain or address a line"
        )
    report.exceptions = sum(effect not in BLOCKING_EFFECTS for effect in effects.values())
    indexes = np.frombuffer(shape_indexes, np.uint32)
    return CompiledLists(hashes, list(shapes), indexes, effects, effect_shapes, report, secret)


def as_texts(keys: Keys) -> Iterator[str]:
    """Yields each key of a batch as a string, whether it came as text, as bytes or in a column."""
    return (spelled.decode(errors="surrogateescape") for spelled in encode_many(keys))


def pack_effects(effects: dict[str, Effect]) -> Section:
    """Returns the effects as they are stored: a JSON object with sorted keys."""
    return as_section(json.dumps(effects, sort_keys=True).encode())


def unpack_effects(packed: Section) -> dict[str, Effect]:
    """Reverses `pack_effects`. Raises ValueError or TypeError for other bytes."""
    try:
        effects = dict(json.loads(packed.tobytes()))
    except RecursionError as error:
        raise ValueError("its exceptions nest too deeply") from error
    return {key: Effect(effect) for key, effect in effects.items()}


def date_param(made: Date | None) -> dict[str, str]:
    """Returns the stored parameter `date` in ISO 8601, or no parameter for None."""
    if made is None:
        return {}
    if isinstance(made, str):
        text = made
        try:
            made = (datetime if len(text) > len("2026-01-31") else date).fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"date must be like 2026-01-31 or 2026-01-31T14:00Z, not {text[:40]!r}"
            ) from None
    if not isinstance(made, date):
        raise TypeError(f"date must be a string, a date or a datetime, not {type(made).__name__}")
    return {"date": made.isoformat()}
