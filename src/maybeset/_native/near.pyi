from typing import Any, TypeAlias

import numpy.typing as npt

from maybeset.records.texts import Texts

_Array: TypeAlias = npt.NDArray[Any]

def fingerprint(
    texts: Texts,
    version: int,
    ngram: int,
    least_words: int,
    count: int,
    rows: int,
    long_parts: _Array,
    signatures: _Array,
    keys: _Array,
    digests: _Array,
    /,
) -> int: ...
def path_keys(
    count: int, rows: int, signatures: Texts, chosen: _Array, places: _Array, keys: _Array, /
) -> None: ...
def advance(
    count: int, rows: int, signatures: Texts, chosen: _Array, places: _Array, slots: _Array, /
) -> tuple[bytes, bytes]: ...
def count_agreements(ones: Texts, others: Texts, out: _Array, /) -> None: ...
def choose(
    count: int,
    rows: int,
    signatures: Texts,
    numbers: _Array,
    needed: int,
    places: _Array,
    best: _Array,
    /,
) -> None: ...
def connect(documents: _Array, keys: _Array, groups: _Array, /) -> None: ...
def make_records(signatures: Texts, numbers: _Array, records: _Array, /) -> None: ...
def convert_records(old: Any, first: int, records: _Array, /) -> bool: ...
def seal_records(records: _Array, first: int, /) -> None: ...
def read_records(file: int, stored: int, positions: _Array, out: _Array, /) -> bool: ...
def compare(
    signatures: Texts, chosen: _Array, records: _Array, which: _Array, best: _Array, /
) -> bool: ...
