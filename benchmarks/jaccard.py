"""The exact Jaccard similarity of every similar pair in a corpus. Nothing here is sampled."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maybeset._native import words as native
from maybeset.corpus.rule_versions import RULES_VERSION
from maybeset.storage.atomic import atomic_write

LOWEST = 0.35
NGRAM, LEAST_WORDS = 5, 20


class Truth(NamedTuple):
    """Documents are numbered in the corpus's order."""

    ids: np.ndarray
    judged: np.ndarray
    """False for byte-exact repeats and for texts under 20 words."""
    later: np.ndarray
    earlier: np.ndarray
    jaccard: np.ndarray
    """With the two before, every pair of judged documents at `LOWEST` or above."""
    original: np.ndarray
    """The first document with the same text."""


def records(folder: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob("*.jsonl")):
        with open(path, "rb") as lines:
            yield from map(json.loads, lines)


def _shingles(text: bytes) -> np.ndarray:
    # A text has a shingle of that length only if it has so many words.
    if not native.near_shingles(text, LEAST_WORDS):
        return np.empty(0, np.uint64)
    return _distinct(np.frombuffer(native.near_shingles(text, NGRAM), np.uint64))


def _starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.concatenate([[len(ordered) > 0], ordered[1:] != ordered[:-1]]))


def _distinct(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ordered[_starts(ordered)]


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these starts and lengths, joined."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def similar_pairs(sets: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Counts every intersection through an inverted index. Shingles that occur in just the same
    documents are counted as one, with a weight, which makes boilerplate affordable."""
    sizes = np.array(list(map(len, sets)))
    shingles = np.concatenate(sets)
    order = np.argsort(shingles, kind="stable")
    holders = np.repeat(np.arange(len(sets), dtype=np.int32), sizes)[order]
    starts = _starts(shingles[order])
    lengths = np.diff(starts, append=len(holders))
    tags = np.random.default_rng(0).integers(0, 2**64, len(sets), np.uint64)
    groups = np.add.reduceat(tags[holders], starts)
    _, chosen, weights = np.unique(groups, return_index=True, return_counts=True)
    starts, lengths = starts[chosen], lengths[chosen]

    # One entry for each document in each group; those before it in the group are earlier.
    places, group_of = _ranges(starts, lengths), np.repeat(np.arange(len(starts)), lengths)
    by_document = np.argsort(holders[places], kind="stable")
    bounds = np.cumsum(np.bincount(holders[places], minlength=len(sets)))[:-1]
    found = []
    for document, entries in enumerate(np.split(by_document, bounds)):
        own = group_of[entries]
        before = places[entries] - starts[own]
        others = holders[_ranges(starts[own], before)]
        shared = np.bincount(others, np.repeat(weights[own], before))
        earlier = np.flatnonzero(shared > LOWEST * sizes[document] - 1e-6)
        jaccard = shared[earlier] / (sizes[document] + sizes[earlier] - shared[earlier])
        close = jaccard >= LOWEST
        found.append((np.full(close.sum(), document), earlier[close], jaccard[close]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _compute(corpus: Path) -> Truth:
    ids, sets, original, firsts = [], [], [], {}
    for number, record in enumerate(records(corpus)):
        text = record["text"].encode(errors="surrogatepass")
        ids.append(str(record["id"]))
        original.append(firsts.setdefault(hashlib.sha256(text).digest(), number))
        sets.append(_shingles(text if original[-1] == number else b""))
    if len(set(ids)) < len(ids):
        raise ValueError(f"the ids in {corpus} are not distinct")
    judged = np.array([len(shingles) > 0 for shingles in sets])
    return Truth(np.array(ids), judged, *similar_pairs(sets), np.array(original))


def truth(corpus: Path, cache: Path) -> Truth:
    digest = hashlib.sha256(b"%d" % RULES_VERSION)
    for path in sorted(corpus.glob("*.jsonl")):
        digest.update(path.read_bytes())
    stored = cache / f"jaccard-{digest.hexdigest()[:16]}.npz"
    if not stored.exists():
        with atomic_write(stored) as file:
            np.savez(file, **_compute(corpus)._asdict())
    with np.load(stored) as arrays:
        return Truth(**arrays)
