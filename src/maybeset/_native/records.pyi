from maybeset.core.keys import Mask
from maybeset.records.texts import Bytes, Indexes, Texts

def newlines(text: Bytes, /) -> int: ...
def split_lines(text: Bytes, start: int, starts: Indexes, ends: Indexes, /) -> int: ...
def end_of_count(text: Bytes, byte: int, most: int, /) -> int: ...
def bad_bytes(text: Bytes, /) -> bytes: ...
def scan_json(
    text: Bytes,
    start: int,
    bounds: Indexes,
    paths: Texts,
    leaves: int,
    most_depth: int,
    spans: Indexes,
    kinds: Bytes,
    out: Bytes,
    /,
) -> int: ...
def split_json(text: Bytes, start: int, comma_first: bool, commas: bool, most: int, /) -> bytes: ...
def mark_equal(texts: Texts, spellings: Texts, marks: Mask, /) -> None: ...
def join_cells(
    columns: tuple[Texts, ...],
    kinds: Bytes,
    taken: int,
    tagged: int,
    separator: bytes,
    offsets: Indexes,
    out: Bytes,
    /,
) -> None: ...
def label_cells(values: Texts, labels: Texts, offsets: Indexes, /) -> bytes: ...
def splice(
    text: Bytes,
    starts: Indexes,
    ends: Indexes,
    keep: Mask,
    old_starts: Indexes,
    old_ends: Indexes,
    fresh: Texts,
    out: Bytes,
    /,
) -> int: ...
def quote_json(texts: Texts, like: Texts, offsets: Indexes, out: Bytes, /) -> None: ...
def whole_rows_end(
    text: Bytes, start: int, separator: int, padded: bool, quotes: bool, unquoted_width: int, /
) -> int: ...
def scan_csv(
    text: Bytes,
    start: int,
    separator: int,
    padded: bool,
    quotes: bool,
    unquoted_width: int,
    width: int,
    wanted: Indexes,
    needed: int,
    spans: Indexes,
    faults: Bytes,
    out: Bytes,
    /,
) -> int: ...
