"""The files that list each removed, edited and unreadable record.

They hold JSON Lines, under names that no glob for data takes in.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.state.ledger import Names, json_name, repeated
from maybeset.errors import CorruptFileError
from maybeset.records.contract import Batch, Status
from maybeset.records.texts import Indexes, Texts
from maybeset.storage.append import AppendFile

REMOVED, EDITED, ERRORS = FILES = "removed.log", "edited.log", "errors.log"


def json_line(value: object, **options: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, **options) + "\n"
    return text.encode(errors="backslashreplace")


class Rendering(NamedTuple):
    """A batch with its verdict carried out."""

    output: Any
    """For the source's writer."""
    edited: Indexes
    cut_lines: Texts
    """A JSON array for each edited record."""


def render(batch: Batch, verdict: Verdict, *, skip_bad: bool, compress: bool | None) -> Rendering:
    """A pure function, which may run on any thread. With `compress` None, there is no output."""
    edited = np.unique(verdict.cuts[:, 0])
    texts = cut_lines = Texts.from_list([])
    if len(edited):
        try:
            kept, kept_offsets, cut, cut_offsets = native.cut_lines(batch.texts, verdict.cuts)
        except ValueError as error:
            # A judge cuts only lines that it saw, so these cuts were stored.
            raise CorruptFileError(f"the state's journal does not fit an input: {error}") from error
        texts = Texts.from_offsets(kept, np.frombuffer(kept_offsets, np.int64))
        cut_lines = Texts.from_offsets(cut, np.frombuffer(cut_offsets, np.int64))
    keep = ~verdict.removed
    if skip_bad:
        keep &= batch.status != Status.BAD.value
    edits = dict(zip(edited.tolist(), texts, strict=True))
    output = None if compress is None else batch.render(keep, edits, compress=compress)
    return Rendering(output, edited, cut_lines)


def names_in(batch: Batch, file: str, rows_before: int, indexes: Indexes) -> Names:
    ids = repeated(b"", len(indexes)) if batch.ids is None else batch.ids.take(indexes)
    return Names(repeated(json_name(file), len(indexes)), indexes + rows_before + 1, ids)


def removed_lines(names: Names, causes: Names, verdict: Verdict) -> bytes:
    """`names` and `causes` have a row for each record that `verdict` removes."""
    lines = native.removed_lines(*names, *causes, verdict.similarities[verdict.removed])
    if not verdict.details:
        return lines
    indexes = np.flatnonzero(verdict.removed).tolist()
    return b"".join(
        json_line(json.loads(line) | verdict.details.get(index, {}))
        for index, line in zip(indexes, lines.splitlines(), strict=True)
    )


class Evidence:
    def __init__(self, folder: Path, sizes: Mapping[str, int]) -> None:
        """`sizes` is what `sync` returned, to go on from there."""
        self._files = {name: AppendFile(folder / name, sizes.get(name, 0)) for name in FILES}

    def append(self, name: str, lines: bytes) -> None:
        self._files[name].append(lines)

    def sync(self) -> dict[str, int]:
        return {name: file.sync() for name, file in self._files.items()}

    def close(self) -> None:
        for file in self._files.values():
            file.close()
