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
def advance(
    count: int, rows: int, signatures: _Array, parts: int, chosen: _Array, places: _Array, /
) -> None: ...
def count_agreements(ones: _Array, others: _Array, out: _Array, /) -> None: ...
def choose(
    count: int,
    rows: int,
    signatures: _Array,
    parts: int,
    numbers: _Array,
    needed: int,
    places: _Array,
    best: _Array,
    /,
) -> None: ...
def make_records(
    signatures: _Array,
    parts: int,
    numbers: _Array,
    chosen: _Array,
    first_slot: int,
    records: _Array,
    /,
) -> None: ...
def compare(
    signatures: _Array,
    parts: int,
    chosen: _Array,
    records: _Array,
    first_slot: int,
    slots: _Array,
    best: _Array,
    /,
) -> bool: ...
