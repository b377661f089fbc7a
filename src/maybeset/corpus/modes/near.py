"""`near`: a document goes if each of its parts matches that part of one earlier, kept document.

A long part matches by the threshold, and a short one by its digest.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from maybeset._native import near as native
from maybeset.corpus.modes import minhash
from maybeset.corpus.modes.base import Snapshot, Verdict
from maybeset.corpus.modes.minhash import BINS, Bands, Matches, NearFingerprints, Places, Words
from maybeset.corpus.modes.minhash import NearFingerprinter as NearFingerprinter
from maybeset.corpus.settings import NEAR_VERSION
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.exact.index import ABSENT, DigestIndex
from maybeset.keys import Mask
from maybeset.records.texts import Bytes, Indexes
from maybeset.storage.append import AppendFile
from maybeset.storage.atomic import sync_folder

RECORD = np.dtype([("checksum", "u8"), ("number", "i8"), ("signature", "u1", BINS)])

# Documents are judged in pieces. A long part takes this much memory, and all an eighth at most.
WORKING_BYTES = 8000
MOST_AT_ONCE = 2048


def _pieces(piece: NearFingerprints) -> Iterator[NearFingerprints]:
    """Each is made while the one before is judged."""
    with ThreadPoolExecutor(1, "maybeset signer") as thread:
        while piece.more:
            following = thread.submit(piece.more)
            yield piece
            piece = following.result()
    yield piece


class NearJudge:
    """Kept documents' signatures are in a file. The index maps their band keys to their slots in
    it, and the digests of short texts to their numbers."""

    def __init__(
        self,
        folder: Path,
        memory_bytes: int,
        *,
        threshold: float,
        version: int = NEAR_VERSION,
        snapshot: Snapshot | None = None,
        durable: bool = True,
    ) -> None:
        self._bands = Bands.for_threshold(threshold)
        self._needed = minhash.agreements_needed(threshold)
        self._at_once = min(max(memory_bytes // 8 // WORKING_BYTES, 1), MOST_AT_ONCE)
        self._layout = {"version": version, **self._bands._asdict()}
        for name, ours in self._layout.items():
            if snapshot and snapshot[name] != ours:
                raise IncompatibleError(f"{folder} has {name} {snapshot[name]}, not {ours}")
        folder.mkdir(parents=True, exist_ok=True)
        self._index = DigestIndex(
            folder,
            memory_bytes - self._at_once * WORKING_BYTES,
            values=True,
            snapshot=snapshot and snapshot["index"],
            durable=durable,
        )
        stored = snapshot["signatures"] if snapshot else 0
        self._records = AppendFile(folder / "signatures", stored * RECORD.itemsize)

    def judge(
        self, fingerprints: NearFingerprints, live: Mask, first: int, verdict: Verdict
    ) -> None:
        self._judge(fingerprints, live, first, verdict, self._needed)

    def remember(self, fingerprints: NearFingerprints, live: Mask, first: int) -> None:
        # A second copy of a signature could never be the best match.
        self._judge(fingerprints, live, first, Verdict.keeping(len(live)), BINS)

    def _judge(
        self, fingerprints: NearFingerprints, live: Mask, first: int, verdict: Verdict, needed: int
    ) -> None:
        at = 0
        for piece in _pieces(fingerprints):
            shorts = at + np.flatnonzero(~piece.is_long)
            digests, shorts = piece.digests[live[shorts]], shorts[live[shorts]]
            holders = self._index.setdefault_many(digests, first + shorts)
            repeats = holders != first + shorts
            removed = shorts[repeats]
            verdict.removed[removed], verdict.causes[removed] = True, holders[repeats]

            for group in piece.groups():
                longs = at + group.indexes
                rows = np.flatnonzero(live[longs])
                at_once = max(self._at_once // group.signatures.shape[1], 1)
                for start in range(0, len(rows), at_once):
                    chosen = rows[start : start + at_once]
                    signatures, numbers = group.signatures[chosen], first + longs[chosen]
                    places, best = self._match_stored(signatures, group.keys[chosen])
                    kept = self._bands.choose(signatures, numbers, needed, places, best)
                    self._store(signatures, numbers, places, np.flatnonzero(kept))
                    removed, matches = longs[chosen[~kept]], best[~kept]
                    verdict.removed[removed], verdict.causes[removed] = True, matches["number"]
                    verdict.similarities[removed] = minhash.similarity(matches["agreements"])
            at += len(piece.long_parts)

    def _match_stored(self, signatures: Bytes, keys: Words) -> tuple[Places, Matches]:
        """Follows every path to its first free key, comparing with the documents on the way."""
        places, best = self._bands.start(keys), minhash.no_matches(len(keys))
        walking, parts = np.arange(len(places)), signatures.shape[1]
        while len(walking):
            slots = self._index.get_many(minhash.key_digests(places["key"][walking]))
            held = slots != ABSENT
            walking = walking[held]
            documents, records = walking // self._bands.bands, self._records.view(np.uint8)
            if not native.compare(signatures, parts, documents, records, slots[held], best):
                raise CorruptFileError(f"{self._records.path} is damaged")
            walking = self._bands.advance(signatures, places, walking)
        return places, best

    def _store(self, signatures: Bytes, numbers: Indexes, places: Places, kept: Indexes) -> None:
        first_slot, parts = self._records.size_bytes // RECORD.itemsize, signatures.shape[1]
        records = np.empty(len(kept) * parts, RECORD)
        native.make_records(signatures, parts, numbers, kept, first_slot, records)
        self._records.append(records)
        taken = places.reshape(len(numbers), -1)[kept].ravel()
        slots = np.repeat(first_slot + parts * np.arange(len(kept)), self._bands.bands)
        free = taken["step"] < minhash.PATH_KEYS
        self._index.setdefault_many(minhash.key_digests(taken["key"][free]), slots[free])

    def prepare(self) -> Snapshot:
        sync_folder(self._records.path.parent)
        stored = self._records.sync() // RECORD.itemsize
        return {**self._layout, "signatures": stored, "index": self._index.prepare()}

    def committed(self) -> None:
        self._index.committed()

    def close(self) -> None:
        self._index.close()
        self._records.close()
