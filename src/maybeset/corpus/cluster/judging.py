"""From the records of all lanes to a verdict on each."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from maybeset.corpus.cluster import families, holders
from maybeset.corpus.cluster.families import Groups, Signed
from maybeset.corpus.cluster.mesh import Each, Inbox, Lane, Mail, Mesh, joined
from maybeset.corpus.modes.base import Fingerprinter, Verdict
from maybeset.corpus.modes.lines import LineDigests
from maybeset.keys import Mask
from maybeset.records.texts import Indexes, Texts

_EXACT, _SECOND = range(MAILS := 2)


class Rules(NamedTuple):
    fingerprinters: dict[str, Fingerprinter[Any]]
    """By the names of their stages. Decontamination has none here."""
    threshold: float


class Records(NamedTuple):
    values: Texts
    texts: Texts
    live: Mask
    reference: bool = False


@dataclass
class Notes:
    """What a lane knows by itself. The lists have an item for each batch."""

    holders: list[Indexes] = field(default_factory=list)
    """For each record, the first in the lane that equals it."""
    short_holders: list[Indexes] = field(default_factory=list)
    """The same by the rule of `near` for short texts."""
    lines: list[LineDigests] = field(default_factory=list)
    seen: list[Mask] = field(default_factory=list)


def fingerprint(lane: Lane, rules: Rules, batches: Iterable[Records]) -> tuple[Notes, Groups]:
    """For a step with `MAILS` mails. `decide` takes those, and both results."""
    stages, notes, signed = rules.fingerprinters, Notes(), defaultdict[int, list[Signed]](list)
    first = first_digest = lane.first
    memory_bytes = lane.memory_bytes // max(len(stages), 1)
    with ExitStack() as stack:
        exact, second = (
            stack.enter_context(holders.open_index(memory_bytes, values=values))
            for values in (True, "near" in stages)
        )
        for values, texts, live, reference in batches:
            if not stages:
                continue
            numbers = np.arange(first, first := first + len(live))
            notes.holders.append(own := numbers.copy())
            chosen = slice(None) if live.all() else live
            digests = stages["exact"](values)[chosen]
            own[chosen] = holders.ask_holders(lane, exact, digests, numbers[chosen], _EXACT)
            # A repeat can teach the next stage nothing, so it is spared the text.
            live = live & (own == numbers)
            texts = Texts(texts.data, texts.starts, np.where(live, texts.ends, texts.starts))
            if "lines" in stages:
                found = stages["lines"](texts)
                seen = holders.ask_seen(lane, second, found.digests, first_digest, _SECOND)
                first_digest += len(seen)
                notes.seen.append(seen)
                notes.lines.append(found._replace(digests=found.digests[:0].copy()))
            elif "near" in stages:
                found = stages["near"](texts)
                short, digests = live & ~found.is_long, found.digests[live[~found.is_long]]
                notes.short_holders.append(own := numbers.copy())
                own[short] = holders.ask_holders(lane, second, digests, numbers[short], _SECOND)
                for indexes, signatures, keys in found.groups():
                    references = np.full(len(keys), reference)
                    piece = Signed(numbers[indexes], signatures, keys, references)
                    signed[signatures.shape[1]].append(piece)
    return notes, {parts: Signed(*joined(pieces)) for parts, pieces in signed.items()}


def decide(mesh: Mesh, rules: Rules, notes: Each, signed: Each, exact: Mail, second: Mail) -> Each:
    """A `Verdict` for each lane, on all its records."""
    stages = rules.fingerprinters
    (exact,) = mesh.run(holders.answer_holders, exact, mails=1)
    verdicts, unique = mesh.run(_judge_exact, notes, exact, values=2)
    if "lines" in stages:
        (second,) = mesh.run(holders.answer_seen, second, mails=1)
        (verdicts,) = mesh.run(_judge_lines, notes, verdicts, second, rules.threshold, values=1)
    elif "near" in stages:
        (second,) = mesh.run(holders.answer_holders, second, mails=1)
        removals = families.judge(mesh, signed, unique, rules.threshold)
        (verdicts,) = mesh.run(_judge_near, notes, verdicts, second, *removals, values=1)
    return Each(verdicts)


def _remove_repeats(lane: Lane, own: list[Indexes], answers: Inbox, verdict: Verdict) -> None:
    earliest = holders.correct(lane, np.concatenate([np.empty(0, np.int64), *own]), answers)
    repeats = (earliest != np.arange(lane.first, lane.first + len(earliest))) & ~verdict.removed
    verdict.removed |= repeats
    np.copyto(verdict.causes, earliest, where=repeats)


def _judge_exact(lane: Lane, notes: Notes, answers: Inbox) -> tuple[Verdict, Mask]:
    verdict = Verdict.keeping(sum(map(len, notes.holders)))
    _remove_repeats(lane, notes.holders, answers, verdict)
    return verdict, ~verdict.removed


def _changeable(verdict: Verdict) -> Verdict:
    """What comes from the object store is read-only."""
    return Verdict(verdict.removed.copy(), verdict.causes.copy(), verdict.similarities.copy())


def _judge_near(
    lane: Lane, notes: Notes, verdict: Verdict, answers: Inbox, *removals: Inbox
) -> tuple[Verdict]:
    _remove_repeats(lane, notes.short_holders, answers, verdict := _changeable(verdict))
    for numbers, causes, similarities in chain(*removals):
        at = numbers - lane.first
        verdict.removed[at], verdict.causes[at] = True, causes
        verdict.similarities[at] = similarities
    return (verdict,)


def _judge_lines(
    lane: Lane, notes: Notes, verdict: Verdict, answers: Inbox, threshold: float
) -> tuple[Verdict]:
    verdict, seen = _changeable(verdict), np.concatenate([np.empty(0, np.bool_), *notes.seen])
    for (numbers,) in answers:
        seen[numbers - lane.first] = True
    cuts, first = [verdict.cuts], 0
    for lines, own in zip(notes.lines, notes.seen, strict=True):
        part = part_of(verdict, first, len(lines.documents))
        lines.decide(seen[: len(own)], ~part.removed, threshold, part)
        cuts.append(part.cuts + np.array([first, 0]))
        seen, first = seen[len(own) :], first + len(lines.documents)
    verdict.cuts = np.concatenate(cuts)
    return (verdict,)


def part_of(verdict: Verdict, first: int, records: int) -> Verdict:
    """Its arrays but `cuts` are views."""
    span, cut = slice(first, first + records), verdict.cuts[:, 0]
    cuts = verdict.cuts[bisect_left(cut, first) : bisect_left(cut, first + records)]
    arrays = verdict.removed[span], verdict.causes[span], verdict.similarities[span]
    return Verdict(*arrays, cuts - np.array([first, 0]))
