"""Adds fields to records in JSON and CSV. Every byte that a record had stays."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from maybeset._native import curation as native
from maybeset.core.keys import Mask
from maybeset.errors import InputError
from maybeset.records.contract import AddedField, Choices, Column, ReadOptions
from maybeset.records.formats.csv.header import Header
from maybeset.records.formats.csv.quoting import is_quoted
from maybeset.records.formats.text.patches import Patch
from maybeset.records.texts import Indexes, Texts


def spelled(prefix: str, values: Column, spell: Callable[[object], str] = json.dumps) -> Texts:
    """Returns each value as JSON text, after `prefix`."""
    if isinstance(values, Choices):
        texts = [(prefix + spell(value)).encode(errors="replace") for value in values.values]
        return Texts.from_list(texts).take(values.indexes)
    offsets = np.empty(len(values) + 1, np.int64)
    text = native.spell(prefix.encode(), values.astype(np.int64), values.dtype == bool, offsets)
    return Texts.from_offsets(text, offsets)


def as_cell(value: object) -> str:
    """Returns a value of `Choices` as CSV has it. A spreadsheet must not take it for a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = " ".join(value.splitlines()).replace("\t", " ")
    text = "./" + text if text.startswith(("=", "+", "-", "@")) else text
    return '"' + text.replace('"', '""') + '"' if any(c in text for c in ',;|"') else text


class Additions(Protocol):
    """Knows where the fields of `ReadOptions.added` go in a batch."""

    def patches(
        self, chosen: Indexes, columns: Sequence[Column], edited: Indexes
    ) -> Iterator[Patch]:
        """Yields the patches that write the added fields into the `chosen` records.

        Each of `columns` has a value for every record. `edited` are the records whose compared
        field is being rewritten.
        """


class JsonAdditions:
    """Adds each field at the end of its object or, if the record has it, replaces its value."""

    def __init__(
        self, name: str, options: ReadOptions, rows: Texts, extras: Sequence[Texts], readable: Mask
    ) -> None:
        """`extras` are as in `Batch`, and lie within the text of `rows`."""
        self._name, self._options, self._rows, self._extras = name, options, rows, extras
        sizes = np.empty(len(rows), np.int64)
        native.measure_objects(rows, sizes)
        if not sizes[readable].all():
            raise InputError(f"{name} has records that are not objects, which can take no field")
        self._places = rows.starts + sizes

    def patches(
        self, chosen: Indexes, columns: Sequence[Column], edited: Indexes
    ) -> Iterator[Patch]:
        rows, places = self._rows.take(chosen), self._places[chosen]
        is_first = rows.data[places - 1] == ord("{")
        for field, values in zip(self._options.added, columns, strict=True):
            old = self._extras[self._options.extras.index(field.name)].take(chosen)
            new = spelled(f',"{field.name}":', values[chosen])
            inserted = Patch.inserting(rows, places, replace(new, starts=new.starts + is_first))
            if (has := old.ends > old.starts).any():
                if not field.replaces:
                    raise InputError(f"{self._name}: in some record, {field.conflict_message}")
                yield Patch(rows, old, spelled("", values[chosen])).take(has)
                inserted = inserted.take(~has)
            is_first = np.zeros_like(is_first)
            yield inserted


def csv_places(name: str, header: Header, added: Sequence[AddedField]) -> list[int]:
    """Returns the column of each added field. New ones come after those that the header names."""
    if not header.end:
        raise InputError(f"{name} has no header, so a new column could have no name")
    places: list[int] = []
    for field in added:
        if (named := header.columns(field.name)) and not field.replaces:
            raise InputError(f"{name}: {field.conflict_message}")
        places.append(named[0] if named else max([len(header.names) - 1, *places]) + 1)
    return places


class CsvAdditions(NamedTuple):
    """Adds cells to rows. A row that ends before the new column gets empty cells up to there."""

    name: str
    options: ReadOptions
    header: Header
    header_end: int
    """Where the header ends in the text of `rows`; 0 if it is in an earlier chunk."""
    rows: Texts
    extras: Sequence[Texts]
    last_cells: Texts
    """Each row's last cell. Like `extras`, it is as written, with any quotes."""
    last_columns: Indexes

    @property
    def _lead(self) -> str:
        """What comes before each cell but the first."""
        return self.header.separator + " " * self.header.padded

    def patches(
        self, chosen: Indexes, columns: Sequence[Column], edited: Indexes
    ) -> Iterator[Patch]:
        added, rows, last = self.options.added, self.rows.take(chosen), self.last_cells.take(chosen)
        places, reach = csv_places(self.name, self.header, added), self.last_columns[chosen]
        if self.header_end:
            width = len(self.header.names)
            yield self._titles(f.name for f, at in zip(added, places, strict=True) if at >= width)
        if len(self.header.names) == 1:
            unedited = ~np.isin(chosen, edited)
            yield self._quoted(rows.take(unedited), last.take(unedited))
        leads = np.frombuffer(self._lead.encode() * max(places), np.uint8)
        for at in np.argsort(places).tolist():
            values, lacks = spelled("", columns[at][chosen], as_cell), reach < places[at]
            old = self.extras[self.options.extras.index(added[at].name)].take(chosen)
            gaps = Texts(leads, np.zeros_like(reach), (places[at] - reach) * len(self._lead))
            yield Patch(rows, old, values).take(~lacks)
            yield Patch.inserting(rows, last.ends, gaps).take(lacks)
            yield Patch.inserting(rows, last.ends, values).take(lacks)
            reach = np.maximum(reach, places[at])

    def _titles(self, names: Iterable[str]) -> Patch:
        head = self.rows.data[: self.header_end].tobytes()
        # The first line may begin after a BOM.
        start = head.rfind(b"\n", 0, -1) + 1 or self.header_end - self.header.end
        place = len(head.removesuffix(b"\n").removesuffix(b"\r"))
        line = Texts(self.rows.data, np.array([start]), np.array([len(head)]))
        titles = "".join(self._lead + name for name in names)
        return Patch.inserting(line, np.array([place]), Texts.from_list([titles.encode()]))

    def _quoted(self, rows: Texts, cells: Texts) -> Patch:
        """Quotes the cells of a one-column table that hold the separator, as a column is being
        added.
        """
        separator, quotes = self.header.separator, self.options.quoting != "none"
        bare = [separator.encode() in cell and not (quotes and is_quoted(cell)) for cell in cells]
        if any(bare) and not quotes:
            raise InputError(
                f"{self.name}: a cell holds {separator!r}, so a new column needs quotes; "
                "leave out --quoting none"
            )
        patch = Patch(rows, cells, cells).take(np.array(bare, np.bool_))
        quoted = [b'"' + cell.replace(b'"', b'""') + b'"' for cell in patch.old]
        return patch._replace(new=Texts.from_list(quoted))
