"""What Parquet and Arrow IPC files share as sources: their blocks, batches and errors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from maybeset.core.keys import Mask
from maybeset.errors import InputError
from maybeset.records import fields
from maybeset.records.contract import AddedField, Batch, Block, Column, Problem, ReadOptions
from maybeset.records.formats.arrow import added_columns, compaction, record_batches
from maybeset.records.formats.arrow.pandas_index import RangeIndex
from maybeset.records.formats.arrow.sample import row_at
from maybeset.records.formats.stored import StoredFile, describe


class Rows(NamedTuple):
    """The result of rendering a batch: an Arrow record batch, and whether it ends a row group."""

    rows: Any
    ends_group: bool


@dataclass
class ColumnarFile(StoredFile):
    format_name: ClassVar[str]

    is_slice: bool = False
    """It may be the first of several slices of one pandas frame. Then even an index that counts
    from 0 gets a column, so that all the slices keep one schema."""

    def stored_index(self) -> RangeIndex | None:
        """Reads the range index that pandas has left in the file's metadata, if there is one."""
        raise NotImplementedError

    @property
    def can_be_copied(self) -> bool:
        """A file whose index becomes a column must get it also if it loses no row, so that all the
        files of a data set keep one schema."""
        return not self.index_to_keep(self.stored_index())

    def index_to_keep(self, index: RangeIndex | None) -> RangeIndex | None:
        """Returns the file's range index if it is to be read and written as a column."""
        return index if index and (self.is_slice or not index.is_default) else None

    def new_columns(self, schema: Any, index: RangeIndex | None) -> list[AddedField]:
        """The columns that the output has after those of `schema`, which is the stored one."""
        ids = [AddedField(index.column, int)] if index else []
        names = self.widened(added_columns.widened(self.name, schema, ids)).names
        known = {field.name: field for field in (*self.options.added, *ids)}
        return [known[name] for name in names[len(schema) :]]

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

    def widened(self, schema: Any) -> Any:
        """Returns the output's schema. It raises InputError if an added field's name is taken."""
        return added_columns.widened(self.name, schema, self.options.added)

    def remaining(self, rows: Any, keep: Mask, edits: Mapping[int, bytes]) -> Any:
        """Returns the kept rows, with the edits applied."""
        paths = fields.paths_of(self.options)
        if edits:
            rows = record_batches.edited(rows, paths[0], edits)
        rows = rows if keep.all() else record_batches.kept(rows, keep)
        if self.options.writes_only_checked:
            return record_batches.without_stray_values(rows)
        return record_batches.without_unused_entries(rows, paths)

    def pruned_columns(self, schema: Any) -> list[int]:
        """Returns the columns in which `remaining` may take entries out of a dictionary."""
        if self.options.writes_only_checked:
            return [at for at, f in enumerate(schema) if compaction.has_dictionary(f.type)]
        return record_batches.dictionary_columns(schema, fields.paths_of(self.options))


def mark_slices(files: Sequence[ColumnarFile]) -> None:
    """Sets `is_slice` on all the files if they continue an unnamed index of pandas. Only one slice
    of a frame starts at 0, so the first two files tell."""
    for file in files[:2]:
        try:
            index = file.stored_index()
        except InputError:
            return  # Damage is reported in its turn.
        if not index or index.name is not None:
            return
        if not index.is_default:
            for each in files:
                each.is_slice = True
            return


@dataclass
class ColumnarBlock:
    source: ColumnarFile
    pieces: list[Any]
    """Consecutive record batches."""
    ends_group: bool
    input_bytes: int
    size_bytes: int
    """Roughly the memory that it holds."""

    def rows(self) -> Any:
        return pa.concat_batches(self.pieces) if self.pieces[1:] else self.pieces[0]

    def parse(self, options: ReadOptions | None = None) -> Batch:
        source = self.source.with_options(options) if options else self.source
        with source.reporting():
            return _Batch(source, self.rows(), self.ends_group, self.size_bytes)

    def edited(self, batch: "_Batch", edits: Mapping[int, bytes]) -> Block:
        with self.source.reporting("written"):
            return replace(self, pieces=[batch.edited_rows(edits)])


class _Batch:
    def __init__(self, source: ColumnarFile, rows: Any, ends_group: bool, size_bytes: int) -> None:
        self._source, self._rows, self._ends_group = source, rows, ends_group
        picked = record_batches.pick_fields(rows, source.options)
        self.values, self.texts, self.status = picked.values, picked.texts, picked.status
        self.ids, self.lines = record_batches.ids(rows), len(rows)
        self.extras = [record_batches.extra(rows, path) for path in source.options.extras]
        self._schema = source.widened(rows.schema)
        self.fields_found = picked.fields_found(source.options)
        picked.take_sample(source.options, size_bytes, partial(row_at, rows))
        self.field_sample = picked.field_sample
        self.problems = [Problem(at, at + 1, why) for at, why in sorted(picked.reasons.items())]
        self.leaves_text_out = source.options.writes_only_checked and any(
            map(compaction.shares_values, rows.schema.types)
        )
        self.size_bytes = size_bytes
        """Roughly the memory that it holds."""

    def decoded_rows(self, chosen: slice) -> list[dict[str, Any]]:
        """Returns the chosen rows as Python values."""
        return record_batches.decoded_rows(self._rows[chosen])

    def edited_rows(self, edits: Mapping[int, bytes]) -> Any:
        return self._source.remaining(self._rows, np.ones(self.lines, np.bool_), edits)

    def render(
        self,
        keep: Mask,
        edits: Mapping[int, bytes],
        *,
        compress: bool = True,
        added: Sequence[Column] = (),
    ) -> Rows:
        source = self._source
        with source.reporting("written"):
            rows = added_columns.filled(self._rows, self._schema, source.options.added, added)
            return Rows(source.remaining(rows, keep, edits), self._ends_group)
