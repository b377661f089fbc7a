"""Reads strings, integers and nulls by whole columns, and other fields through `nested`."""

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from maybeset._native import records
from maybeset.core.keys import Mask
from maybeset.records import fields, renames
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.formats.buffers import borrow
from maybeset.records.formats.nested import Results, of_objects
from maybeset.records.texts import Bytes, Indexes, Texts

Rest = TypeVar("Rest")


class Kind(enum.IntEnum):
    """What a scanner found in a cell. native/kernel/text/byte_scan.hpp has the same numbers."""

    STRING = 0
    INTEGER = 1
    """Its text is its decimal spelling."""
    NULL = 2
    OTHER = 3
    """Also an absent field: the decoded record decides."""


@dataclass
class Picked:
    """The compared fields of a batch's records, in the forms that `Batch` describes."""

    values: Texts
    texts: Texts
    status: Bytes
    reasons: dict[int, str]
    """The reason for each BAD record, by index. With `stops_at_bad`, it may have only the first."""
    present: Mask | None = None
    """Where fields may be absent: for each field, the records that have it."""
    field_sample: renames.FieldSample | None = None

    def take_sample(
        self, options: ReadOptions, size_bytes: int, record_at: Callable[[int], Any]
    ) -> None:
        """Sets `field_sample`, given what decodes the record at an index."""
        if len(options.fields) > 1:
            live = self.status == Status.OK.value
            self.field_sample = renames.sample(
                options.fields, self.present, live, size_bytes, record_at
            )

    def fields_found(self, options: ReadOptions) -> set[str]:
        if self.present is None:
            return set()
        found = (self.present & (self.status != Status.BAD.value)).any(axis=1)
        return set(compress(fields.paths_of(options), found))


def pick(
    columns: Sequence[Texts],
    kinds: Bytes,
    options: ReadOptions,
    reasons: dict[int, str],
    decode: Callable[[Indexes], Iterable[Any]] | None = None,
    names: Sequence[str] | None = None,
    absent: Mask | None = None,
    read_nested: Callable[[Indexes], Results | None] | None = None,
) -> Picked:
    """Combines scanned columns into the values, texts and status of each record.

    Args:
        columns: The cells of each compared field.
        kinds: The `Kind` of each cell, with a row for each column.
        options: What to read, and for which purpose.
        reasons: The reasons for the records that are already known to be BAD, by index.
        decode: Yields the records at some indexes as Python objects, or an UnusableError in a
            record's place. It is used for what `read_nested` cannot read.
        names: The columns' names, for Purpose.FIELDS. Without them, the one column holds its own.
        absent: A mask like `kinds`, of the empty cells that stand for fields which a record lacks.
        read_nested: Reads the records at some indexes, where the columns do not suffice.
    """
    purpose = options.purpose
    if purpose is Purpose.WHOLE:
        options = replace(options, missing=())
    kinds = np.ascontiguousarray(kinds if absent is None else kinds * ~absent)
    if read_nested and (fields.is_auto(options) or any(fields.reference_paths(options))):
        columns = [Texts.from_offsets(b"", np.zeros(kinds.shape[1] + 1, np.int64))]
        kinds = np.full_like(kinds[:1], Kind.OTHER)
    only_strings = not np.count_nonzero(kinds)
    if len(columns) == 1 and only_strings:
        values = texts = columns[0]
    else:
        not_strings = (Kind.INTEGER, Kind.NULL)
        values = texts = _join(
            columns, kinds, fields.BETWEEN_FIELDS, (Kind.STRING, *not_strings), not_strings
        )
        if purpose is Purpose.PARTS:
            if not only_strings:
                texts = _join(columns, kinds, fields.BETWEEN_FIELDS, (Kind.STRING, *not_strings))
        elif purpose not in (Purpose.COMPARE, Purpose.FIELDS):
            texts = _join(columns, kinds, b"\n", (Kind.STRING, Kind.INTEGER))
    if purpose is Purpose.FIELDS and names is not None:
        texts = labelled(values, names)

    empty = np.ones(len(values), np.bool_)
    for column, kind in zip(columns, kinds, strict=True):
        blank = column.starts == column.ends
        if options.missing:
            spellings = [text.encode("utf-8", "surrogateescape") for text in options.missing]
            records.mark_equal(column, Texts.from_list(spellings), blank)
        empty &= blank if only_strings else (blank & (kind == Kind.STRING)) | (kind == Kind.NULL)
    picked = Picked(
        values, texts, empty.view(np.uint8), reasons, None if absent is None else ~absent
    )

    if read_nested and not only_strings:
        rare = (kinds == Kind.OTHER).any(axis=0)
        if purpose is Purpose.EDIT:
            rare |= kinds[0] == Kind.INTEGER
        rare[list(reasons)] = False
        indexes = np.flatnonzero(rare)
        if len(indexes) and (results := read_nested(indexes)):
            _take_results(picked, indexes, results._replace(reasons={}) if decode else results)
            indexes = indexes[results.status == Status.BAD.value]
        if len(indexes) and decode:
            _take_results(picked, indexes, of_objects(list(decode(indexes)), options))
    if reasons:
        picked.status[list(reasons)] = Status.BAD
    return picked


