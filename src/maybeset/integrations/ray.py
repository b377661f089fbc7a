"""Deduplication of a Ray Data dataset."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from maybeset.arguments import thread_count
from maybeset.corpus.judging import AllFingerprints, Fingerprinter
from maybeset.corpus.modes import WholeRecordModeName
from maybeset.corpus.modes.registry import make_mode
from maybeset.corpus.passing import PassingJudges
from maybeset.execution import ray_session
from maybeset.execution.ray_tasks import RayBackend, fetched
from maybeset.keys import Mask
from maybeset.records import fields, in_memory
from maybeset.records.contract import ReadOptions

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["drop_duplicates"]

_MEMORY_BYTES = 1_000_000_000


def drop_duplicates(
    dataset: "Dataset",
    column: str | Sequence[str],
    *,
    mode: WholeRecordModeName = "exact",
    threshold: float | None = None,
    ngram: int | None = None,
) -> "Dataset":
    """The rows whose `column` repeats no earlier row's, by the rules of `maybeset dedup`.

    Give several columns to compare each with its own. A column holds what a field may, chats
    included; rows with nothing in any of them all stay. The dataset is materialized, and "earlier"
    is by the order of its blocks, which the result keeps.
    """
    import ray.data

    rule = make_mode(mode, whole_records=True, threshold=threshold, ngram=ngram)
    reading = ReadOptions(rule.purpose, (column,) if isinstance(column, str) else tuple(column))
    if not reading.fields:
        raise ValueError("give at least one column to compare")
    fields.check(reading)
    result: Dataset = dataset.materialize()
    if not (blocks := result.to_arrow_refs()):
        return result
    with (
        ray_session.connected(None, None) as cores,
        RayBackend(cores) as tasks,
        ExitStack() as stack,
    ):
        judges = PassingJudges(rule, _MEMORY_BYTES, thread_count("workers", None), stack)
        fingerprinter = tasks.share(judges.fingerprinter(portable=True))

        def read_ahead() -> Iterator[Any]:
            started = deque[Any]()
            for block in blocks:
                started.append(tasks.call(_read, fingerprinter, block, reading))
                if len(started) > 2 * cores:
                    yield started.popleft()
            yield from started

        kept = [
            tasks.call(_keep, block, [~own.removed for own in judges.verdicts(batches)])
            for block, batches in zip(blocks, fetched(read_ahead()), strict=True)
        ]
        return cast("Dataset", ray.data.from_arrow_refs(kept))


def _read(
    fingerprinter: Fingerprinter, table: pa.Table, reading: ReadOptions
) -> list[tuple[Mask, AllFingerprints]]:
    if not len(table):
        return []
    for name in () if fields.is_auto(reading) else reading.fields:
        if name not in table.column_names:
            raise ValueError(f"there is no column {name!r}, only {table.column_names}")
    return [(piece.live, fingerprinter(piece)) for piece in in_memory.pieces(table, reading)]


def _keep(table: pa.Table, masks: list[Mask]) -> pa.Table:
    return table.filter(np.concatenate([np.empty(0, np.bool_), *masks]))
