"""Finds each document's best match among the kept ones, and stores those that have none."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maybeset._native import near as native
from maybeset.corpus.modes import minhash
from maybeset.corpus.modes.exact import FirstHolders
from maybeset.corpus.modes.minhash import (
    BINS,
    Matches,
    NearFingerprinter,
    NearFingerprints,
    Places,
    Words,
)
from maybeset.corpus.state.parts import Snapshot, require_shape
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.execution.threads import ALONE, Crew
from maybeset.keys import Mask
from maybeset.lsm.index import ABSENT
from maybeset.lsm.shards import ShardedIndex
from maybeset.records.texts import Bytes, Indexes
from maybeset.storage.append import AppendFile
from maybeset.storage.atomic import sync_folder
from maybeset.storage.memory import mappable_bytes
from maybeset.storage.shapes import COUNT

RECORD = np.dtype([("checksum", "u8"), ("number", "i8"), ("signature", "u1", BINS)])

# Documents are judged in rounds. A long part takes this much memory, and all an eighth at most.
WORKING_BYTES = 8000
MOST_AT_ONCE = 16_384
# A thread looks up at least this many documents, since each look-up costs some work in Python.
_SLICE_DOCUMENTS = 1024
_SHAPE = {**dict.fromkeys(["version", "bands", "rows", "signatures"], COUNT), "index": dict}


class _Long(NamedTuple):
    """Live documents of one case that have the same number of long parts."""

    case: Case[NearFingerprints]
    indexes: Indexes
    """In the case."""
    group: minhash.SignedGroup
    rows: Indexes
    """In `group`."""


class NearJudge:
    """Kept documents' signatures are in a file. The index maps their band keys to their slots in
    it, and the digests of short texts to their numbers. Its owner commits it as any part."""

    def __init__(
        self,
        folder: Path,
        memory_bytes: int,
        fingerprinter: NearFingerprinter,
        crew: Crew = ALONE,
        snapshot: Snapshot | None = None,
        *,
        durable: bool = True,
        spared: Set[Path] = frozenset(),
    ) -> None:
        self._fingerprinter, self._bands, self._crew = fingerprinter, fingerprinter.bands, crew
        self._needed = minhash.agreements_needed(fingerprinter.threshold)
        self._at_once = min(max(memory_bytes // 8 // WORKING_BYTES, 1), MOST_AT_ONCE)
        self._layout = {"version": fingerprinter.version, **self._bands._asdict()}
        require_shape(snapshot, _SHAPE, folder)
        for name, ours in self._layout.items():
            if snapshot and snapshot[name] != ours:
                raise IncompatibleError(f"{folder} has {name} {snapshot[name]}, not {ours}")
        folder.mkdir(parents=True, exist_ok=True)
        self._index = ShardedIndex(
            folder,
            memory_bytes - self._at_once * WORKING_BYTES,
            crew,
            values=True,
            snapshot=snapshot and snapshot["index"],
            durable=durable,
            spared=spared,
        )
        self._mappable_bytes = mappable_bytes()
        stored = snapshot["signatures"] if snapshot else 0
        self._records = AppendFile(folder / "signatures", stored * RECORD.itemsize)

    def judge(self, cases: Sequence[Case[NearFingerprints]]) -> None:
        for is_reference, alike in groupby(cases, lambda case: case.is_reference):
            for signed in self._signed(list(alike)):
                FirstHolders(self._index).judge([_short_texts(case) for case in signed])
                for documents in self._rounds(signed):
                    # A second copy of a reference's signature could never be the best match.
                    self._judge_round(documents, BINS if is_reference else self._needed)

    def _signed(
        self, cases: list[Case[NearFingerprints]]
    ) -> Iterator[list[Case[NearFingerprints]]]:
        """The same records in order, in cases that have nothing left unsigned."""
        ready = []
        for case in cases:
            start, unsigned = len(case.fingerprints.long_parts), case.fingerprints.unsigned
            ready.append(_part_of(case, 0, case.fingerprints))
            for at in range(0, len(unsigned) if unsigned else 0, self._at_once):
                assert unsigned
                texts = unsigned.take(slice(at, at + self._at_once))
                pieces = [texts.take(span) for span in self._slices(len(texts))]
                yield ready
                ready = []
                for fingerprints in self._crew.map(self._fingerprinter, pieces):
                    ready.append(_part_of(case, start, fingerprints))
                    start += len(fingerprints.long_parts)
        yield ready

    def _slices(self, documents: int) -> list[slice]:
        count = min(max(documents // _SLICE_DOCUMENTS, 1), self._crew.size)
        return [slice(*span) for span in pairwise(documents * i // count for i in range(count + 1))]

    def _rounds(self, cases: list[Case[NearFingerprints]]) -> Iterator[list[_Long]]:
        """Documents can match only if they have the same number of long parts."""
        rounds, sizes = defaultdict[int, list[_Long]](list), defaultdict[int, int](int)
        for case in cases:
            for group in case.fingerprints.groups():
                parts, rows = group.signatures.shape[1], np.flatnonzero(case.live[group.indexes])
                most = max(self._at_once // parts, 1)
                while len(rows):
                    chosen, rows = rows[: most - sizes[parts]], rows[most - sizes[parts] :]
                    rounds[parts].append(_Long(case, group.indexes[chosen], group, chosen))
                    sizes[parts] += len(chosen)
                    if sizes[parts] == most:
                        del sizes[parts]
                        yield rounds.pop(parts)
        yield from rounds.values()

    def _judge_round(self, documents: list[_Long], needed: int) -> None:
        """Only the choice among the round's own documents cannot be shared out."""
        bounds = np.cumsum([0, *(len(own.rows) for own in documents)]).tolist()
        spans, count = [slice(*span) for span in pairwise(bounds)], bounds[-1]
        signatures = np.empty((count, *documents[0].group.signatures.shape[1:]), np.uint8)
        keys, numbers = np.empty((count, self._bands.bands), np.uint64), np.empty(count, np.int64)

        def gather(own: _Long, span: slice) -> None:
            own.group.signatures.take(own.rows, 0, signatures[span], "clip")
            keys[span], numbers[span] = own.group.keys[own.rows], own.case.numbers[own.indexes]

        self._crew.for_items(count * self._bands.bands).map(gather, documents, spans)
        slices = self._slices(count)
        found = self._crew.map(
            lambda span: self._match_stored(signatures[span], keys[span]), slices
        )
        places = np.concatenate([places.view(np.uint64) for places, _ in found]).view(minhash.PLACE)
        best = np.concatenate([best.view(np.int64) for _, best in found]).view(minhash.MATCH)
        kept = self._bands.choose(signatures, numbers, needed, places, best)
        self._store(signatures, numbers, places, np.flatnonzero(kept))
        for own, span in zip(documents, spans, strict=True):
            if len(gone := np.flatnonzero(~kept[span])):
                removed, matches, verdict = own.indexes[gone], best[span][gone], own.case.verdict
                verdict.removed[removed], verdict.causes[removed] = True, matches["number"]
                verdict.similarities[removed] = minhash.similarity(matches["agreements"])

    def _match_stored(self, signatures: Bytes, keys: Words) -> tuple[Places, Matches]:
        """Follows every path to its first free key, comparing with the documents on the way."""
        places, best = self._bands.start(keys), minhash.no_matches(len(keys))
        walking, parts = np.arange(len(places)), signatures.shape[1]
        while len(walking):
            slots = self._index.get_many(minhash.key_digests(places["key"][walking]))
            held = slots != ABSENT
            walking = walking[held]
            documents, slots = walking // self._bands.bands, slots[held]
            for records, first, own in self._windows(slots, parts):
                if not native.compare(
                    signatures, parts, documents[own], records, first, slots[own], best
                ):
                    raise CorruptFileError(f"{self._records.path} is damaged")
            walking = self._bands.advance(signatures, places, walking)
        return places, best

    def _windows(self, slots: Indexes, parts: int) -> Iterator[tuple[Bytes, int, slice | Mask]]:
        """Mapped records, the slot of their first, and which of `slots` begin among them."""
        if self._records.size_bytes <= self._mappable_bytes:
            yield self._records.view(np.uint8), 0, slice(None)
            return
        step = int(self._mappable_bytes) // (2 * self._crew.size * RECORD.itemsize) + 1
        firsts = slots.clip(0) // step * step
        for first in np.unique(firsts).tolist():
            span = first * RECORD.itemsize, (step + parts) * RECORD.itemsize
            yield self._records.window(*span), first, firsts == first

    def _store(self, signatures: Bytes, numbers: Indexes, places: Places, kept: Indexes) -> None:
        first_slot, parts = self._records.size_bytes // RECORD.itemsize, signatures.shape[1]
        paths = places.view(np.uint64).reshape(len(numbers), -1, 2)
        self._records.extend(len(kept) * parts * RECORD.itemsize)

        def write(span: slice) -> tuple[Words, Indexes]:
            own, slot = kept[span], first_slot + parts * span.start
            records = np.empty(len(own) * parts, RECORD)
            native.make_records(signatures, parts, numbers, own, slot, records)
            self._records.write_at(slot * RECORD.itemsize, records)
            keys, steps = paths.take(own, 0).reshape(-1, 2).T
            slots = np.repeat(slot + parts * np.arange(len(own)), self._bands.bands)
            free = steps < minhash.PATH_KEYS
            return minhash.key_digests(keys[free]), slots[free]

        self._index.setdefault_batches(
            *zip(*self._crew.map(write, self._slices(len(kept))), strict=True)
        )

    def prepare(self) -> Snapshot:
        sync_folder(self._records.path.parent)
        stored = self._records.sync() // RECORD.itemsize
        return {**self._layout, "signatures": stored, "index": self._index.prepare()}

    def committed(self) -> None:
        self._index.committed()

    def close(self) -> None:
        self._index.close()
        self._records.close()


def _part_of(
    case: Case[NearFingerprints], start: int, fingerprints: NearFingerprints
) -> Case[NearFingerprints]:
    """The records of `case` from `start` on that have these fingerprints. It shares the verdict."""
    span, whole = slice(start, start + len(fingerprints.long_parts)), case.verdict
    verdict = Verdict(whole.removed[span], whole.causes[span], whole.similarities[span])
    return Case(fingerprints, case.live[span], case.numbers[span], verdict, case.is_reference)


def _short_texts(case: Case[NearFingerprints]) -> Case[Words]:
    """The case with only its short texts live, and their digests for its fingerprints."""
    is_short, digests = ~case.fingerprints.is_long, np.empty((len(case.live), 2), np.uint64)
    digests[is_short] = case.fingerprints.digests
    return Case(digests, case.live & is_short, case.numbers, case.verdict, case.is_reference)
