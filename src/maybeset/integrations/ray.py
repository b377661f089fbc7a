"""Deduplication of a Ray Data dataset."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from maybeset.core.keys import Mask
from maybeset.corpus.in_memory import (
    RESOURCE_OPTIONS,
    Fingerprinted,
    MemoryRun,
    fingerprinted,
    with_ranks,
)
from maybeset.corpus.option_docs import documenting
from maybeset.corpus.options import dedup_modes, make_step, merged_options
from maybeset.corpus.steps.judges import Fingerprinter
from maybeset.corpus.steps.step import Step
from maybeset.execution import ray_session
from maybeset.execution.ray_tasks import RayBackend, fetched
from maybeset.records import fields, in_memory
from maybeset.records.any_table import AnyTable
from maybeset.records.contract import ReadOptions

if TYPE_CHECKING:
    from ray.data import Dataset

__all__ = ["drop_duplicates"]

_OPTIONS = merged_options(dedup_modes(whole_records=True).values()) | RESOURCE_OPTIONS
del _OPTIONS["field"]


@documenting(_OPTIONS)
def drop_duplicates(
    dataset: "Dataset", column: str | Sequence[str], *, mode: str = "exact", **options: Any
) -> "Dataset":
    """Removes the rows that `maybeset.dedup` would remove with these options.

    The dataset is materialized. "Earlier" is by the order of its blocks, which the result keeps.
    Only fingerprints come to the calling program, which judges them.

    Args:
        dataset: A Ray Data dataset.
        column: The column to compare, or several. Rows with nothing in any of them all stay.
        mode: `exact` or `near`.
        **options: Those of that mode's step, and `memory` and `workers`.

    Returns:
        The rows that stay.

    Raises:
        ValueError: A column is not there, or an option is out of range or not for this mode.
    """
    import ray.data

    resources = {name: options.pop(name) for name in RESOURCE_OPTIONS.keys() & options}
    step = make_step(mode, options | {"field": column}, dedup_modes(whole_records=True))
    if not step.field:
        raise ValueError("give at least one column to compare")
    fields.check(step.reading(ReadOptions()))
    result: Dataset = dataset.materialize()
    if not (blocks := result.to_arrow_refs()):
        return result
    with (
        ray_session.connected(None, None) as cores,
        RayBackend(cores) as tasks,
        ExitStack() as stack,
    ):
        run = MemoryRun(step, stack, **resources)
        shared = tasks.share(replace(step, against=())), tasks.share(run.judges.portable)

        def read_ahead() -> Iterator[Any]:
            started = deque[Any]()
            for block in blocks:
                started.append(tasks.call(_read, *shared, block))
                if len(started) > 2 * cores:
                    yield started.popleft()
            yield from started

        verdicts = [run.judge(batches) for batches in fetched(read_ahead())]
        ends = np.cumsum([sum(len(verdict.removed) for verdict in own) for own in verdicts])
        stays = ~run.final_verdict(verdict for own in verdicts for verdict in own).removed
        masks = zip(blocks, np.split(stays, ends[:-1]), strict=True)
        return cast("Dataset", ray.data.from_arrow_refs([tasks.call(_keep, *own) for own in masks]))


def _read(step: Step, fingerprint: Fingerprinter, table: pa.Table) -> list[Fingerprinted]:
    reading = step.reading(ReadOptions())
    if not len(table):
        return []
    for name in () if fields.is_auto(reading) else reading.fields:
        if name not in table.column_names:
            raise ValueError(f"there is no column {name!r}, only {table.column_names}")
    batches = with_ranks(step, AnyTable(table, reading), in_memory.pieces(table, reading))
    return [fingerprinted(step, fingerprint, batch) for batch in batches]


def _keep(table: pa.Table, stays: Mask) -> pa.Table:
    return table.filter(stays)
