"""`exact`: a record goes if an earlier one equals it. Every other mode of `dedup` starts so."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset._native import corpus as native
from maybeset._native import normalized
from maybeset.arguments import one_of, probability
from maybeset.corpus.modes.mode import Mode, Ragged, Stage
from maybeset.corpus.modes.stores import DigestSet, Stores
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.verdicts import Case
from maybeset.keys import Mask
from maybeset.lsm.shards import ShardedIndex
from maybeset.lsm.tree import Digests
from maybeset.records.contract import Purpose
from maybeset.records.texts import Texts

# Of the memory: what this stage gets beside another, as it has one digest for a document, and what
# the references get where they are kept by themselves.
EXACT_SHARE = REFERENCE_SHARE = 1 / 8

Item = TypeVar("Item", bound=np.generic)
Normalization: TypeAlias = Literal["text", "url"]


@dataclass(frozen=True)
class Exact(Mode):
    name = "exact"
    approximate: float | None = None
    normalize: Normalization | None = None
    """Which differences do not count. None compares every byte."""

    def __post_init__(self) -> None:
        if self.normalize is not None:
            one_of("normalize", self.normalize, Normalization)
        self._set(approximate=checked_rate(self.approximate))

    @property
    def purpose(self) -> Purpose:
        return Purpose.PARTS if self.normalize == "text" else Purpose.COMPARE

    @property
    def names_causes(self) -> bool:
        return self.approximate is None

    def open(self, stores: Stores) -> list[Stage[Any]]:
        return [exact_stage(stores, 1, self.approximate, self.normalize, self.rules_version)]


def checked_rate(approximate: float | None) -> float | None:
    return None if approximate is None else probability("approximate", approximate)


def xxh3_secret(salt: bytes) -> bytes:
    """With XXH3's public secret, a page could be written to collide with somebody else's."""
    return hashlib.shake_128(salt).digest(192)


def exact_stage(
    stores: Stores,
    share: float,
    approximate: float | None = None,
    normalize: Normalization | None = None,
    rules_version: int = RULES_VERSION,
) -> Stage[Digests]:
    """`share` is its part of the memory."""
    expected = stores.input_bytes // stores.record_bytes
    digester = Digester(xxh3_secret(stores.salt), normalize, rules_version)
    reads_values = normalize != "text"
    if stores.wants_causes:
        index = stores.index("exact", share, expected, values=True)
        return Stage(
            digester,
            FirstHolders(index),
            reads_values,
            index.contains_many,
            columns=_DigestColumns(),
        )
    references = None
    if stores.has_references:
        references = _References(stores.temporary_set(share * REFERENCE_SHARE, approximate))
        share *= 1 - REFERENCE_SHARE
    seen = stores.digest_set("exact", share, expected, approximate)
    return Stage(
        digester, _Repeats(seen), reads_values, seen.contains_many, references, _DigestColumns()
    )


@dataclass(frozen=True)
class Digester:
    secret: bytes
    normalize: Normalization | None = None
    rules_version: int = RULES_VERSION

    def __call__(self, texts: Texts) -> Digests:
        digests = np.empty((len(texts), 2), np.uint64)
        if self.normalize == "text":
            normalized.digest_texts(texts, self.secret, self.rules_version, digests)
        elif self.normalize == "url":
            normalized.digest_urls(texts, self.secret, self.rules_version, digests)
        else:
            native.digest(texts, self.secret, digests)
        return digests


class _DigestColumns:
    def split(self, fingerprints: Digests) -> list[Ragged]:
        return [Ragged(fingerprints, np.ones(len(fingerprints), np.uint8))]

    def join(self, columns: Iterator[Digests]) -> Digests:
        return next(columns)


def _rows(array: npt.NDArray[Item], chosen: Mask) -> npt.NDArray[Item]:
    return array if chosen.all() else array.compress(chosen, axis=0)


class FirstHolders(NamedTuple):
    """Removes each record whose digest an earlier one has, and names that one as the cause."""

    holders: ShardedIndex

    def judge(self, cases: Sequence[Case[Digests]]) -> None:
        numbers = [_rows(case.numbers, case.live) for case in cases]
        digests = [_rows(case.fingerprints, case.live) for case in cases]
        found = self.holders.setdefault_batches(digests, numbers)
        for case, own, holders in zip(cases, numbers, found, strict=True):
            if (repeats := holders != own).any():
                removed = np.flatnonzero(case.live)[repeats]
                case.verdict.removed[removed], case.verdict.causes[removed] = True, holders[repeats]


class _Repeats(NamedTuple):
    """Removes each record whose digest an earlier one has, in less memory than `FirstHolders`."""

    seen: DigestSet

    def judge(self, cases: Sequence[Case[Digests]]) -> None:
        found = self.seen.add_batches([_rows(case.fingerprints, case.live) for case in cases])
        for case, new in zip(cases, found, strict=True):
            case.verdict.removed[slice(None) if len(new) == len(case.live) else case.live] = ~new


class _References(NamedTuple):
    digests: DigestSet

    def remember(self, fingerprints: Digests, live: Mask) -> None:
        self.digests.add_batches([_rows(fingerprints, live)])

    def would_remove(self, fingerprints: Digests, chosen: Mask) -> Mask:
        found = chosen.copy()
        found[chosen] = self.digests.contains_many(_rows(fingerprints, chosen))
        return found
