"""Marks where two texts differ, or where they agree, for reading side by side."""

from collections.abc import Iterator
from html import escape

import numpy as np

from maybeset.corpus.report import words

# Of a long stretch, this many characters are shown at each end.
_CONTEXT, _MOST_CHARACTERS = 160, 6000


def _grams(hashes: np.ndarray, n: int) -> np.ndarray:
    grams = np.zeros(max(len(hashes) - n + 1, 0), np.uint64)
    for offset in range(n):
        grams = grams * np.uint64(0x9E3779B97F4A7C15) + hashes[offset : offset + len(grams)]
    return grams


def stretches(text: bytes, other: bytes, n: int, shared: bool) -> Iterator[tuple[str, bool]]:
    """The text in order, each part with whether to mark it. A word is shared if it is in a run of
    `n` that `other` has too. This is what the similarity measures, and takes linear time."""
    tokens, theirs = words.tokens(text), words.tokens(other)
    n = max(min(n, len(tokens), len(theirs)), 1)
    own, sorted_others = _grams(tokens["hash"], n), np.sort(_grams(theirs["hash"], n))
    runs = sorted_others.searchsorted(own, "right") > sorted_others.searchsorted(own)
    chosen = (np.convolve(runs, np.ones(n)) > 0) == shared if len(runs) else runs
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    done = 0
    for first, end in edges.tolist():
        start, stop = max(int(tokens["start"][first]), done), int(tokens["end"][end - 1])
        yield text[done:start].decode(errors="replace"), False
        yield text[start:stop].decode(errors="replace"), True
        done = stop
    yield text[done:].decode(errors="replace"), False


def shortened(text: str, keep: int = _CONTEXT) -> str:
    """Escaped, and without its middle if it is long."""
    if len(text) <= 3 * keep:
        return escape(text)
    gap = f'<span class="gap">… {len(text) - 2 * keep:,} characters …</span>'
    return escape(text[:keep]) + gap + escape(text[-keep:])


def marked(text: bytes, other: bytes, n: int, *, shared: bool = False) -> str:
    """`text` as HTML, with what `other` lacks marked, or else with what they have `shared`."""
    parts, shown = [], 0
    for stretch, chosen in stretches(text, other, n, shared):
        if shown > _MOST_CHARACTERS:
            parts.append('<span class="gap">… and more</span>')
            break
        parts.append(f"<mark>{shortened(stretch)}</mark>" if chosen else shortened(stretch))
        shown += min(len(stretch), 3 * _CONTEXT)
    return "".join(parts)
