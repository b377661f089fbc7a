"""Guava's and Spark's filters.

A filter for a million keys at 1%, filled, beside `bloomfilter-py` on the same Guava file: as
`pip` installs it, which the targets refer to, and with its optional back end of `mmh3` and
`bitarray`. Text keys are URLs of about 64 characters, and half of the keys asked for are present.
The peer has no batches, so it loops, over the first 20,000 keys. It does not read Spark's format,
so those rows stand beside its times for Guava's. One thread; the median of five runs.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import bloomfilter
import numpy as np
import pyarrow as pa

from benchmarks import data
from benchmarks.harness import Bench, Row, at_least, interleave, timed
from maybeset.integrations.guava import GuavaBloomFilter
from maybeset.integrations.spark import SparkBloomFilter

KEYS, PEER_KEYS, RATE, REPEATS = 1_000_000, 20_000, 0.01, 5
KINDS = {"Guava": GuavaBloomFilter, "Spark": SparkBloomFilter}
FUNNELS = {"text": bloomfilter.UTF8_STRING_FUNNEL, "long": bloomfilter.LONG_FUNNEL}
BACK_ENDS = "python", "native"


def ask_each(seen: Any, keys: Any) -> None:
    for key in keys:
        key in seen  # noqa: B015


def put_each(seen: Any, keys: Any) -> None:
    for key in keys:
        seen.put(key)


def ask_batch(seen: Any, keys: Any) -> object:
    return seen.contains_many(keys, threads=1)


def add_batch(seen: Any, keys: Any) -> None:
    seen.update(keys, threads=1)


def nanoseconds(work: Callable[[Any, Any], object], start: Any, keys: Any) -> float:
    """For each key, on a copy of the filter `start`."""
    return 1e9 * timed(partial(work, start.copy(), keys)) / len(keys)


def rows(key_type: str) -> Iterator[Row]:
    spell = data.urls if key_type == "text" else list
    stored = spell(range(KEYS))
    asked = spell((np.random.default_rng(0).permutation(KEYS) + KEYS // 2).tolist())
    column, column_name = (pa.array, "Arrow") if key_type == "text" else (np.array, "NumPy")
    empty = {name: kind(KEYS, RATE, keys=key_type) for name, kind in KINDS.items()}
    full = {name: seen.copy() for name, seen in empty.items()}
    for seen in full.values():
        seen.update(stored)

    def peer(seen: GuavaBloomFilter, back_end: str) -> Any:
        return bloomfilter.BloomFilter.loads(seen.to_bytes(), FUNNELS[key_type], backend=back_end)

    theirs, sample = peer(full["Guava"], "native"), asked[:PEER_KEYS]
    assert [key in theirs for key in sample] == full["Guava"].contains_many(sample).tolist()

    look_ups = {
        "`in`": (ask_each, asked, 30),
        "`contains_many`, a list": (ask_batch, asked, 100),
        f"`contains_many`, {column_name}": (ask_batch, column(asked), 100),
    }
    adds = {
        "`update`, a list": (add_batch, stored, 100),
        f"`update`, {column_name}": (add_batch, column(stored), 100),
    }
    for calls, filters, loop, keys in (
        (look_ups, full, ask_each, asked),
        (adds, empty, put_each, stored),
    ):
        contenders = {
            end: partial(nanoseconds, loop, peer(filters["Guava"], end), keys[:PEER_KEYS])
            for end in BACK_ENDS
        }
        targets = {}
        for name, seen in filters.items():
            for call, (work, batch, target) in calls.items():
                label = f"{name}, {key_type}: {call}"
                contenders[label], targets[label] = partial(nanoseconds, work, seen, batch), target
        took = interleave(contenders, REPEATS)
        for label, target in targets.items():
            ours, plain, native = took[label], took["python"], took["native"]
            beside = f"{plain:,.0f} ns; with `mmh3` {native:,.0f} ns ({native / ours:.3g}x ours)"
            yield at_least(label, f"{ours:.3g} ns", beside, plain / ours, target)


def run(bench: Bench) -> Iterator[Row]:
    for key_type in FUNNELS:
        yield from rows(key_type)
