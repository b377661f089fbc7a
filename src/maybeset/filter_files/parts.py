"""Builds a filter on Ray: each lane fills one with its share of the keys, and they are merged."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from maybeset.corpus.cluster import session, shares
from maybeset.corpus.cluster.mesh import Each, Lane, Mesh, fetched, open_mesh
from maybeset.corpus.cluster.shares import Part
from maybeset.errors import FilterFullError, InputError
from maybeset.filter_files.building import LEAST_CAPACITY, Census, Hashes, Recipe, fill
from maybeset.filter_files.editing import in_turn, merge_into, spool_beside
from maybeset.filter_files.reading import KeyReader, Parsed, column
from maybeset.filters.base import Filter
from maybeset.keys import hash_many
from maybeset.records.contract import Problem
from maybeset.secret import derive
from maybeset.storage import files

_MERGEABLE = "bloom", "classic", "counting", "cuckoo"


@dataclass
class _Read:
    """What a lane met in one part."""

    input: int
    reader: KeyReader
    lines: int = 0
    problem: Problem | None = None


def build_file(
    path: str, recipe: Recipe, reader: KeyReader, address: str | None, workers: int | None
) -> Filter:
    """As `building.build_file`. Without a capacity, the input is read twice."""
    if recipe.kind not in _MERGEABLE:
        raise ValueError(
            f"parts of a {recipe.kind} filter cannot be merged; "
            f"use --engine local, or --kind {', '.join(_MERGEABLE)}"
        )
    shares.require_files(reader.sources)
    if os.path.realpath(path) in (source.location for source in reader.sources):
        raise ValueError(f"{path} is one of the inputs; write to another path")
    recipe.empty(recipe.capacity or LEAST_CAPACITY)
    files.refuse_shared(path)
    spool_beside(path).close()
    try:
        with session.connected(address, workers) as cores, open_mesh(cores, 0) as mesh:
            built = _build(mesh, recipe, reader)
    except FilterFullError as error:
        raise FilterFullError("the input has more keys than fit; raise --capacity") from error
    with in_turn(path):
        built.save(path)
    return built


def _build(mesh: Mesh, recipe: Recipe, reader: KeyReader) -> Filter:
    parts, skips = shares.share_out(mesh, [], reader.sources), reader.skips_bad
    if not (capacity := recipe.capacity):
        reads, censuses = mesh.run(_count, recipe, parts, skips, values=2)
        _add_up(reads, KeyReader(reader.sources, skips))
        capacity = _merged(mesh, censuses).capacity
    reads, filters = mesh.run(_fill, recipe, capacity, parts, skips, values=2)
    _add_up(reads, reader)
    built: Filter = _merged(mesh, filters)
    return built


def _hashes(recipe: Recipe, share: list[Part], skips: bool, reads: list[_Read]) -> Iterator[Hashes]:
    hash_key = secret.hash_key if (secret := derive(recipe.secret)) else None

    def work(parsed: Parsed) -> tuple[Parsed, Hashes]:
        return parsed, hash_many(column(parsed.keys), hash_key)

    for part in share:
        # Only the driver knows a part's first line, so it words the problems.
        reads.append(read := _Read(part.input, KeyReader([part.source], skips_bad=True)))
        for parsed, hashes in read.reader.map(work):
            if parsed.batch.problems and not read.problem:
                first = parsed.batch.problems[0]
                read.problem = first._replace(line=read.lines + first.line)
                if not skips:
                    return
            read.lines += parsed.batch.lines
            yield hashes


def _count(lane: Lane, recipe: Recipe, share: list[Part], skips: bool) -> tuple[Any, Census]:
    reads, census = list[_Read](), Census()
    for hashes in _hashes(recipe, share, skips, reads):
        census.take(hashes)
    return reads, census


def _fill(
    lane: Lane, recipe: Recipe, capacity: int, share: list[Part], skips: bool
) -> tuple[Any, Filter]:
    reads: list[_Read] = []
    return reads, fill(recipe.empty(capacity), _hashes(recipe, share, skips, reads))


def _add_up(reads: Each, total: KeyReader) -> None:
    lines = [0] * len(total.sources)
    for read in (read for own in fetched(reads) for read in own):
        if read.problem:
            line, name = lines[read.input] + read.problem.line, total.sources[read.input].name
            problem = f"{name}, line {line}: {read.problem.reason}"
            if not total.skips_bad:
                raise InputError(f"{problem} (--on-error skip passes over such records)")
            total.first_skipped = total.first_skipped or problem
        lines[read.input] += read.lines
        total.keys += read.reader.keys
        total.empty += read.reader.empty
        total.skipped += read.reader.skipped


def _merge(target: Any, other: Any) -> Any:
    merge_into(target, other)
    return target


def _merged(mesh: Mesh, parts: list[Any]) -> Any:
    """Two at a time, so that no task holds more."""
    while len(parts) > 1:
        pairs = [parts[at : at + 2] for at in range(0, len(parts), 2)]
        parts = [mesh.call(_merge, *pair) if pair[1:] else pair[0] for pair in pairs]
    return next(fetched(parts))
