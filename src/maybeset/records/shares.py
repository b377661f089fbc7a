"""Divides inputs among the tasks of a cluster."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from maybeset.execution.backend import Backend
from maybeset.records.contract import Source

_USUAL_COMPRESSION = 3


def require_files(sources: Iterable[Source]) -> None:
    for source in sources:
        if source.size_bytes is None:
            raise ValueError(
                f"Ray's nodes cannot read {source.name}, which is a pipe; "
                "save it on storage that they share, or use --engine local"
            )


def text_bytes(source: Source) -> int:
    """A guess at its size once it is unpacked. It is never 0."""
    return (source.size_bytes or 0) * (_USUAL_COMPRESSION if source.is_packed else 1) + 1


class _Spans(NamedTuple):
    sources: list[Source]
    size_bytes: int = 0


def _split(source: Source, pieces: int) -> Iterator[_Spans]:
    yield _Spans(source.split(math.ceil((source.size_bytes or 0) / pieces)))


def split_large(backend: Backend, sources: Sequence[Source]) -> list[list[Source]]:
    """The spans of each source. Only one that outweighs a core's share has several."""
    share = sum(map(text_bytes, sources)) / backend.slots
    tasks = {
        at: backend.start(_split, source, pieces)
        for at, source in enumerate(sources)
        if (pieces := math.ceil(text_bytes(source) / share)) > 1
    }
    return [tasks[at].take()[0].sources if at in tasks else [s] for at, s in enumerate(sources)]
