"""`maybeset.duplicates` and `maybeset.contaminated`, for records that are in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from maybeset._native import corpus as native
from maybeset.arguments import names_given, thread_count
from maybeset.corpus.curation import ranks
from maybeset.corpus.curation.options import Curation
from maybeset.corpus.curation.reordering import Reordering
from maybeset.corpus.job import memory_budget
from maybeset.corpus.judging import AllFingerprints
from maybeset.corpus.modes import WholeRecordModeName
from maybeset.corpus.modes.benchmarks import Items, benchmark_reading
from maybeset.corpus.modes.decontaminate import Decontaminate
from maybeset.corpus.modes.exact import Normalization
from maybeset.corpus.modes.item_roles import role_of, speaker_role
from maybeset.corpus.modes.registry import make_mode
from maybeset.corpus.passing import PassingJudges
from maybeset.corpus.verdicts import NO_CAUSE, Verdict
from maybeset.execution.threads import ordered_groups
from maybeset.keys import Mask
from maybeset.records.any_table import AnyTable, is_table
from maybeset.records.contract import ReadOptions, Records
from maybeset.records.formats.names import by_name
from maybeset.records.inputs import discover
from maybeset.records.locations import is_remote
from maybeset.records.trees import Trees, read_trees


def duplicates(
    table: Any,
    field: str | Iterable[str] = (),
    *,
    mode: WholeRecordModeName = "exact",
    keep: str = "first",
    normalize: Normalization | None = None,
    threshold: float | None = None,
    ngram: int | None = None,
    memory: int | str = "1GB",
    workers: int | None = None,
) -> pa.Table:
    """Marks the rows that `maybeset.dedup` would remove with these options.

    `table` is a list of texts, chats or dicts, a column, or a table of Arrow, pandas, polars or
    `datasets`. The result has a row for each of its rows: `is_duplicate`; `duplicate_of`, the
    survivor's row from 0, and `similarity`, both null for a survivor; `cluster_id`, the survivor's
    row; and `cluster_size`. A row that cannot be read raises ValueError.
    """
    rule = make_mode(
        mode, whole_records=True, threshold=threshold, ngram=ngram, normalize=normalize
    )
    curation, fields = Curation(keep), names_given(field)
    curation.check(rule, fields, has_state=False)
    preference, threads = curation.preference, thread_count("workers", workers)
    rows = AnyTable(table, ReadOptions(rule.purpose, fields))
    with ExitStack() as stack:
        judges = PassingJudges(rule, memory_budget(memory), threads, stack, wants_causes=True)
        groups = _fingerprinted(rows, judges, threads, stack)
        if preference:
            name = preference.field or ""
            ranking = ranks.Ranking(name, preference.highest, (), judges.folder, stack)
            reordering, lives = Reordering(judges, judges.folder, stack), []
            for piece, found in (each for group in groups for each in group):
                reordering.add(found, piece.live)
                lives.append(piece.live)
                if not name:
                    ranking.add_lengths(piece.texts.characters(), piece.live)
            if name and lives:
                _rank(ranking, name, rows.values_of(name), np.concatenate(lives))
            verdicts = [reordering.judge(ranking, 0, memory_budget(memory))]
        else:
            batches = ([(piece.live, found) for piece, found in group] for group in groups)
            verdicts = [verdict for group in batches for verdict in judges.verdicts(group)]
        verdicts.append(Verdict.keeping(0))
        removed = np.concatenate([verdict.removed for verdict in verdicts])
        causes = np.concatenate([verdict.causes for verdict in verdicts])
        similarities = np.concatenate([verdict.similarities for verdict in verdicts])
    native.name_survivors(np.empty(0, np.uint8), 0, removed, causes, similarities)
    survivors = np.where(causes == NO_CAUSE, np.arange(len(causes)), causes)
    return pa.table(
        {
            "is_duplicate": removed,
            "duplicate_of": pa.array(causes, mask=~removed),
            "similarity": pa.array(similarities, mask=~removed),
            "cluster_id": survivors,
            "cluster_size": np.bincount(survivors)[survivors],
        }
    )


def contaminated(
    table: Any,
    against: Any,
    field: str | Iterable[str] = (),
    *,
    against_field: str | Iterable[str] = (),
    min_overlap: float = Decontaminate.min_overlap,
    ngram: int | None = None,
    rephrased: bool = False,
    workers: int | None = None,
) -> pa.Table:
    """Marks the rows that `maybeset.decontaminate` would remove with these options.

    `table` is as for `duplicates`. So is `against`, or it is a path, a list of paths or of such
    tables, or a dict of tables by their names. The result has a row for each row of `table`:
    `is_contaminated`, and for the item that matches best, its `benchmark`, its row there from 0 as
    `item`, and the `overlap`.
    With `rephrased=True`, the column `rephrased` tells the rows that only this option marks.
    """
    rule = Decontaminate(min_overlap, ngram, names_given(against_field), rephrased=rephrased)
    threads = thread_count("workers", workers)
    rows = AnyTable(table, rule.reading(ReadOptions(fields=names_given(field))))
    items = _items(against, tuple(rule.against_fields), threads)
    leaks: list[dict[str, Any]] = []
    with ExitStack() as stack:
        judges = PassingJudges(rule.against(items, threads), memory_budget("1GB"), threads, stack)
        for group in _fingerprinted(rows, judges, threads, stack):
            for verdict in judges.verdicts([(piece.live, found) for piece, found in group]):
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
            if rephrased
            else {}
        )
    )


def _fingerprinted(
    rows: AnyTable, judges: PassingJudges, threads: int, stack: ExitStack
) -> Iterator[list[tuple[Records, AllFingerprints]]]:
    fingerprinter, pool = judges.fingerprinter(), stack.enter_context(ThreadPoolExecutor(threads))
    groups = ordered_groups(
        lambda piece: (piece, fingerprinter(piece)), rows, pool, 2 * threads + 2
    )
    return stack.enter_context(closing(groups))


def _rank(ranking: ranks.Ranking, field: str, values: list[Any], live: Mask) -> None:
    try:
        ranking.add(values, live)
    except ranks.UnusableValueError as error:
        position, reason = error.args
        reason = reason.replace("--keep", "`keep`").partition("; if it stands for")[0]
        raise ValueError(f"at position {position}: {reason}") from None
    if len(live) and not ranking.has_values:
        raise ValueError(f"no row has a value in {field!r}; correct `keep`")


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
    return is_table(given) or is_column or _is_path(given)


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


def _is_path(item: object) -> bool:
    """Whether an item of `against` is a file's name, and not the text of a benchmark's item."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_name = not any(map(str.isspace, item)) and (is_remote(item) or by_name(item)[0] is not None)
    return is_name or os.path.exists(item)
