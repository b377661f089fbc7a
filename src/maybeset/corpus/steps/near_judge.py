"""Finds each document's best match among the kept ones, and stores those that have none.

Documents are judged many at a time, with the result that they would get one by one. First each is
compared with the documents of earlier turns, which changes nothing and so can be shared out. Then
those of the same turn are compared in order. native/kernel/dedup/lsh_bands.hpp explains keys and
paths.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from maybeset._native import near as native
from maybeset.core.keys import Mask
from maybeset.corpus.state import near_migration
from maybeset.corpus.state.logs import MOST_LOGS
from maybeset.corpus.state.signatures import RECORD, Signatures
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps import minhash
from maybeset.corpus.steps.exact import name_first_holders
from maybeset.corpus.steps.minhash import BINS, Matches, NearFingerprinter, NearFingerprints, Places
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.errors import CorruptFileError
from maybeset.execution.peers import Array
from maybeset.records.texts import Indexes, Texts

# A document takes this much memory during its turn, and a turn an eighth of the step's at most.
WORKING_BYTES = 4000
# A lone worker gains nothing from longer turns. A cluster does, since they save messages.
MOST_AT_ONCE = 16_384
# A thread looks up at least this many documents, since each look-up costs some work in Python.
_SLICE_DOCUMENTS = 1024
# A look-up of up to this many keys takes little longer than one of a single key for each shard.
_FEW_KEYS = 1024
# A document that has a signature is seldom shorter than this on average.
_LEAST_BYTES = 2048
# The index of short texts gets this share of the step's memory.
_SHORT_TEXTS_SHARE = 1 / 16


class _Documents(NamedTuple):
    """Long documents that are being judged together."""

    numbers: Indexes
    signatures: Texts
    places: Places
    """For each, where its path stands in each band."""
    best: Matches

    def take(self, chosen: Indexes) -> Self:
        signatures = self.signatures.take(chosen).compacted()
        return type(self)(self.numbers[chosen], signatures, self.places[chosen], self.best[chosen])


class NearJudge:
    """One index maps the band keys of kept documents to the slots of their signatures, and another
    the digests of short texts to their numbers. Every worker must call the public methods, in
    the same order."""

    def __init__(self, stores: Stores, share: float, fingerprinter: NearFingerprinter) -> None:
        self._fingerprinter, self._bands = fingerprinter, fingerprinter.bands
        self._crew, self._peers = stores.crew, stores.peers
        self._needed = minhash.agreements_needed(fingerprinter.threshold)
        self._at_once = max(stores.memory_bytes // 8 // WORKING_BYTES, 1)
        if self._peers.size == 1:
            self._at_once = min(self._at_once, MOST_AT_ONCE)
        share -= _SHORT_TEXTS_SHARE + self._at_once * WORKING_BYTES / stores.memory_bytes
        self._signatures = Signatures(stores)
        self._short_texts = stores.index("short-texts", _SHORT_TEXTS_SHARE, 0, values=True)
        # A guess that half the records will be kept.
        expected = (
            stores.input_bytes // max(stores.record_bytes, _LEAST_BYTES) * self._bands.bands // 2
        )
        self._slots = stores.index("bands", share, expected, values=True, short_keys=True)
        if near_migration.OLD_PART in stores.stored_names():
            near_migration.migrate(stores, self._signatures, self._slots, self._short_texts)

    def judge(self, cases: Sequence[Case[NearFingerprints]]) -> None:
        self._judge(cases, self._needed)

    def learn(self, cases: Sequence[Case[NearFingerprints]]) -> None:
        """Stores the documents of `against`, except those whose signature is stored already."""
        self._judge(cases, BINS)

    def _judge(self, cases: Sequence[Case[NearFingerprints]], needed: int) -> None:
        live = [np.flatnonzero(case.live) for case in cases]
        starts = np.cumsum([0, *map(len, live)]).tolist()
        for turn in self._peers.turns(starts[-1], self._at_once):
            shares = [
                (case, own[max(turn.start - start, 0) : turn.stop - start])
                for case, own, start in zip(cases, live, starts, strict=False)
                if start < turn.stop and turn.start < start + len(own)
            ]
            found = NearFingerprints.joined([case.fingerprints.take(own) for case, own in shares])
            numbers = np.concatenate(
                [np.empty(0, np.int64), *(c.numbers[own] for c, own in shares)]
            )
            verdict, at = self._judge_turn(self._signed(found), numbers, needed), 0
            for case, own in shares:
                gone = np.flatnonzero(verdict.removed[at : at + len(own)])
                case.verdict.removed[own[gone]] = True
                case.verdict.causes[own[gone]] = verdict.causes[at + gone]
                case.verdict.similarities[own[gone]] = verdict.similarities[at + gone]
                at += len(own)

    def _slices(self, documents: int) -> list[slice]:
        count = min(max(documents // _SLICE_DOCUMENTS, 1), self._crew.size)
        return [slice(*span) for span in pairwise(documents * i // count for i in range(count + 1))]

    def _signed(self, found: NearFingerprints) -> NearFingerprints:
        """Computes the fingerprints of the documents that came with their text instead."""
        if not len(unsigned := np.flatnonzero(found.unsigned.lengths)):
            return found
        texts = [found.unsigned.take(unsigned[span]) for span in self._slices(len(unsigned))]
        order = np.arange(len(found.digests))
        order[unsigned] = len(order) + np.arange(len(unsigned))
        return NearFingerprints.joined([found, *self._crew.map(self._fingerprinter, texts)]).take(
            order
        )

    def _judge_turn(self, found: NearFingerprints, numbers: Indexes, needed: int) -> Verdict:
        verdict, is_long = Verdict.keeping(len(numbers)), found.is_long
        name_first_holders(self._short_texts, [Case(found.digests, ~is_long, numbers, verdict)])
        long, bands = np.flatnonzero(is_long), self._bands.bands
        places = self._bands.start(found.keys.compacted().data.view(np.uint64)).reshape(-1, bands)
        best = minhash.no_matches(len(long))
        documents = _Documents(numbers[long], found.signatures.take(long), places, best)
        self._crew.map(lambda span: self._match_stored(documents, span), self._slices(len(long)))
        self._match_each_other(documents, needed)
        gone = best["agreements"] >= needed
        self._store(documents, np.flatnonzero(~gone))
        verdict.removed[long[gone]], verdict.causes[long[gone]] = True, best["number"][gone]
        verdict.similarities[long[gone]] = minhash.similarity(best["agreements"][gone])
        return verdict

    def _match_stored(self, documents: _Documents, span: slice) -> None:
        """Follows each path to its first free key, and compares with the documents on the way."""
        signatures, places = documents.signatures.take(span), documents.places[span].reshape(-1)
        walking, steps, passed = np.arange(len(places)), 0, list[Indexes]()
        while len(walking):
            # Few paths are long. Asking for more keys at a time saves them many look-ups.
            width = max(min(steps // 2, len(places) // len(walking)), 1)
            if steps > 1:
                width = max(width, min(_FEW_KEYS // len(walking), 4 * steps))
            keys = np.empty((len(walking) * width, 1), np.uint64)
            native.path_keys(*self._bands, signatures, walking, places, keys)
            slots = self._slots.get_many(keys)
            found = native.advance(*self._bands, signatures, walking, places, slots)
            walking, pairs = (np.frombuffer(own, np.int64) for own in found)
            steps += width
            passed.append(pairs.reshape(-1, 2))
            if not len(walking) or sum(map(len, passed)) > 2 * len(signatures):
                self._compare(signatures, np.concatenate(passed), documents.best[span])
                passed.clear()

    def _compare(self, signatures: Texts, pairs: Indexes, best: Matches) -> None:
        """Updates `best` for each pair of a document's index and the slot of a stored one."""
        if not len(pairs):
            return
        owners, slots = np.ascontiguousarray(pairs.T)
        # A document's further parts are in the next records of the same log.
        counts = signatures.lengths[owners] // BINS
        further = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        wanted, which = np.unique(slots.repeat(counts) + further * MOST_LOGS, return_inverse=True)
        if not native.compare(signatures, owners, self._signatures.read(wanted), which, best):
            raise CorruptFileError("the state's band keys and its signatures disagree")

    def _match_each_other(self, documents: _Documents, needed: int) -> None:
        """Updates `best`, and moves `places` past the keys that documents of this turn take.

        Two of them can meet only if their paths have stopped at the same free key. On a cluster,
        each group of documents that is joined by such keys goes to one worker, and no other moves.
        """

        def choose(own: _Documents) -> None:
            native.choose(*self._bands, own.signatures, own.numbers, needed, own.places, own.best)

        def choose_for_all(shares: list[_Documents]) -> list[tuple[Places, Matches]]:
            numbers, signatures, places, best = zip(*shares, strict=True)
            columns = map(np.concatenate, (places, best))
            choose(all := _Documents(np.concatenate(numbers), Texts.joined(signatures), *columns))
            ends = np.cumsum(list(map(len, numbers)))[:-1]
            return list(zip(np.split(all.places, ends), np.split(all.best, ends), strict=True))

        if (size := self._peers.size) == 1:
            return choose(documents)
        contested, groups = self._contested(documents)
        shares = [contested[groups % size == rank] for rank in range(size)]
        answers = self._peers.serve(list(map(documents.take, shares)), choose_for_all)
        for own, (places, best) in zip(shares, answers, strict=True):
            documents.places[own], documents.best[own] = places, best
        return None

    def _contested(self, documents: _Documents) -> tuple[Indexes, Indexes]:
        """Returns the documents that share a free key with another, and the group of each."""
        free = np.flatnonzero(documents.places["step"].ravel() < minhash.PATH_KEYS)
        keys = documents.places["key"].ravel()[free]
        is_shared = self._peers.send_rows(keys >> np.uint64(32), [keys], _mark_repeated)
        contested, members = np.unique(free[is_shared] // self._bands.bands, return_inverse=True)
        links = len(contested), members.astype(np.uint32), keys[is_shared]
        return contested, self._peers.on_first([links], _connected_groups)[0]

    def _store(self, documents: _Documents, kept: Indexes) -> None:
        signatures = documents.signatures.take(kept)
        parts = signatures.lengths // BINS
        native.make_records(
            signatures, documents.numbers[kept], records := np.empty(parts.sum(), RECORD)
        )
        slots = self._signatures.add(records)[parts.cumsum() - parts]

        def entries(span: slice) -> tuple[Array, Indexes]:
            keys, steps = documents.places.take(kept[span], 0).view(np.uint64).reshape(-1, 2).T
            free = steps < minhash.PATH_KEYS
            return keys[free, None], slots[span].repeat(self._bands.bands)[free]

        batches = self._crew.map(entries, self._slices(len(kept)))
        self._slots.insert_batches(*zip(*batches, strict=True))


def _mark_repeated(batches: list[Array]) -> list[Mask]:
    """Tells for each key of each batch whether it occurs more than once among all."""
    _, which, counts = np.unique(np.concatenate(batches), return_inverse=True, return_counts=True)
    return np.split(counts[which] > 1, np.cumsum(list(map(len, batches)))[:-1])


def _connected_groups(links: list[tuple[int, Array, Array]]) -> list[Indexes]:
    """Each worker gives its count of documents, and pairs of such a document and a key of its own.
    Returns for each document a number that it shares with all that keys connect it to."""
    starts = np.cumsum([0, *(count for count, _, _ in links)])
    members = np.concatenate(
        [own + start for (_, own, _), start in zip(links, starts, strict=False)]
    )
    keys = np.concatenate([own for _, _, own in links])
    order, groups = np.argsort(keys), np.empty(starts[-1], np.int64)
    native.connect(members[order], keys[order], groups)
    return np.split(groups, starts[1:-1])
