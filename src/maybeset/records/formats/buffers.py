"""Large buffers that are used again once nothing refers to them, since fresh pages are slow."""

import weakref
from collections import deque

import numpy as np

from maybeset.records.texts import Bytes
from maybeset.storage.memory import HUGE_PAGE_BYTES, allocate

# Just under two huge pages, as scanners may write a little past a block's length.
BLOCK_BYTES = (4 << 20) - 64

# The idle buffers of each size: for a block, and for a large one.
_idle = {size_bytes: deque[Bytes](maxlen=8) for size_bytes in (4 << 20, 8 << 20)}


def borrow(size_bytes: int) -> Bytes:
    """Returns uninitialized memory, which goes back to a pool once nothing refers to it."""
    pooled_bytes = next((own for own in _idle if own >= size_bytes), None)
    if size_bytes < HUGE_PAGE_BYTES // 4 or not pooled_bytes:
        return np.empty(size_bytes, np.uint8)
    try:
        pages = _idle[pooled_bytes].pop()
    except IndexError:
        pages = allocate(pooled_bytes)
    # By way of a memoryview, so that every slice keeps `loan` alive, and not just `pages`.
    loan = np.frombuffer(pages.data, np.uint8)
    weakref.finalize(loan, _idle[pooled_bytes].append, pages).atexit = False
    return loan[:size_bytes]
