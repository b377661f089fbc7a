"""Finds the earliest holder of each digest among all lanes.

A lane settles its own repeats and asks about each other digest once, so a digest that is everywhere
floods nobody. The lane that the digest's hash names answers those who were not the first.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from maybeset.corpus.cluster.mesh import Inbox, Lane, joined, lane_of
from maybeset.corpus.modes.seen import Digests
from maybeset.exact.index import DigestIndex
from maybeset.keys import Mask
from maybeset.records.texts import Indexes


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the node's own disk, for what does not fit a task's memory."""
    with tempfile.TemporaryDirectory(prefix="maybeset-") as folder:
        yield Path(folder)


@contextmanager
def open_index(memory_bytes: int, *, values: bool, expected: int = 0) -> Iterator[DigestIndex]:
    with scratch() as folder:
        index = DigestIndex(folder, memory_bytes, values=values, durable=False, expected=expected)
        with closing(index):
            yield index


def ask_holders(
    lane: Lane, index: DigestIndex, digests: Digests, numbers: Indexes, mail: int = 0
) -> Indexes:
    """The first holders in this lane, for `correct` to finish. Numbers rise from call to call."""
    holders = index.setdefault_many(digests, numbers)
    _ask(lane, digests, numbers, holders == numbers, mail)
    return holders


def ask_seen(lane: Lane, index: DigestIndex, digests: Digests, first: int, mail: int) -> Mask:
    """Which digests this lane has had before. They are numbered from `first`."""
    new = index.add_many(digests)
    _ask(lane, digests, np.arange(first, first + len(digests)), new, mail)
    return ~new


def _ask(lane: Lane, digests: Digests, numbers: Indexes, new: Mask, mail: int) -> None:
    chosen = np.flatnonzero(new)
    digests = digests.take(chosen, axis=0)
    lane.send(lane.by_hash(digests[:, 1]), digests, numbers[chosen], mail=mail)


def _count(inbox: Inbox) -> int:
    return sum(len(numbers) for _, numbers in inbox)


def answer_holders(lane: Lane, inbox: Inbox) -> None:
    with open_index(lane.memory_bytes, values=True, expected=_count(inbox)) as index:
        for digests, numbers in inbox:
            holders = index.setdefault_many(digests, numbers)
            later = holders != numbers
            lane.send(lane_of(numbers[later]), numbers[later], holders[later])


def answer_seen(lane: Lane, inbox: Inbox) -> None:
    with open_index(lane.memory_bytes, values=False, expected=_count(inbox)) as index:
        later = [(numbers[~index.add_many(digests)],) for digests, numbers in inbox]
    (numbers,) = joined(later, np.int64)
    lane.send(lane_of(numbers), numbers)


def correct(lane: Lane, holders: Indexes, answers: Inbox) -> Indexes:
    """The first holders of all, given those in this lane for its numbers from the first on."""
    earliest = np.arange(lane.first, lane.first + len(holders))
    for numbers, earlier in answers:
        earliest[numbers - lane.first] = earlier
    return earliest[holders - lane.first]
