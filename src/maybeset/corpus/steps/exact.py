"""`exact`: a record goes if an earlier one equals it. Every other mode of `dedup` starts so."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from maybeset._native import corpus as native
from maybeset._native import normalized
from maybeset.core.arguments import one_of, probability
from maybeset.core.keys import Mask
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.corpus.state.stores import DigestSet, Index, Stores
from maybeset.corpus.steps.step import Stage, WholeRecordStep
from maybeset.corpus.verdicts import Case
from maybeset.lsm.entries import Digests
from maybeset.lsm.shards import SHARDS
from maybeset.records.contract import Purpose
from maybeset.records.texts import Texts

# Of the memory: what this stage gets beside another, as it has one digest for a document, and what
# the references get where they are kept by themselves.
EXACT_SHARE = REFERENCE_SHARE = 1 / 8

Item = TypeVar("Item", bound=np.generic)
Normalization: TypeAlias = Literal["text", "url"]


@dataclass(frozen=True, kw_only=True)
class Exact(WholeRecordStep):
    """Removes each record whose compared fields equal those of another.

    Args:
        approximate: Trust filters alone, with each look-up wrong at this rate. That saves memory
            and disk, and removes a few records that are no copies.
        normalize: Ignore case, spacing and punctuation (`text`), or how a page's address is
            spelt (`url`). By default every byte counts.

    Raises:
        ValueError: An option is out of range, or `keep` is `longest` for a key such as a URL.
    """

    mode = "exact"
    approximate: float | None = None
    normalize: Normalization | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize is not None:
            one_of("normalize", self.normalize, Normalization)
        is_key = self.normalize == "url" or self.field not in ((), ("text",), ("auto",))
        if self.keep == "longest" and self.normalize != "text" and is_key:
            raise ValueError(
                "--keep longest measures the compared field, and so would not keep the longest "
                "page of a URL or an id; use --keep max:FIELD with a field that holds its length"
            )
        self._set(approximate=checked_rate(self.approximate))

    @property
    def purpose(self) -> Purpose:
        return Purpose.PARTS if self.normalize == "text" else Purpose.COMPARE

    @property
    def names_causes(self) -> bool:
        return self.approximate is None

    def open(self, stores: Stores) -> list[Stage[Any]]:
        digester = Digester(xxh3_secret(stores.salt), self.normalize, self.rules_version)
        stage = exact_stage(stores, 1, self.approximate, digester)
        return [stage._replace(reads_values=self.normalize != "text")]


def checked_rate(approximate: float | None) -> float | None:
    return None if approximate is None else probability("approximate", approximate)


def xxh3_secret(salt: bytes) -> bytes:
    """With XXH3's public secret, a page could be written to collide with somebody else's."""
    return hashlib.shake_128(salt).digest(192)


def exact_stage(
    stores: Stores,
    share: float = 1,
    approximate: float | None = None,
    digest: Callable[[Texts], Digests] | None = None,
) -> Stage[Digests]:
    """Returns a stage that removes each record whose digest an earlier one has. `share` is its
    part of the step's memory. `digest` is given the records' values, and by default hashes them."""
    expected = stores.input_bytes // stores.record_bytes
    digest = digest or Digester(xxh3_secret(stores.salt))
    stage = partial(Stage[Digests], digest, reads_values=True, group=_group)
    if stores.wants_causes:
        index = stores.index("exact", share, expected, values=True)
        return stage(partial(name_first_holders, index), sure_to_remove=index.contains_many)
    references = None
    if stores.has_references:
        own = stores.temporary().digest_set("set", share * REFERENCE_SHARE, 0, approximate)
        references, share = _References(own), share * (1 - REFERENCE_SHARE)
    seen = stores.digest_set("exact", share, expected, approximate)
    judge = partial(_remove_repeats, seen)
    return stage(judge, sure_to_remove=seen.contains_many, reference_set=references)


@dataclass(frozen=True)
class Digester:
    """Gives each text a digest of 128 bits."""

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


def _group(digests: Digests) -> npt.NDArray[np.uint64]:
    """The lowest bits also choose the shard, so a worker sorts the groups whose shards it owns."""
    return digests[:, 0] % np.uint64(SHARDS)


def _rows(array: npt.NDArray[Item], chosen: Mask) -> npt.NDArray[Item]:
    return array if chosen.all() else array.compress(chosen, axis=0)


def name_first_holders(holders: Index, cases: Sequence[Case[Digests]]) -> None:
    """Removes each record whose digest an earlier one has, and names that one as the cause."""
    numbers = [_rows(case.numbers, case.live) for case in cases]
    digests = [_rows(case.fingerprints, case.live) for case in cases]
    found = holders.setdefault_batches(digests, numbers)
    for case, own, firsts in zip(cases, numbers, found, strict=True):
        if (repeats := firsts != own).any():
            removed = np.flatnonzero(case.live)[repeats]
            case.verdict.removed[removed], case.verdict.causes[removed] = True, firsts[repeats]


def _remove_repeats(seen: DigestSet, cases: Sequence[Case[Digests]]) -> None:
    """As `name_first_holders`, but in less memory and without the causes."""
    found = seen.add_batches([_rows(case.fingerprints, case.live) for case in cases])
    for case, new in zip(cases, found, strict=True):
        case.verdict.removed[slice(None) if len(new) == len(case.live) else case.live] = ~new


class _References(NamedTuple):
    digests: DigestSet

    def remember(self, cases: Sequence[Case[Digests]]) -> None:
        self.digests.add_batches([_rows(case.fingerprints, case.live) for case in cases])

    def would_remove(self, cases: Sequence[Case[Digests]]) -> list[Mask]:
        masks = [case.live.copy() for case in cases]
        for case, found in zip(cases, masks, strict=True):
            found[case.live] = self.digests.contains_many(_rows(case.fingerprints, case.live))
        return masks
