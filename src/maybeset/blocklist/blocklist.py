"""A fuse filter of a list's entries, with its exceptions stored exactly."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Self, TypeAlias

import numpy as np

from maybeset._native.blocklist import Screen
from maybeset.arguments import probability
from maybeset.blocklist import canonical, expressions
from maybeset.blocklist.canonical import Target
from maybeset.blocklist.expressions import Shape, shown
from maybeset.blocklist.list_reader import ListReport, Lists, read_lines, read_lists
from maybeset.blocklist.rules import Effect, Rule
from maybeset.errors import IncompatibleError, InputError
from maybeset.filters.base import Filter
from maybeset.filters.fuse import FuseFilter
from maybeset.filters.packed import LOWEST_ERROR_RATE as LOWEST_PROBE_RATE
from maybeset.keys import Key, Keys, Mask, hash_many, spell_many
from maybeset.nulls import past_nulls
from maybeset.secret import derive
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section
from maybeset.structure import Layout

Confirm: TypeAlias = Callable[[str], object]

VERSION = 2
LOWEST_ERROR_RATE = 1e-12
_BATCH_URLS = 4096
_BLOCKING = (Effect.BLOCK, Effect.IMPORTANT)


class Blocklist(Filter, Screen):
    """Never passes a listed URL, domain or sender, nor text that it cannot parse.

    An unlisted one is blocked at `error_rate` for each check, at most. A false positive never
    unblocks. Make one with `build` or `load`; it cannot change afterwards.
    """

    UNPARSABLE = "(unparsable)"
    """What `match` gives for text that is no URL, domain or address."""

    _kind = "blocklist"
    report: ListReport | None = None
    """What `build` read and skipped. It is not saved."""
    _confirm: Confirm | None
    _shapes: Section
    _exact_shapes: Section
    _effects: dict[str, Effect]

    def __init__(self, *arguments: object, **options: object) -> None:
        raise TypeError("make a Blocklist with Blocklist.build or Blocklist.load")

    @classmethod
    def build(
        cls,
        lists: Lists = (),
        error_rate: float = 1e-9,
        *,
        entries: Iterable[str] = (),
        allow: Lists = (),
        column: str | None = None,
        confirm: Confirm | None = None,
        secret: bytes | None = None,
    ) -> Self:
        """Reads the files in `lists` and the lines in `entries`; InputError if nothing is listed.

        Whatever the files in `allow` list is never blocked. `column` is the name or number of a
        CSV feed's column, where its header leaves that open.
        """
        error_rate = probability("error_rate", error_rate, LOWEST_ERROR_RATE)
        derived, report = derive(secret), ListReport()
        shapes: set[Shape] = set()
        exact_shapes: set[Shape] = set()
        effects: dict[str, Effect] = {}

        def blocked_keys() -> Iterator[str]:
            allowed = ((Effect.ALLOW, entry) for _, entry in read_lists(allow, column, report))
            for effect, (key, shape) in chain(_rules(lists, entries, column, report), allowed):
                if effect:
                    effects[key] = max(effect, effects.get(key, effect))
                    exact_shapes.add(shape)
                if effect in _BLOCKING:
                    shapes.add(shape)
                    yield key

        hashes = hash_many(blocked_keys(), derived and derived.hash_key)
        if not len(hashes):
            first = "".join(
                f" ({line})" for line in (report.unusable_lines + report.unsupported_lines)[:1]
            )
            raise InputError(
                f"the lists hold no usable entry{first}; give a hosts file, a CSV feed, Adblock "
                "rules, a DNS resolver's list, or one URL, domain or address a line"
            )
        packed = expressions.pack(shapes)
        probes = expressions.most_keys(packed)
        if (probe_rate := error_rate / probes) < LOWEST_PROBE_RATE:
            raise ValueError(
                f"the lists' entries have so many shapes that a check may try {probes:,} keys; "
                f"raise error_rate above {probes * LOWEST_PROBE_RATE:g}"
            )
        fuse = FuseFilter._from_hashes(hashes, probe_rate, derived)._layout
        exact = container.as_section(json.dumps(effects, sort_keys=True).encode())
        params = {**fuse.params, "error_rate": error_rate, "version": VERSION}
        sections = (*fuse.sections, packed, expressions.pack(exact_shapes), exact)
        blocklist = cls._from_layout(Layout(params, sections, derived), confirm=confirm)
        report.entries = blocklist.estimated_count
        report.exceptions = sum(effect not in _BLOCKING for effect in effects.values())
        blocklist.report = report
        return blocklist

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        confirm: Confirm | None = None,
        mmap: bool = False,
        secret: bytes | None = None,
    ) -> Self:
        """`confirm(entry)` is asked whether the full list has each entry that seems to match.

        With it a small file, built with a high error rate, answers as the full list does.
        """
        contents = files.read(path, mapped=mmap)
        return cls._from_contents(contents, os.fspath(path), derive(secret), confirm=confirm)

    @staticmethod
    def read_entries(lists: Lists, *, column: str | None = None) -> Iterator[str]:
        """The entries that block, as `match` and `confirm` spell them. They may repeat."""
        rules = read_lists(lists, column, ListReport())
        return (shown(entry.key) for effect, entry in rules if effect in _BLOCKING)

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        if (version := layout.params["version"]) not in (1, VERSION):
            raise IncompatibleError(
                f"this blocklist has version {version}, and this maybeset reads up to {VERSION}"
            )
        self = super()._from_layout(layout)
        _, self._shapes, self._exact_shapes, exact = layout.sections
        if self._exact_shapes.nbytes % 8:
            raise ValueError("a shape has 8 bytes")
        try:
            effects = dict(json.loads(exact.tobytes()))
        except RecursionError as error:
            raise ValueError("its exceptions nest too deeply") from error
        self._effects = {key: Effect(effect) for key, effect in effects.items()}
        self._confirm = options.get("confirm")
        return self

    def _options(self) -> dict[str, Any]:
        return {"confirm": self._confirm}

    def match(self, url: Key) -> str | None:
        """The narrowest entry that covers a URL, domain or sender; None is certainly clean."""
        if not self._may_match(url):
            return None
        if not isinstance(url, str):
            (url,) = _texts([url])
        targets = canonical.readings(url)
        for target in targets:
            if entry := self._covering(target):
                return entry
        return None if targets else self.UNPARSABLE

    def _covering(self, target: Target) -> str | None:
        for key in filter(super().__contains__, expressions.keys(self._shapes, target)):
            if self._is_excepted(target):
                return None
            if self._confirm is None or self._confirm(shown(key)):
                return shown(key)
        return None

    def _is_excepted(self, target: Target) -> bool:
        keys = expressions.keys(self._exact_shapes, target)
        effects = (self._effects.get(key, Effect.BLOCK) for key in keys)
        return max(effects, default=Effect.BLOCK) not in _BLOCKING

    def __contains__(self, url: Key, /) -> bool:
        return self.match(url) is not None

    def contains_many(
        self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False
    ) -> Mask:
        """`url in self` for each one, on the calling thread."""
        if skip_nulls:
            return past_nulls(self.contains_many, keys, threads=threads)
        urls = iter(keys if type(keys) is list else spell_many(keys))
        found = bytearray()
        while batch := tuple(islice(urls, _BATCH_URLS)):
            maybe = np.frombuffer(self._may_match_many(batch), np.bool_).copy()
            for position in np.flatnonzero(maybe).tolist():
                maybe[position] = batch[position] in self
            found += maybe.data
        return np.frombuffer(found, np.bool_)

    @property
    def estimated_count(self) -> int:
        """The number of distinct entries, which here is exact."""
        return int(self._params["keys"])

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive for a check that tries the most keys."""
        return expressions.most_keys(self._shapes) * 2.0 ** -int(self._params["fingerprint_bits"])


def _rules(
    lists: Lists, entries: Iterable[str], column: str | None, report: ListReport
) -> Iterator[Rule]:
    lines = _texts(list(entries) if isinstance(entries, tuple) else entries)
    return chain(read_lists(lists, column, report), read_lines("entries", lines, report))


def _texts(keys: Keys) -> Iterator[str]:
    return (spelled.decode(errors="surrogateescape") for spelled in spell_many(keys))
