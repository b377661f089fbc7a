"""How many bytes and words a batch has, and loses. native/kernel/word_count.hpp defines a word."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import sizes as native
from maybeset.corpus.totals import FileCounts
from maybeset.keys import Mask
from maybeset.records.contract import Batch
from maybeset.records.formats.bundles import Bundle
from maybeset.records.texts import Bytes, Indexes, Texts

Sizes: TypeAlias = npt.NDArray[np.uint32]
"""A row for each record: the bytes and the words of its compared fields."""
Amounts: TypeAlias = Indexes
"""A row for each file of a batch: its `text_bytes`, `removed_bytes` and `removed_words`."""


def _measured(texts: Texts, statuses: Bytes | None = None) -> Sizes:
    statuses = np.zeros(len(texts), np.uint8) if statuses is None else statuses
    sizes = np.empty((len(texts), 2), np.uint32)
    native.measure(texts.data, texts.starts, texts.ends, statuses, sizes)
    return sizes


def of_records(batch: Batch) -> Sizes:
    return _measured(batch.values, batch.status)


def no_amounts(bundle: Bundle | None) -> Amounts:
    return np.zeros((len(bundle.files) if bundle else 1, 3), np.int64)


def of_measured_removals(sizes: Sizes, removed: Mask) -> Amounts:
    """For a batch of one file, of which only `of_records` is left."""
    native.add_up(sizes, removed, np.array([0, len(sizes)]), amounts := no_amounts(None))
    return amounts


def of_removals(batch: Batch, removed: Mask, bundle: Bundle | None) -> Amounts:
    values, amounts = batch.values, no_amounts(bundle)
    bounds = bundle.bounds if bundle else np.array([0, len(values)])
    arrays = values.data, values.starts, values.ends, batch.status
    native.measure_removed(*arrays, removed, bounds, amounts)
    return amounts


def of_cuts(texts: Texts, edited: Indexes, kept: Texts, bundle: Bundle | None) -> Amounts:
    """`kept` is what is left of each of the `edited` texts."""
    lost = np.subtract(_measured(texts.take(edited)), _measured(kept), dtype=np.int64).clip(0)
    amounts = no_amounts(bundle)
    np.add.at(amounts[:, 1:], bundle.owners(edited) if bundle else np.zeros_like(edited), lost)
    return amounts


def add(amounts: Amounts, files: Iterable[FileCounts]) -> None:
    """`files` start with those of the batch."""
    for (text_bytes, lost_bytes, lost_words), counts in zip(amounts.tolist(), files, strict=False):
        counts["text_bytes"] += text_bytes
        counts["removed_bytes"] += lost_bytes
        counts["removed_words"] += lost_words
