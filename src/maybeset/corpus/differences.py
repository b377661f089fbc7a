"""Marks what one text has and another lacks, for reading side by side."""

from collections.abc import Iterator
from html import escape

import numpy as np

from maybeset.corpus import words

# Of a long stretch, this many characters are shown at each end.
_CONTEXT, _MOST_CHARACTERS = 160, 6000


def _grams(hashes: np.ndarray, n: int) -> np.ndarray:
    grams = np.zeros(max(len(hashes) - n + 1, 0), np.uint64)
    for offset in range(n):
        grams = grams * np.uint64(0x9E3779B97F4A7C15) + hashes[offset : offset + len(grams)]
    return grams


def stretches(text: bytes, other: bytes, n: int) -> Iterator[tuple[str, bool]]:
    """The text in order, each part with whether it differs: its words are in no run of `n` that
    `other` has too. This is what the similarity measures, and takes linear time."""
    tokens, theirs = words.tokens(text), words.tokens(other)
    n = max(min(n, len(tokens), len(theirs)), 1)
    shared = np.isin(_grams(tokens["hash"], n), _grams(theirs["hash"], n))
    differs = np.convolve(shared, np.ones(n)) == 0 if len(shared) else np.zeros(0, np.bool_)
    edges = np.flatnonzero(np.diff(differs, prepend=False, append=False)).reshape(-1, 2)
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


def marked(text: bytes, other: bytes, n: int) -> str:
    """HTML."""
    parts, shown = [], 0
    for stretch, differs in stretches(text, other, n):
        if shown > _MOST_CHARACTERS:
            parts.append('<span class="gap">… and more</span>')
            break
        parts.append(f"<mark>{shortened(stretch)}</mark>" if differs else shortened(stretch))
        shown += min(len(stretch), 3 * _CONTEXT)
    return "".join(parts)
