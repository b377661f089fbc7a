"""Builds a filter on Ray: each task fills one with its share of the keys, and they are merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from maybeset.core.keys import hash_many
from maybeset.errors import FilterFullError
from maybeset.execution import ray_session
from maybeset.execution.ray_tasks import RayBackend, fetched
from maybeset.filter_files.building import (
    LEAST_CAPACITY,
    DistinctCounter,
    FilterOptions,
    Hashes,
    fill,
)
from maybeset.filter_files.editing import edit_lock, merge_into, spool_beside
from maybeset.filter_files.key_reader import KeyReader, Parsed, column
from maybeset.filters.base import Filter
from maybeset.records import shares
from maybeset.records.contract import Problem, Source
from maybeset.records.standard_output import refuse_as_output
from maybeset.storage import files

_Share: TypeAlias = list[tuple[int, Source]]
"""Spans of inputs, each with the number of its input."""

_MERGEABLE = "bloom", "classic", "counting", "cuckoo"


@dataclass
class _Read:
    """The counts of one span of an input, and the first bad record that a task found in it."""

    input: int
    reader: KeyReader
    lines: int = 0
    problem: Problem | None = None


def build_file(
    path: str, recipe: FilterOptions, reader: KeyReader, address: str | None, workers: int | None
) -> Filter:
    """Does on Ray what `building.build_file` does. Without a capacity, the input is read twice."""
    if recipe.kind not in _MERGEABLE:
        raise ValueError(
            f"parts of a {recipe.kind} filter cannot be merged; "
            f"use --engine local, or --kind {', '.join(_MERGEABLE)}"
        )
    shares.require_files(reader.sources)
    refuse_as_output(reader.sources, path)
    recipe.empty(recipe.capacity or LEAST_CAPACITY)
    files.refuse_shared(path)
    spool_beside(path).close()
    try:
        with ray_session.connected(address, workers) as cores, RayBackend(cores) as tasks:
            built = _build(tasks, recipe, reader)
    except FilterFullError as error:
        raise FilterFullError("the input has more keys than fit; raise --capacity") from error
    with edit_lock(path):
        built.save(path)
    return built


def _build(tasks: RayBackend, recipe: FilterOptions, reader: KeyReader) -> Filter:
    skips = reader.skips_bad
    share_bytes = sum(map(shares.text_bytes, reader.sources)) / tasks.slots
    divided = _share_out([shares.split_large(s, share_bytes) for s in reader.sources], tasks.slots)
    if not (capacity := recipe.capacity):
        reads, counter = _merged(tasks, [tasks.call(_count, recipe, own, skips) for own in divided])
        _add_up(reads, KeyReader(reader.sources, skips))
        capacity = counter.capacity
    reads, built = _merged(
        tasks, [tasks.call(_fill, recipe, capacity, own, skips) for own in divided]
    )
    _add_up(reads, reader)
    return cast(Filter, built)


def _share_out(spans: list[list[Source]], count: int) -> list[_Share]:
    """Divides the spans, in order, into at most `count` shares of about equal size."""
    numbered = [(at, span) for at, own in enumerate(spans) for span in own]
    share_bytes, before = sum(shares.text_bytes(span) for _, span in numbered) / count, 0
    divided: list[_Share] = [[] for _ in range(count)]
    for at, span in numbered:
        middle = before + shares.text_bytes(span) / 2
        divided[min(int(middle / share_bytes), count - 1)].append((at, span))
        before += shares.text_bytes(span)
    return list(filter(None, divided))


def _hashes(
    recipe: FilterOptions, share: _Share, skips: bool, reads: list[_Read]
) -> Iterator[Hashes]:
    hash_key = recipe.hash_key

    def work(parsed: Parsed) -> tuple[Parsed, Hashes]:
        return parsed, hash_many(column(parsed.keys), hash_key)

    for number, span in share:
        # Only the driver knows a span's first line number, so it reports the bad records.
        reads.append(read := _Read(number, KeyReader([span], skips_bad=True)))
        for parsed, hashes in read.reader.map(work):
            if parsed.batch.problems and not read.problem:
                first = parsed.batch.problems[0]
                read.problem = first._replace(line=read.lines + first.line)
                if not skips:
                    return
            read.lines += parsed.batch.lines
            yield hashes


def _count(recipe: FilterOptions, share: _Share, skips: bool) -> tuple[Any, DistinctCounter]:
    reads, counter = list[_Read](), DistinctCounter()
    for hashes in _hashes(recipe, share, skips, reads):
        counter.take(hashes)
    return reads, counter


def _fill(recipe: FilterOptions, capacity: int, share: _Share, skips: bool) -> tuple[Any, Filter]:
    reads: list[_Read] = []
    return reads, fill(recipe.empty(capacity), _hashes(recipe, share, skips, reads))


def _add_up(reads: list[_Read], total: KeyReader) -> None:
    lines = [0] * len(total.sources)
    for read in reads:
        if read.problem:
            line = lines[read.input] + read.problem.line
            total.report(total.sources[read.input], line, read.problem.reason)
        lines[read.input] += read.lines
        total.keys += read.reader.keys
        total.empty += read.reader.empty
        total.skipped += read.reader.skipped


def _merge(first: tuple[list[_Read], Any], second: tuple[list[_Read], Any]) -> Any:
    merge_into(first[1], second[1])
    return first[0] + second[0], first[1]


def _merged(tasks: RayBackend, results: list[Any]) -> Any:
    """Merges the tasks' results in pairs, so that no task holds more than two filters."""
    while len(results) > 1:
        pairs = [results[at : at + 2] for at in range(0, len(results), 2)]
        results = [tasks.call(_merge, *pair) if pair[1:] else pair[0] for pair in pairs]
    return next(fetched(results))
