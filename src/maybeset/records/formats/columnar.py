"""What Parquet and Arrow IPC files share as sources: their blocks, batches and errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from maybeset.errors import InputError
from maybeset.keys import Mask
from maybeset.records import fields
from maybeset.records.contract import Batch, Problem
from maybeset.records.formats import arrow
from maybeset.records.formats.stored import StoredFile, describe


class Rows(NamedTuple):
    """What a batch renders to."""

    rows: Any
    ends_group: bool


@dataclass
class ColumnarFile(StoredFile):
    format_name: ClassVar[str]

    @contextmanager
    def reporting(self, action: str = "read") -> Iterator[None]:
        """Turns what pyarrow raises into an InputError that names the file."""
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise self.unusable(error, action=action) from error

    def unusable(self, error: Exception, where: str = "", action: str = "read") -> InputError:
        return InputError(
            f"{self.name}{where}: cannot be {action} as {self.format_name}: {describe(error)}"
        )

    def remaining(self, rows: Any, keep: Mask, edits: Mapping[int, bytes]) -> Any:
        """The kept rows, edited."""
        paths = fields.paths_of(self.options)
        if edits:
            rows = arrow.edited(rows, paths[0], edits)
        return arrow.without_unused_entries(rows if keep.all() else arrow.kept(rows, keep), paths)


@dataclass
class ColumnarBlock:
    source: ColumnarFile
    pieces: list[Any]
    """Consecutive record batches."""
    ends_group: bool
    input_bytes: int
    size_bytes: int
    """Roughly the memory that it holds."""

    def parse(self) -> Batch:
        with self.source.reporting():
            rows = pa.concat_batches(self.pieces) if self.pieces[1:] else self.pieces[0]
            return _Batch(self.source, rows, self.ends_group, self.size_bytes)


class _Batch:
    def __init__(self, source: ColumnarFile, rows: Any, ends_group: bool, size_bytes: int) -> None:
        self._source, self._rows, self._ends_group = source, rows, ends_group
        picked = arrow.pick_fields(rows, source.options)
        self.values, self.texts, self.status = picked.values, picked.texts, picked.status
        self.ids, self.lines = arrow.ids(rows), len(rows)
        self.fields_found = picked.fields_found(source.options)
        self.problems = [Problem(at, at + 1, why) for at, why in sorted(picked.reasons.items())]
        self.size_bytes = size_bytes
        """Roughly the memory that it holds."""

    def render(self, keep: Mask, edits: Mapping[int, bytes], *, compress: bool = True) -> Rows:
        with self._source.reporting("written"):
            return Rows(self._source.remaining(self._rows, keep, edits), self._ends_group)
