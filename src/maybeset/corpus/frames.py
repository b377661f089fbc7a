"""`maybeset.duplicates` and `maybeset.contaminated`, for records that are in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset.core.arguments import thread_count
from maybeset.corpus.in_memory import RESOURCE_OPTIONS, MemoryRun, with_ranks
from maybeset.corpus.option_docs import documenting, options_of
from maybeset.corpus.options import dedup_modes, make_step, merged_options
from maybeset.corpus.steps.benchmarks import Items, benchmark_reading
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.corpus.steps.item_roles import role_of, speaker_role
from maybeset.corpus.steps.step import repeatable
from maybeset.records.any_table import AnyTable, is_path, is_table
from maybeset.records.contract import ReadOptions
from maybeset.records.inputs import discover
from maybeset.records.trees import Trees, read_trees

_WHOLE_RECORD_OPTIONS = merged_options(dedup_modes(whole_records=True).values())
del _WHOLE_RECORD_OPTIONS["approximate"]


@documenting(_WHOLE_RECORD_OPTIONS | RESOURCE_OPTIONS)
def duplicates(
    table: Any, field: str | Iterable[str] = (), *, mode: str = "exact", **options: Any
) -> pa.Table:
    """Marks the rows that `maybeset.dedup` would remove with these options.

    Args:
        table: A list of texts, chats or dicts, a column, or a table of Arrow, pandas, polars or
            `datasets`. `against` may be such a table too.
        field: The field or column to compare, or several. By default `text`.
        mode: `exact` or `near`.
        **options: Those of that mode's step, and `memory` and `workers`.

    Returns:
        A table with a row for each of its rows: `is_duplicate`; `duplicate_of`, the survivor's row
        from 0, and `similarity`, both null for a survivor; `cluster_id`, the survivor's row; and
        `cluster_size`. A row of `against` is counted back from its end, so -1 is its last.

    Raises:
        ValueError: A row cannot be read, or an option is out of range or not for this mode.

    Example:
        >>> duplicates(["cat", "dog", "cat"])["duplicate_of"].to_pylist()
        [None, None, 0]
    """
    resources = {name: options.pop(name) for name in RESOURCE_OPTIONS.keys() & options}
    step = make_step(mode, options | {"field": field}, dedup_modes(whole_records=True))
    if not step.names_causes:
        raise ValueError("duplicates must know each copy's original, and `approximate` does not")
    rows = AnyTable(table, step.reading(ReadOptions()))
    with ExitStack() as stack:
        run = MemoryRun(step, stack, **resources, wants_causes=True)
        verdict = run.final_verdict(
            own for _, own in run.judge_records(with_ranks(step, rows, rows))
        )
    removed, references = verdict.removed, run.references
    survivors = np.where(removed, verdict.causes, references + np.arange(len(removed)))
    return pa.table(
        {
            "is_duplicate": removed,
            "duplicate_of": pa.array(survivors - references, mask=~removed),
            "similarity": pa.array(verdict.similarities, mask=~removed),
            "cluster_id": survivors - references,
            "cluster_size": np.bincount(survivors)[survivors],
        }
    )


@documenting(options_of(Decontaminate) | {"workers": RESOURCE_OPTIONS["workers"]})
def contaminated(
    table: Any, against: Any, field: str | Iterable[str] = (), **options: Any
) -> pa.Table:
    """Marks the rows that `maybeset.decontaminate` would remove with these options.

    Args:
        table: As for `duplicates`.
        against: The benchmarks: a path, a table as above, a list of either, or a dict of tables by
            their names.
        field: The fields or columns to check. By default all of each row.
        **options: Those of `Decontaminate`, and `workers`.

    Returns:
        A table with a row for each row of `table`: `is_contaminated`, and for the item that matches
        best, its `benchmark`, its row there from 0 as `item`, and the `overlap`. With
        `rephrased=True`, the column `rephrased` tells the rows that only this option marks.

    Raises:
        ValueError: A row cannot be read, or an option is out of range.
        InputError: A benchmark cannot be read, or has no usable item.

    Example:
        >>> question = "Which river flows through the capital of Hungary and three other capitals?"
        >>> marks = contaminated([f"Quiz: {question}", "A page about bees."], [question])
        >>> marks["is_contaminated"].to_pylist()
        [True, False]
    """
    threads = thread_count("workers", options.pop("workers", None))
    step = Decontaminate(field=field, **options)
    rows = AnyTable(table, step.reading(ReadOptions()))
    step = step.with_items(_items(repeatable(against), tuple(step.against_field), threads), threads)
    leaks: list[dict[str, Any]] = []
    with ExitStack() as stack:
        for _, verdict in MemoryRun(step, stack, workers=threads).judge_records(rows):
            leaks += (verdict.details.get(at, {}) for at in range(len(verdict.removed)))
    names = [leak.get("duplicate_of") for leak in leaks]
    return pa.table(
        {
            "is_contaminated": pa.array(map(bool, leaks), pa.bool_()),
            "benchmark": pa.array([name and name["file"] for name in names], pa.string()),
            "item": pa.array(
                [name["row"] - 1 if name and "row" in name else None for name in names], pa.int64()
            ),
            "overlap": pa.array([leak.get("overlap") for leak in leaks], pa.float64()),
        }
        | (
            {"rephrased": pa.array(["rephrased" in leak for leak in leaks], pa.bool_())}
            if step.rephrased
            else {}
        )
    )


def _items(against: Any, chosen: tuple[str, ...], threads: int) -> Items:
    reading = benchmark_reading(chosen)
    if _names_tables(against, chosen):
        named = [(str(name), own) for name, own in against.items()]
    elif isinstance(against, list | tuple) and against and all(map(_is_benchmark, against)):
        named = [(f"benchmark {number}", own) for number, own in enumerate(against, 1)]
    else:
        named = [("benchmark", against)]
    with ThreadPoolExecutor(threads) as pool:
        benchmarks: list[tuple[str, Iterator[Trees]]] = []
        for name, own in named:
            if isinstance(own, str | os.PathLike):
                sources = discover([own], reading)
                benchmarks += [(s.name, read_trees(s, pool, threads)) for s in sources]
            else:
                benchmarks.append((name, AnyTable(own, reading).trees()))
        return Items(benchmarks, chosen)


def _is_benchmark(given: Any) -> bool:
    """Tells whether a member of a list is a path or a table, and not a benchmark's record."""
    if isinstance(given, list | tuple):
        return not any(isinstance(own, dict) and speaker_role(own) is not None for own in given)
    is_column = hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")
    return is_table(given) or is_column or is_path(given)


def _names_tables(against: Any, chosen: tuple[str, ...]) -> bool:
    """Whether it is a dict of benchmarks by their names, and not one benchmark's dict of columns.

    Lists of texts could be either. They are columns if they are equally long and some key is the
    name of a field, such as `question`.
    """
    if not (isinstance(against, Mapping) and against):
        return False
    if any(isinstance(own, str | os.PathLike) for own in against.values()):
        raise TypeError("a dict for `against` holds tables or lists; give paths in a list instead")
    if any(map(is_table, against.values())) or all(map(_has_fields, against.values())):
        return True
    names_field = chosen or any(key == "text" or role_of(str(key)) is not None for key in against)
    return not names_field or len(set(map(len, against.values()))) > 1


def _has_fields(table: Any) -> bool:
    return isinstance(table, list) and all(isinstance(row, dict) for row in table)
