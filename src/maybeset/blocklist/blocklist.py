"""The public `Blocklist`: a fuse filter of the blocking entries, and the exceptions in full."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np

from maybeset._native.blocklist import EntryFilter
from maybeset.blocklist import canonical
from maybeset.blocklist.canonical import Target
from maybeset.blocklist.compiled import Date, as_texts, compile_lists, date_param, unpack_effects
from maybeset.blocklist.confirmation import FetchHashes, FullHashes, is_confirmed
from maybeset.blocklist.expressions import (
    candidate_keys,
    entry_text,
    max_probes,
    pack_shapes,
    unpack_shapes,
)
from maybeset.blocklist.list_reader import Lists, read_rules
from maybeset.blocklist.list_report import ListReport
from maybeset.blocklist.rules import BLOCKING_EFFECTS, Effect
from maybeset.blocklist.update import (
    EXTRA_ERROR,
    BlocklistUpdate,
    checksum_of,
    is_built_from,
    make_update,
)
from maybeset.core.arguments import probability
from maybeset.core.keys import Key, Keys, Mask, encode_many
from maybeset.core.loading import load
from maybeset.core.nulls import call_without_nulls
from maybeset.core.secret import derive, require_match
from maybeset.core.structure import Layout
from maybeset.errors import IncompatibleError, InputError
from maybeset.filters.base import Filter
from maybeset.storage import files
from maybeset.storage.atomic import StrPath
from maybeset.storage.memory import Section

Confirm: TypeAlias = Callable[[str], object]

LOWEST_ERROR_RATE = 1e-12
# A blocklist of this version is a base of an earlier version, followed by an update's sections.
_UPDATED_VERSION = 3
_BASE_SECTIONS = 4
_BATCH_URLS = 4096


class Blocklist(Filter, EntryFilter):
    """Checks URLs, domains and mail senders against lists, in about five bytes an entry.

    It always blocks what is listed, and text that it cannot parse. It blocks anything else with a
    chance of at most `error_rate` for each check. Exceptions are stored exactly, so an error never
    unblocks. Make one with `build` or `load`; it cannot change afterwards.

    Example:
        >>> import maybeset as ms
        >>> bad = ms.Blocklist.build(entries=["evil.example"])
        >>> "https://login.EVIL.example/" in bad
        True
    """

    UNPARSABLE = "(unparsable)"
    """What `match` returns for text that is no URL, domain or mail address."""

    _kind = "blocklist"
    report: ListReport | None = None
    """What `build` read and skipped. It is None for a loaded blocklist."""
    _confirm: Confirm | None
    _update: BlocklistUpdate | None
    _base_shapes: Section
    _shapes: Section
    """The shapes of the blocking entries, in the base and in any update."""
    _effects: dict[str, Effect]
    """The effect of each key whose rule is not an ordinary block, such as an exception."""
    _effect_shapes: Section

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
        date: Date | None = None,
    ) -> Self:
        """Builds a blocklist from lists. The same arguments always give the same bytes.

        Args:
            lists: Files, folders, globs or URLs of hosts files, CSV feeds, Adblock rules, DNS
                resolvers' lists, or lists with one entry a line.
            error_rate: The highest chance that one check blocks something unlisted.
            entries: More lines, given directly.
            allow: Lists whose entries are never blocked.
            column: The name or number of a CSV feed's column, where its header leaves that open.
            confirm: See `load`.
            secret: At least 16 bytes, without which the saved file cannot be checked against.
            date: When the lists were current, as a date, a datetime or ISO 8601 text.

        Returns:
            The blocklist. Its `report` gives the lines that were skipped.

        Raises:
            InputError: A file is no list, or no entry blocks anything.
            ValueError: `error_rate` or `date` is invalid.
        """
        error_rate = probability("error_rate", error_rate, LOWEST_ERROR_RATE)
        dated = date_param(date)
        compiled = compile_lists(lists, entries, allow, column, derive(secret))
        blocklist = cls._from_layout(compiled.to_layout(error_rate, dated), confirm=confirm)
        blocklist.report = compiled.report
        return blocklist

    @classmethod
    def build_update(
        cls,
        base: "StrPath | Blocklist",
        lists: Lists = (),
        *,
        base_lists: Lists = (),
        entries: Iterable[str] = (),
        base_entries: Iterable[str] = (),
        allow: Lists | None = None,
        column: str | None = None,
        secret: bytes | None = None,
        date: Date | None = None,
    ) -> BlocklistUpdate:
        """Builds a small file that brings a published blocklist up to date.

        The base with this update answers as a new build of `lists`, `entries` and `allow` would,
        within 1.1 times the base's error rate. It never passes what those list.

            Blocklist.build_update("base.mset", "today.txt", base_lists="monday.txt").save("u.mset")

        Args:
            base: The published blocklist, or its path.
            lists: The whole new lists, not only their changes.
            base_lists: The lists that the base was built from, without its allow lists. They are
                needed because a filter cannot name its entries.
            entries: More new lines, given directly.
            base_entries: The `entries` that the base was built from.
            allow: The whole new allow lists. Those of the base no longer apply, so if it has any,
                this must be given, if only as `[]`.
            column: As in `build`, for both the old and the new lists.
            secret: The base's secret, if `base` is the path of a file that has one.
            date: When the new lists were current, as in `build`.

        Returns:
            The update, which holds all changes since the base. Clients need only the latest.

        Raises:
            IncompatibleError: The base was not built from `base_lists` and `base_entries`.
            InputError: A file is no list, or no entry blocks anything.
            CorruptFileError: The base's file is damaged.
            ValueError: The base has allow lists, and `allow` is not given.
        """
        dated = date_param(date)
        name = "the base" if isinstance(base, Blocklist) else os.fspath(base)
        layout = (base if isinstance(base, Blocklist) else cls.load(base, secret=secret))._base()
        if allow is None and Effect.ALLOW in unpack_effects(layout.sections[-1]).values():
            raise ValueError(
                f"{name} was built with --allow, and an update without it would block those "
                "entries; give the allow lists again, or an empty one"
            )
        try:
            old = compile_lists(base_lists, base_entries, (), column, layout.secret)
        except InputError as error:
            raise InputError(f"in the base's lists: {error}") from error
        if not is_built_from(layout, old):
            raise IncompatibleError(
                f"{name} was not built from the given base lists; give exactly those that its "
                f"{layout.params['keys']:,} entries came from. If these are they, an earlier "
                "maybeset read them differently; then publish a new base"
            )
        new = compile_lists(lists, entries, allow or (), column, layout.secret)
        return make_update(layout, old, new, dated)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        update: StrPath | BlocklistUpdate | None = None,
        confirm: Confirm | None = None,
        mmap: bool = False,
        secret: bytes | None = None,
    ) -> Self:
        """Opens a saved blocklist, and verifies its checksums.

        Args:
            path: The blocklist's file.
            update: An update for that blocklist, or its path. It replaces any earlier update.
            confirm: A function that gets each entry that seems to match, and returns whether the
                full lists have it. With it, a small file with a high error rate answers as the
                full lists do. See `read_entries` and `confirm_by_prefix`.
            mmap: Whether to map the blocklist's file instead of reading it.
            secret: The secret that the blocklist was built with, if any.

        Returns:
            The blocklist. If it has an update, its copies and saved files include that.

        Raises:
            CorruptFileError: A file is damaged.
            IncompatibleError: A file is of another kind or secret, or the update is for another
                blocklist.
        """
        name = os.fspath(path)
        contents = files.read(path, mapped=mmap)
        blocklist = cls._from_contents(contents, name, derive(secret), confirm=confirm)
        if update is None:
            return blocklist
        update_name = "the update"
        if not isinstance(update, BlocklistUpdate):
            update_name = os.fspath(update)
            update = load(update, kind=BlocklistUpdate, secret=secret)
        base, changes = blocklist._base(), update._layout
        require_match(update_name, changes.secret.check if changes.secret else None, base.secret)
        if update.base_checksum != blocklist.checksum:
            raise IncompatibleError(
                f"{update_name} is for the base with checksum {update.base_checksum}, and {name} "
                f"has {blocklist.checksum}; download the base that is published with the update"
            )
        params = base.params | {"version": _UPDATED_VERSION, "update": changes.params}
        updated = Layout(params, (*base.sections, *changes.sections), base.secret)
        return cls._from_layout(updated, confirm=confirm)

    @staticmethod
    def read_entries(lists: Lists, *, column: str | None = None) -> Iterator[str]:
        """Yields the blocking entries of lists, spelled as `match` and `confirm` spell them.

        Args:
            lists: As in `build`.
            column: As in `build`.

        Returns:
            The entries, in no fixed order. They may repeat.

        Raises:
            InputError: A file is no list.
        """
        rules = read_rules(lists, column, ListReport())
        return (entry_text(rule.entry.key) for rule in rules if rule.effect in BLOCKING_EFFECTS)

    @classmethod
    def read_hashes(cls, lists: Lists, *, column: str | None = None) -> FullHashes:
        """Reads lists for a server that confirms its clients' matches by hash prefix.

        Args:
            lists: As in `build`.
            column: As in `build`.

        Returns:
            The entries' SHA-256 hashes. Their `starting_with(prefix)` is the reply to a client.

        Raises:
            InputError: A file is no list, or no entry blocks, so that every match would be cleared.
        """
        if not (hashes := FullHashes(cls.read_entries(lists, column=column))):
            raise InputError("the lists hold no usable entry; give those that the blocklist has")
        return hashes

    @staticmethod
    def confirm_by_prefix(fetch_hashes: FetchHashes) -> Confirm:
        """Makes a `confirm` function that tells a server only four bytes of an entry's hash.

        Args:
            fetch_hashes: A function that sends a prefix of 8 hexadecimal digits to the server, and
                returns its reply: the list of full hashes that start so. See `read_hashes`.

        Returns:
            The function to pass as `confirm`.

        Raises:
            ValueError: In a later check, the reply is not such a list. Any error of `fetch_hashes`
                is passed on too, so a failed server never clears a match.
        """
        return partial(is_confirmed, fetch_hashes)

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        if (version := layout.params["version"]) not in (1, 2, _UPDATED_VERSION):
            raise IncompatibleError(
                f"this blocklist has version {version}, and this maybeset reads up to "
                f"{_UPDATED_VERSION}"
            )
        date_param(layout.params.get("date"))  # Raises if it is invalid.
        sections, update = layout.sections, None
        if version == _UPDATED_VERSION:
            changes = Layout(layout.params["update"], sections[_BASE_SECTIONS:], layout.secret)
            sections, update = sections[:_BASE_SECTIONS], BlocklistUpdate._from_layout(changes)
        self = super()._from_layout(layout)
        self._confirm, self._update = options.get("confirm"), update
        _, self._base_shapes, self._effect_shapes, effects = sections
        self._shapes, self._effects = self._base_shapes, unpack_effects(effects)
        effect_shapes = unpack_shapes(self._effect_shapes)
        if update is not None:
            _, _, new_shapes, new_effect_shapes, changed_effects = update._layout.sections
            self._shapes = pack_shapes(unpack_shapes(self._shapes) | unpack_shapes(new_shapes))
            self._effect_shapes = pack_shapes(effect_shapes | unpack_shapes(new_effect_shapes))
            self._effects |= unpack_effects(changed_effects)
        return self

    def _options(self) -> dict[str, Any]:
        return {"confirm": self._confirm}

    def _repr_fields(self) -> dict[str, object]:
        return super()._repr_fields() | {"error_rate": self.error_rate}

    def _base(self) -> Layout:
        """Returns the parameters and sections of the blocklist without any update."""
        return self._layout._replace(sections=self._layout.sections[:_BASE_SECTIONS])

    def match(self, url: Key) -> str | None:
        """Finds the entry that blocks a URL, a domain or a mail address.

        Args:
            url: The text to check, in any spelling.

        Returns:
            The narrowest entry that covers it; `UNPARSABLE` if it cannot be parsed; or None, which
            means that it is certainly not blocked.

        Raises:
            TypeError: `url` is None or no kind of key. Any error of `confirm` is passed on.
        """
        if not self._may_match(url):
            return None
        if not isinstance(url, str):
            (url,) = as_texts([url])
        targets = canonical.parse_all_meanings(url)
        for target in targets:
            if entry := self._covering_entry(target):
                return entry
        return None if targets else self.UNPARSABLE

    def _confirming_entries(self, lists: Lists, column: str | None) -> set[str]:
        """Returns what `read_entries` yields. Raises IncompatibleError if the lists lack entries of
        this blocklist, since confirming against them would pass those."""
        rules = read_rules(lists, column, ListReport())
        keys = {rule.entry.key for rule in rules if rule.effect in BLOCKING_EFFECTS}
        if (held := sum(map(super().__contains__, keys))) < self.estimated_count:
            raise IncompatibleError(
                f"the lists to confirm with hold {held:,} of the {self.estimated_count:,} entries; "
                "give all those that the blocklist, or its update, was built from"
            )
        return set(map(entry_text, keys))

    def _covering_entry(self, target: Target) -> str | None:
        for key in filter(super().__contains__, candidate_keys(self._shapes, target)):
            # The base's error rate allows only for keys of its own shapes.
            if not (
                self._update is None
                or self._update._may_have_added(key)
                or key in candidate_keys(self._base_shapes, target)
            ):
                continue
            if self._is_excepted(target):
                return None
            if self._confirm is None or self._confirm(entry_text(key)):
                return entry_text(key)
        return None

    def _is_excepted(self, target: Target) -> bool:
        keys = candidate_keys(self._effect_shapes, target)
        effects = (self._effects.get(key, Effect.BLOCK) for key in keys)
        return max(effects, default=Effect.BLOCK) not in BLOCKING_EFFECTS

    def __contains__(self, url: Key, /) -> bool:
        """Returns whether the URL, domain or mail address is blocked; see `match`."""
        return self.match(url) is not None

    def contains_many(
        self, keys: Keys, *, threads: int | None = None, skip_nulls: bool = False
    ) -> Mask:
        """Checks many URLs, domains or mail addresses at once.

        Args:
            keys: An iterable or a column of the texts to check.
            threads: Has no effect; the checks run on the calling thread.
            skip_nulls: Whether a null counts as not blocked. Otherwise it is a TypeError.

        Returns:
            A boolean array with `url in self` for each one.

        Raises:
            TypeError: `keys` is one text rather than a batch, or holds a null. Any error of
                `confirm` is passed on.
        """
        if skip_nulls:
            return call_without_nulls(self.contains_many, keys, threads=threads)
        urls = iter(keys if type(keys) is list else encode_many(keys))
        found = bytearray()
        while batch := tuple(islice(urls, _BATCH_URLS)):
            maybe = np.frombuffer(self._may_match_many(batch), np.bool_).copy()
            for position in np.flatnonzero(maybe).tolist():
                maybe[position] = batch[position] in self
            found += maybe.data
        return np.frombuffer(found, np.bool_)

    @property
    def checksum(self) -> str:
        """The 16 hexadecimal digits by which updates name this base. No update changes them."""
        return checksum_of(self._base())

    @property
    def date(self) -> str | None:
        """When the blocklist or its update was made, in ISO 8601, or None if no date was given."""
        return self._params.get("date") if self._update is None else self._update.date

    @property
    def error_rate(self) -> float:
        """The highest chance that one check blocks something unlisted. An update adds a tenth."""
        rate = super().error_rate
        return rate if self._update is None else min(rate + rate * EXTRA_ERROR, 1.0)

    @property
    def estimated_count(self) -> int:
        """The number of distinct blocking entries, which for a blocklist is exact."""
        return int(
            self._params["keys"] if self._update is None else self._update._params["entries"]
        )

    @property
    def estimated_error_rate(self) -> float:
        """The chance of a false positive for a check that tries as many keys as any can."""
        rate = max_probes(self._base_shapes) * 2.0 ** -int(self._params["fingerprint_bits"])
        if self._update is not None and (added := self._update._params)["keys"]:
            rate += max_probes(self._shapes) * 2.0 ** -int(added["fingerprint_bits"])
        return rate
