"""Estimates what the index of a `dedup` takes, and how many machines can hold it."""

import math
from typing import NamedTuple

from maybeset.corpus.state.signatures import RECORD
from maybeset.corpus.steps.minhash import MOST_BANDS
from maybeset.lsm.runs import LOAD

# Of usual prose.
WORD_BYTES, LINE_BYTES = 6, 100
# Beside an id of this size, a state stores its offset.
ID_BYTES = 40
# A stored entry is behind a filter with this many bytes for it.
_FILTER_BYTES = 1.5
_DIGEST_BYTES, _NUMBERED_DIGEST_BYTES = 16 / LOAD, 24 / LOAD
# A packed entry of `near`'s bands, at most.
_BAND_BYTES = 10
# In `substring` at its usual `min_words`.
_WORDS_AN_ANCHOR = 15
# Filters may take this share of `--memory`, and that may be this share of a node's memory.
_FILTER_SHARE, _MEMORY_SHARE = 1 / 2, 3 / 4
# Merges need room, and the nodes' shares differ by up to a tenth.
_DISK_SHARE = 3 / 4


class IndexSize(NamedTuple):
    """The needs of an index, on all machines together, if no text repeats."""

    disk_bytes: int
    memory_bytes: int
    """The `--memory` that holds all its filters. With less, a run reads the disk far more often."""
    is_spread: bool
    """Whether a cluster can share it out."""

    def nodes(self, memory_bytes: int, disk_bytes: int) -> int:
        """Returns how many nodes of that size it needs."""
        for_memory = self.memory_bytes / (memory_bytes * _MEMORY_SHARE)
        return math.ceil(max(for_memory, self.disk_bytes / (disk_bytes * _DISK_SHARE)))


def index_size(mode: str, documents: int, text_bytes: int | None) -> IndexSize:
    """Raises ValueError for an unknown mode, or for one that cuts without `text_bytes`."""
    # Every mode begins with the index of `exact`.
    entries: float = documents
    disk_bytes = documents * (_NUMBERED_DIGEST_BYTES + ID_BYTES + 8)
    if mode == "near":
        entries += documents * MOST_BANDS
        disk_bytes += documents * (RECORD.itemsize + MOST_BANDS * _BAND_BYTES)
    elif mode in ("paragraph", "ngram", "substring"):
        if text_bytes is None:
            raise ValueError(f"the index of {mode} grows with the text; give --text-size")
        words = text_bytes / WORD_BYTES
        if mode == "substring":
            entries += words / _WORDS_AN_ANCHOR
            disk_bytes += words * (8 + _NUMBERED_DIGEST_BYTES / _WORDS_AN_ANCHOR)
        else:
            digests = words if mode == "ngram" else text_bytes / LINE_BYTES
            entries, disk_bytes = entries + digests, disk_bytes + digests * _DIGEST_BYTES
    elif mode != "exact":
        raise ValueError(f"mode must be exact, near, paragraph, ngram or substring, not {mode!r}")
    filter_bytes = entries * _FILTER_BYTES
    return IndexSize(
        round(disk_bytes + filter_bytes), round(filter_bytes / _FILTER_SHARE), mode != "substring"
    )
