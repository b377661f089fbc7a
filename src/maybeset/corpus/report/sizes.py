"""How many bytes and words a batch has, and loses.

native/kernel/text/word_count.hpp defines a word.
"""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import sizes as native
from maybeset.core.keys import Mask
from maybeset.records.contract import Batch
from maybeset.records.edits import Edits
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


def of_measured_removals(sizes: Sizes, removed: Mask) -> Amounts:
    """For a batch of one file, of which only `of_records` is left."""
    native.add_up(sizes, removed, np.array([0, len(sizes)]), amounts := np.zeros((1, 3), np.int64))
    return amounts


def of_removals(batch: Batch, counted: Mask, removed: Mask, bounds: Indexes) -> Amounts:
    """`bounds` has the index of each file's first record, and then the number of all."""
    values, amounts = batch.values, np.zeros((len(bounds) - 1, 3), np.int64)
    arrays = values.data, values.starts, values.ends, batch.status | ~counted
    native.measure_removed(*arrays, removed, bounds, amounts)
    return amounts


def of_cuts(texts: Texts, edits: Edits, bounds: Indexes) -> Amounts:
    before, after = _measured(texts.take(edits.indexes)), _measured(edits.texts)
    amounts, files = (
        np.zeros((len(bounds) - 1, 3), np.int64),
        bounds.searchsorted(edits.indexes, "right"),
    )
    np.add.at(amounts[:, 1:], files - 1, np.subtract(before, after, dtype=np.int64).clip(0))
    return amounts
