"""Larger corpora made from the given one."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import Bench

# The first letter and the size of each alphabet that `ciphered` rotates.
_ALPHABETS = ("a", 26), ("A", 26), ("а", 32), ("А", 32), ("ぁ", 86), ("ァ", 90), ("一", 20_000)


def ciphered(shift: int) -> Callable[[str], str]:
    """A Caesar cipher: text of the same shape and size that shares no word with the original."""
    table = np.arange(0x110000, dtype=np.uint32)
    for first, size in _ALPHABETS:
        letters = slice(ord(first), ord(first) + size)
        table[letters] = np.roll(table[letters], shift)
    return lambda text: (
        table[np.frombuffer(text.encode("utf-32-le"), "u4")].tobytes().decode("utf-32-le")
    )


def distinct_copies(bench: Bench, count: int) -> Path:
    """That many times the corpus. Each copy has its duplicates, and none of another's text."""
    folder = bench.data / f"{bench.corpus.name}-{count}-times"
    if not folder.exists():
        draft = bench.scratch / "copies"
        draft.mkdir()
        for path in sorted(bench.corpus.iterdir()):
            records = list(map(json.loads, path.read_bytes().splitlines()))
            for copy in range(count):
                cipher = ciphered(copy)
                changed = (record | {"text": cipher(record["text"])} for record in records)
                lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in changed)
                (draft / f"{copy}-{path.name}").write_text("".join(lines))
        draft.rename(folder)
    return folder
