"""Divides inputs among the tasks of a cluster."""

import math
from collections.abc import Iterable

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
    """Estimates a source's size once it is decompressed. The result is never 0."""
    return (source.size_bytes or 0) * (_USUAL_COMPRESSION if source.is_packed else 1) + 1


def split_large(source: Source, share_bytes: float) -> list[Source]:
    """Returns the spans of a source. It has several only if it has more text than `share_bytes`."""
    count = math.ceil(text_bytes(source) / share_bytes)
    return source.split(math.ceil((source.size_bytes or 0) / count)) if count > 1 else [source]
