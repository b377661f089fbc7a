"""`near` across lanes.

Whether a document goes depends on which earlier ones stayed, and that cannot be split by hash. But
it depends only on the document's family: those that a chain of similar pairs links it to. So lanes
find similar pairs, then families, and each family goes whole to the judge of the local engine.
Documents with different numbers of long parts never match, so each such group is judged by itself.
"""

from contextlib import closing
from typing import NamedTuple, TypeAlias

import numpy as np

from maybeset.corpus.cluster import components, holders
from maybeset.corpus.cluster.mesh import Each, Inbox, Lane, Mail, Mesh, fetched, joined, lane_of
from maybeset.corpus.modes import minhash
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.modes.minhash import BINS, Bands, NearFingerprints, Places, Words
from maybeset.corpus.modes.near import NearJudge
from maybeset.keys import Mask
from maybeset.records.texts import Bytes, Indexes

# The steps of a band's path (native/kernel/bands.hpp) that each exchange asks about. A document is
# compared with the earliest holder of each key, and goes on unless it holds the last one itself. So
# a crowded bucket costs a document a fixed number of comparisons.
_ROUNDS = (0,), (1,), (2,), (4, 6, 9), (13, 18, 24, 31), (39, 47, 55, 63)
_AT_ONCE = 2048


class Signed(NamedTuple):
    """A lane's documents with one number of long parts, in order."""

    numbers: Indexes
    signatures: Bytes
    keys: Words
    references: Mask


Groups: TypeAlias = dict[int, Signed]
"""By their number of long parts."""


def _group(groups: Groups, parts: int) -> Signed:
    none = np.empty(0, np.int64)
    signatures, keys = np.empty((0, parts, BINS), np.uint8), np.empty((0, 1), np.uint64)
    return groups.get(parts, Signed(none, signatures, keys, none.astype(np.bool_)))


class _Walk(NamedTuple):
    paths: Indexes
    """Those that go on, each a document's row times the number of bands, plus a band."""
    places: Places
    holders: Indexes
    """For each path and step that was asked about, the first such question in this lane."""
    pairs: tuple[Indexes, Indexes]
    """Earlier documents' numbers, and the rows to compare them with."""


def judge(mesh: Mesh, groups: Each, unique: Each, threshold: float) -> list[Mail]:
    """`unique` tells which records of a lane no earlier one equals. Lanes are sent the number,
    the cause and the similarity of each document that goes."""
    (counts,) = mesh.run(_count_parts, groups, values=1)
    found = sorted(set[int]().union(*fetched(counts)))
    return [_judge_group(mesh, groups, parts, unique, threshold) for parts in found]


def _count_parts(lane: Lane, groups: Groups) -> tuple[list[int]]:
    return (list(groups),)


def _judge_group(mesh: Mesh, groups: Each, parts: int, unique: Each, threshold: float) -> Mail:
    bands = Bands.for_threshold(threshold)
    (walks,) = mesh.run(_start, groups, parts, unique, bands, values=1)
    answers = None
    for steps in (*_ROUNDS, ()):
        walks, going, asked = mesh.run(
            _walk, groups, parts, walks, answers, bands, steps, values=2, mails=1
        )
        if not any(fetched(going)):
            break
        (answers,) = mesh.run(_answer, asked, mails=1)
    (wanted,) = mesh.run(_want, walks, mails=1)
    (lent,) = mesh.run(_lend, groups, parts, wanted, mails=1)
    (edges,) = mesh.run(_compare, groups, parts, walks, lent, threshold, mails=1)
    (members,) = mesh.run(_gather, groups, parts, components.stars(mesh, edges), mails=1)
    removals: Mail = mesh.run(_judge, members, threshold, mails=1)[0]
    return removals


def _start(lane: Lane, groups: Groups, parts: int, unique: Mask, bands: Bands) -> tuple[_Walk]:
    signed = _group(groups, parts)
    paths = np.flatnonzero(np.repeat(unique[signed.numbers - lane.first], bands.bands))
    nothing = np.empty(0, np.int64)
    return (_Walk(paths, bands.start(signed.keys)[paths], nothing, (nothing, nothing)),)


