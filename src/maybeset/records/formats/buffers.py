"""Large buffers that are used again once nothing refers to them, since fresh pages are slow."""

import weakref
from collections import deque

import numpy as np

from maybeset.records.texts import Bytes
from maybeset.storage.memory import HUGE_PAGE_BYTES, allocate

# Just under two huge pages, as scanners may write a little past a block's length.
BLOCK_BYTES = (4 << 20) - 64

_POOLED_BYTES = 4 << 20
_idle: deque[Bytes] = deque(maxlen=8)


def borrow(size_bytes: int) -> Bytes:
    """Returns uninitialized memory, which goes back to a pool once nothing refers to it."""
    if not HUGE_PAGE_BYTES // 4 <= size_bytes <= _POOLED_BYTES:
        return np.empty(size_bytes, np.uint8)
    try:
        pages = _idle.pop()
    except IndexError:
        pages = allocate(_POOLED_BYTES)
    # By way of a memoryview, so that every slice keeps `loan` alive, and not just `pages`.
    loan = np.frombuffer(pages.data, np.uint8)
    weakref.finalize(loan, _idle.append, pages).atexit = False
    return loan[:size_bytes]