def pick_or_all(
    scan: Callable[[ReadOptions], tuple[Picked, Rest]], options: ReadOptions
) -> tuple[Picked, Rest]:
    """Calls `scan`, and reads again as a whole each record for which `options.checks_all` asks
    that.
    """
    picked, rest = scan(options)
    if not options.checks_all or picked.present is None:
        return picked, rest
    bare = picked.status == Status.EMPTY.value
    if options.fields:
        bare &= ~picked.present.any(axis=0)
    if len(indexes := np.flatnonzero(bare)):
        whole, _ = scan(replace(options, purpose=Purpose.WHOLE))
        texts = whole.texts
        if not bare.all():
            texts = _replaced(picked.texts, indexes, texts.take(indexes).compacted())
        picked.values = picked.texts = texts
        picked.status[indexes] = whole.status[indexes]
        picked.reasons |= {index: why for index, why in whole.reasons.items() if bare[index]}
    return picked, rest


def labelled(values: Texts, names: Sequence[str]) -> Texts:
    """Returns the texts of Purpose.FIELDS, for values whose cells have those names, or numbers."""
    offsets = np.empty(len(values) + 1, np.int64)
    labels = Texts.from_list(list(map(fields.label, names)))
    return Texts.from_offsets(records.label_cells(values, labels, offsets), offsets)


def json_strings(texts: Texts, like: Texts) -> Texts:
    """Returns each text as a JSON string, in ASCII if its counterpart in `like` is ASCII."""
    offsets = np.empty(len(texts) + 1, np.int64)
    # Room for the worst case; pages that are not written cost nothing.
    out = np.empty(6 * _total_bytes(texts) + 2 * len(texts) + 16, np.uint8)
    records.quote_json(texts, like, offsets, out)
    return Texts(out, offsets[:-1], offsets[1:])


def _total_bytes(texts: Texts) -> int:
    return int((texts.ends - texts.starts).sum())


def _take_results(picked: Picked, indexes: Indexes, results: Results) -> None:
    picked.status[indexes] = results.status
    picked.reasons.update({int(indexes[at]): why for at, why in results.reasons.items()})
    if picked.present is not None:
        picked.present[:, indexes] = results.present
    same = results.texts is results.values and picked.texts is picked.values
    picked.values = _replaced(picked.values, indexes, results.values)
    picked.texts = picked.values if same else _replaced(picked.texts, indexes, results.texts)


def _replaced(texts: Texts, indexes: Indexes, added: Texts) -> Texts:
    if len(indexes) == len(texts):
        return added
    starts, ends = texts.starts.copy(), texts.ends.copy()
    used = int(ends.max())
    starts[indexes], ends[indexes] = added.starts + used, added.ends + used
    more = added.data[: added.ends.max()]
    data = np.concatenate([texts.data[:used], more], out=borrow(used + len(more)))
    return Texts(data, starts, ends)


def _join(
    columns: Sequence[Texts],
    kinds: Bytes,
    separator: bytes,
    taken: Iterable[Kind],
    tagged: Iterable[Kind] = (),
) -> Texts:
    offsets = np.empty(kinds.shape[1] + 1, np.int64)
    out = borrow(sum(map(_total_bytes, columns)) + 2 * kinds.size)
    taken_bits, tagged_bits = (sum(1 << kind for kind in chosen) for chosen in (taken, tagged))
    records.join_cells(tuple(columns), kinds, taken_bits, tagged_bits, separator, offsets, out)
    return Texts(out, offsets[:-1], offsets[1:])
