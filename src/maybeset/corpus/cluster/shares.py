"""Cuts the inputs into consecutive shares of about one size."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from maybeset.corpus.cluster.mesh import Each, Mesh, fetched
from maybeset.errors import InputError
from maybeset.records.contract import Source
from maybeset.records.formats.text import TextSource

# What a task holds for each byte of text, roughly. A record of plain lines is far shorter.
_HELD_BYTES = {"exact": 0.1, "paragraph": 1, "near": 1, "ngram": 8, "decontaminate": 0.02}
_HELD_BYTES_OF_LINES = 2
_COMPRESSION = 4


class Part(NamedTuple):
    source: Source
    input: int
    """Which input it is, or is a part of."""
    reference: bool


def require_files(sources: Iterable[Source]) -> None:
    for source in sources:
        if source.size_bytes is None:
            raise ValueError(
                f"Ray's nodes cannot read {source.name}, which is a pipe; "
                "save it on storage that they share, or use --engine local"
            )


def require_unchanged(sources: Iterable[Any]) -> None:
    """Verdicts from a first reading would remove the wrong records of another file."""
    for source in sources:
        if source.remote:
            info = source.remote[0].get_file_info(source.remote[1])
            now = info.size, info.mtime_ns
        else:
            status = os.stat(source.location)
            now = status.st_size, status.st_mtime_ns
        # A listing may tell a time more finely than a request for one file does.
        slack_ns = 10**9 if source.remote else 0
        if now[0] != source.size_bytes or abs((now[1] or 0) - (source.modified_ns or 0)) > slack_ns:
            raise changed(source)


def changed(source: Source) -> InputError:
    return InputError(f"{source.name} changed while it was being read; run again when it is whole")


def _weight(source: Source) -> int:
    plain = isinstance(source, TextSource) and not source.compression
    return (source.size_bytes or 0) * (1 if plain else _COMPRESSION) + 1


def lanes_for(sources: Iterable[Source], mode: str, cores: int, memory_bytes: int) -> int:
    rate = _HELD_BYTES[mode]
    held = sum(_weight(s) * (rate + _HELD_BYTES_OF_LINES * s.plain_lines) for s in sources)
    return cores * math.ceil(held / memory_bytes / cores)


def _split(source: Source, target_bytes: int) -> list[Source]:
    return source.split(target_bytes)


def share_out(mesh: Mesh, references: Sequence[Source], sources: Sequence[Source]) -> Each:
    """A list of `Part` for each lane."""
    inputs = [*references, *sources]
    share = sum(map(_weight, inputs)) / mesh.width
    # Only a file that outweighs a share is split, as its parts must be joined again.
    splitting = {
        at: mesh.call(_split, source, math.ceil((source.size_bytes or 0) / pieces))
        for at, source in enumerate(inputs)
        if (pieces := math.ceil(_weight(source) / share)) > 1
    }
    splits = dict(zip(splitting, fetched(splitting.values()), strict=True))
    shares, before = Each([] for _ in range(mesh.width)), 0
    for at, whole in enumerate(inputs):
        for source in splits.get(at, [whole]):
            lane = min(int((before + _weight(source) / 2) / share), mesh.width - 1)
            shares[lane].append(Part(source, at, at < len(references)))
            before += _weight(source)
    return shares
