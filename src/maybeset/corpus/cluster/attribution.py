"""Which removals the reference explains, by the rule of `corpus/references.py`."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from maybeset.corpus.cluster import holders
from maybeset.corpus.cluster.judging import Rules
from maybeset.corpus.cluster.mesh import PLACE_BITS, Each, Inbox, Lane, Mesh, lane_of
from maybeset.corpus.cluster.reading import Extent
from maybeset.corpus.modes.base import NO_CAUSE, Verdict
from maybeset.corpus.modes.lines import LineDigests
from maybeset.corpus.references import emptied
from maybeset.keys import Mask
from maybeset.records.contract import Status
from maybeset.records.texts import Indexes, Texts

_OF_REFERENCE, _OF_REMOVED = range(2)
_Removed: TypeAlias = list[tuple[Indexes, LineDigests]]
"""For each batch, some removed records' places in the lane, and their lines."""


def in_reference(mesh: Mesh, rules: Rules, extents: Each, verdicts: Each) -> Any:
    """For each lane, a mask over its records."""
    first_input = next(
        (index << PLACE_BITS) + extent.first
        for index, lane in enumerate(extents)
        for extent in lane
        if not extent.part.reference
    )
    (found,) = mesh.run(_by_cause, verdicts, first_input, values=1)
    if "near" in rules.fingerprinters:
        (asked,) = mesh.run(_ask_about_causes, verdicts, found, mails=1)
        (copies,) = mesh.run(_answer_about_causes, found, asked, mails=1)
        (found,) = mesh.run(_with_copies, found, copies, values=1)
    elif "lines" in rules.fingerprinters:
        removed, *mails = mesh.run(_send_lines, rules, extents, verdicts, found, values=1, mails=2)
        (known,) = mesh.run(_answer_lines, *mails, mails=1)
        (found,) = mesh.run(_with_emptied, found, removed, known, rules.threshold, values=1)
    return found


def _by_cause(lane: Lane, verdict: Verdict, first_input: int) -> tuple[Mask]:
    return ((verdict.causes != NO_CAUSE) & (verdict.causes < first_input),)


def _ask_about_causes(lane: Lane, verdict: Verdict, found: Mask) -> None:
    places = np.flatnonzero((verdict.causes != NO_CAUSE) & ~found)
    lane.send(lane_of(verdict.causes[places]), verdict.causes[places], lane.first + places)


def _answer_about_causes(lane: Lane, found: Mask, asked: Inbox) -> None:
    for causes, numbers in asked:
        copies = numbers[found[causes - lane.first]]
        lane.send(lane_of(copies), copies)


def _with_copies(lane: Lane, found: Mask, copies: Inbox) -> tuple[Mask]:
    found = found.copy()
    for (numbers,) in copies:
        found[numbers - lane.first] = True
    return (found,)


def _texts(extent: Extent, wanted: Mask) -> Iterator[tuple[Indexes, Texts]]:
    """Reads again the `wanted` records, which are given by their places in the lane."""
    first = extent.first
    if not wanted[first : first + sum(extent.block_records)].any():
        return
    for block, records in zip(extent.part.source.blocks(), extent.block_records, strict=False):
        if (here := wanted[first : first + records]).any():
            batch = block.parse()
            if len(batch.status) == records:  # Or else the file changed, which writing reports.
                indexes = np.flatnonzero(here & (batch.status == Status.OK.value))
                yield first + indexes, batch.texts.take(indexes)
        first += records


def _send_lines(
    lane: Lane, rules: Rules, extents: list[Extent], verdict: Verdict, found: Mask
) -> tuple[_Removed]:
    removed, first = _Removed(), lane.first
    unexplained, every = verdict.removed & ~found, np.ones(len(found), np.bool_)
    for extent in extents:
        for places, texts in _texts(extent, every if extent.part.reference else unexplained):
            lines = rules.fingerprinters["lines"](texts)
            to = lane.by_hash(lines.digests[:, 1])
            if extent.part.reference:
                lane.send(to, lines.digests, mail=_OF_REFERENCE)
            else:
                numbers = np.arange(first, first := first + len(to))
                lane.send(to, lines.digests, numbers, mail=_OF_REMOVED)
                removed.append((places, lines))
    return (removed,)


def _answer_lines(lane: Lane, of_reference: Inbox, of_removed: Inbox) -> None:
    with holders.open_index(lane.memory_bytes, values=False) as index:
        for (digests,) in of_reference if of_removed else ():
            index.add_many(digests)
        for digests, numbers in of_removed:
            known = numbers[index.contains_many(digests)]
            lane.send(lane_of(known), known)


def _with_emptied(
    lane: Lane, found: Mask, removed: _Removed, answers: Inbox, threshold: float
) -> tuple[Mask]:
    found, known = found.copy(), np.zeros(sum(len(own.digests) for _, own in removed), np.bool_)
    for (numbers,) in answers:
        known[numbers - lane.first] = True
    for places, lines in removed:
        own, known = np.split(known, [len(lines.digests)])
        found[places] = emptied(lines, own, threshold)
    return (found,)
