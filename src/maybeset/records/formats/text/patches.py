"""Copies a chunk of a text file without some records, and with some spans replaced."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.records.formats.buffers import borrow
from maybeset.records.formats.text.chunks import Chunk
from maybeset.records.texts import Bytes, Indexes, Texts


class Patch(NamedTuple):
    """Spans of a chunk's text, in order, and what is to stand in their place."""

    rows: Texts
    """For each span, whole lines that hold it."""
    old: Texts
    new: Texts

    @classmethod
    def inserting(cls, rows: Texts, places: Indexes, new: Texts) -> Self:
        return cls(rows, Texts(rows.data, places, places), new)

    def take(self, chosen: Indexes | Mask) -> "Patch":
        return Patch(*(texts.take(chosen) for texts in self))


_NO_PATCH = Patch(*[Texts.from_list([])] * 3)


def patched(chunk: Chunk, rows: Texts, keep: Mask, patches: Sequence[Patch]) -> Bytes:
    """Returns the chunk's stored bytes without the rows that go, and with the patches applied.

    No patch may overlap another, or a row that goes. Of several at one place, the earlier comes
    first.
    """
    if not chunk.charset.is_native:
        rows, patches = _as_stored(chunk, rows), [_stored_patch(chunk, p) for p in patches]
    _, old, new = patches[0] if patches else _NO_PATCH
    starts, ends = old.starts, old.ends
    if len(patches) > 1:
        starts = np.concatenate([patch.old.starts for patch in patches])
        ends = np.concatenate([patch.old.ends for patch in patches])
        new = Texts.joined([patch.new for patch in patches])
        order = np.argsort(starts, kind="stable")
        starts, ends, new = starts[order], ends[order], new.take(order)
    growth = int((new.ends - new.starts - ends + starts).sum()) if patches else 0
    out = borrow(len(chunk.stored) + growth)
    return out[: records.splice(chunk.stored, rows.starts, rows.ends, keep, starts, ends, new, out)]


def _as_stored(chunk: Chunk, rows: Texts) -> Texts:
    return Texts(chunk.stored, *map(chunk.stored_offsets, (rows.starts, rows.ends)))


def _stored_patch(chunk: Chunk, patch: Patch) -> Patch:
    """Converts a patch from UTF-8 to the file's charset.

    Offsets come from the encoded length of what stands before and after each span in its row.
    """
    encode, rows, old = chunk.charset.encode, patch.rows, patch.old
    before, after = (
        np.array([len(encode(text)) for text in side], np.int64)
        for side in (replace(rows, ends=old.starts), replace(rows, starts=old.ends))
    )
    stored = _as_stored(chunk, rows)
    old = Texts(stored.data, stored.starts + before, stored.ends - after)
    return Patch(stored, old, Texts.from_list(list(map(encode, patch.new))))