def _walk(
    lane: Lane,
    groups: Groups,
    parts: int,
    walk: _Walk,
    answers: Inbox | None,
    bands: Bands,
    steps: tuple[int, ...],
) -> tuple[_Walk, bool]:
    signed = _group(groups, parts)
    if answers is not None and len(walk.paths):
        walk = _meet(lane, signed, walk, answers, bands)
    if not steps or not len(walk.paths):
        return walk, False
    places = np.zeros(signed.keys.size, minhash.PLACE)
    places[walk.paths] = walk.places
    keys = np.empty((len(walk.paths), len(steps)), np.uint64)
    for column, step in enumerate(steps):
        for _ in range(step - int(places["step"][walk.paths[0]])):
            bands.advance(signed.signatures, places, walk.paths)
        keys[:, column] = places["key"][walk.paths]

    questions = np.arange(keys.size)
    with holders.open_index(lane.memory_bytes, values=True, expected=keys.size) as index:
        firsts = index.setdefault_many(minhash.key_digests(keys.ravel()), questions)
    new = np.flatnonzero(firsts == questions)
    asked, askers = keys.ravel()[new], signed.numbers[walk.paths[new // len(steps)] // bands.bands]
    lane.send(lane.by_hash(asked * np.uint64(0xBF58476D1CE4E5B9)), asked, askers, new)
    return _Walk(walk.paths, places[walk.paths], firsts.reshape(keys.shape), walk.pairs), True


def _answer(lane: Lane, inbox: Inbox) -> None:
    expected = sum(len(keys) for keys, _, _ in inbox)
    with holders.open_index(lane.memory_bytes, values=True, expected=expected) as index:
        for keys, askers, questions in inbox:
            earliest = index.setdefault_many(minhash.key_digests(keys), askers)
            later = earliest != askers
            lane.send(lane_of(askers[later]), questions[later], earliest[later])


def _meet(lane: Lane, signed: Signed, walk: _Walk, answers: Inbox, bands: Bands) -> _Walk:
    rows = np.repeat(walk.paths // bands.bands, walk.holders.shape[1])
    earliest = signed.numbers[rows]
    for questions, earlier in answers:
        earliest[questions] = earlier
    earliest = earliest[walk.holders.ravel()]
    met = earliest != signed.numbers[rows]
    found = [walk.pairs, (earliest[met], rows[met])]
    going = met.reshape(walk.holders.shape)[:, -1]
    pairs = components.distinct_pairs(*joined(found))
    return _Walk(walk.paths[going], walk.places[going], rows[:0], pairs)


def _want(lane: Lane, walk: _Walk) -> None:
    wanted = np.unique(walk.pairs[0])
    lane.send(lane_of(wanted), wanted, np.full(len(wanted), lane.index))


def _lend(lane: Lane, groups: Groups, parts: int, wanted: Inbox) -> None:
    signed = _group(groups, parts)
    for numbers, askers in wanted:
        lane.send(askers, numbers, signed.signatures[np.searchsorted(signed.numbers, numbers)])


def _compare(
    lane: Lane, groups: Groups, parts: int, walk: _Walk, lent: Inbox, threshold: float
) -> None:
    signed = _group(groups, parts)
    earlier, rows = walk.pairs
    similar = np.zeros(len(rows), np.bool_)
    for numbers, signatures in lent:
        start, end = np.searchsorted(earlier, [numbers[0], numbers[-1] + 1]).tolist()
        for at in range(start, end, _AT_ONCE):
            piece = slice(at, min(at + _AT_ONCE, end))
            theirs = signatures[np.searchsorted(numbers, earlier[piece])]
            alike = minhash.similarities(signed.signatures[rows[piece]], theirs)
            similar[piece] = alike >= threshold
    components.send_edges(lane, signed.numbers[rows[similar]], earlier[similar])


def _gather(lane: Lane, groups: Groups, parts: int, stars: Inbox) -> None:
    signed = _group(groups, parts)
    nodes, _, least = components.neighbours(stars)
    numbers, at = np.unique(nodes, return_index=True)
    rows, families = np.searchsorted(signed.numbers, numbers), components.scrambled(least[at])
    # With keys of their own, families that share a judge cannot affect one another.
    keys = signed.keys[rows] ^ families[:, None]
    members = Signed(numbers, signed.signatures[rows], keys, signed.references[rows])
    lane.send(lane.by_hash(families), *members)


def _judge(lane: Lane, members: Inbox, threshold: float) -> None:
    (numbers,) = joined([rows[:1] for rows in members], np.int64)
    first, no_digests = 0, np.empty((0, 2), np.uint64)
    with (
        holders.scratch() as folder,
        closing(NearJudge(folder, lane.memory_bytes, threshold=threshold, durable=False)) as near,
    ):
        for own, signatures, keys, references in members:
            long_parts = np.full(len(own), signatures.shape[1], np.uint8)
            fingerprints = NearFingerprints(
                long_parts, signatures.reshape(-1, BINS), keys, no_digests
            )
            verdict = Verdict.keeping(len(own))
            near.remember(fingerprints, references, first)
            near.judge(fingerprints, ~references, first, verdict)
            gone = verdict.removed
            causes = numbers[verdict.causes[gone]]
            lane.send(lane_of(own[gone]), own[gone], causes, verdict.similarities[gone])
            first += len(own)
