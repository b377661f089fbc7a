"""The writing side of an engine: it carries out the driver's orders, on any thread or node."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.modes.mode import Cutter
from maybeset.corpus.output import evidence
from maybeset.corpus.report import sizes
from maybeset.errors import CorruptFileError
from maybeset.keys import Mask
from maybeset.records.contract import Batch, Column, Source
from maybeset.records.edits import NO_EDITS, Edits
from maybeset.records.formats.bundles import Bundle
from maybeset.records.texts import Bytes, Indexes

_NO_LINES: Bytes = np.empty(0, np.uint8)


class Order(NamedTuple):
    """What to write of one batch."""

    keep: Mask
    cuts: Indexes
    """As in `Verdict`."""
    rows_before: int
    lines_before: int
    """Both are counted from the start of the whole input."""
    added: Sequence[Column] = ()
    removed: Mask | None = None
    """The records whose text is to be counted as removed. None if the driver has counted it."""

    @property
    def needs_text(self) -> bool:
        """Whether the batch must be parsed, also if it is not written."""
        return len(self.cuts) > 0 or self.removed is not None


class Edited(NamedTuple):
    """A batch's lines for the list of edited records, and what to add to its files' counts."""

    lines: Bytes
    amounts: sizes.Amounts

    @property
    def size_bytes(self) -> int:
        return len(self.lines)


class Written(NamedTuple):
    """An input's output is complete, though not yet durable or published."""

    staged: str | None = None
    """Where another machine has put it, if there is to be a file."""
    size_bytes: int = 0


class Editor(NamedTuple):
    """Applies orders to batches. It can be pickled."""

    cutter: Cutter | None
    lists_edits: bool
    compress: bool | None
    """As for `Batch.render`. None means that there is no output."""

    def carry_out(
        self, source: Source, batch: Batch, order: Order, bundle: Bundle | None = None
    ) -> tuple[Any, Edited]:
        """The first result is for the source's writer. Any thread may call it."""
        edits, lines, amounts = NO_EDITS, _NO_LINES, sizes.no_amounts(bundle)
        if order.removed is not None:
            amounts = sizes.of_removals(batch, order.removed, bundle)
        if self.cutter and len(order.cuts):
            try:
                kept, listed = self.cutter(batch.texts, order.cuts)
            except ValueError as error:
                # A judge cuts only what it saw, so these cuts were stored.
                raise CorruptFileError(
                    f"the state's journal does not fit an input: {error}"
                ) from error
            edited = order.cuts[np.diff(order.cuts[:, 0], prepend=-1) != 0, 0]
            edits = Edits(edited, kept)
            amounts += sizes.of_cuts(batch.texts, edited, kept, bundle)
            if self.lists_edits and not source.plain_lines:
                if bundle:
                    names = evidence.names_in_bundle(batch.ids, bundle, edited)
                else:
                    names = evidence.names_in(batch.ids, source.name, order.rows_before, edited)
                lines = np.frombuffer(native.edited_lines(*names, listed), np.uint8)
        if self.compress is None:
            return None, Edited(lines, amounts)
        rendered = batch.render(order.keep, edits, compress=self.compress, added=order.added)
        return rendered, Edited(lines, amounts)


@contextmanager
def naming_place(source: Source, lines_before: int) -> Iterator[None]:
    """Adds to a failure to write how far the input had come."""
    try:
        yield
    except OSError as error:
        # A new error, as a changed `strerror` would be lost on its way from another process.
        reason = f"{error.strerror or error}, from line {lines_before + 1} of {source.name} on"
        raise OSError(error.errno, reason, error.filename) from error
