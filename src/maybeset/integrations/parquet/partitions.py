"""The columns that Hive-style folder names such as `day=2024-05-31/` stand for."""

import os
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

import pyarrow as pa

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def partition_values(folders: Iterable[str]) -> dict[str, dict[str, pa.Scalar]]:
    """Maps each folder to its partition columns' values. A column has one type in all folders."""
    values: dict[str, dict[str, pa.Scalar]] = {folder: {} for folder in folders}
    texts: dict[str, dict[str, str | None]] = {}
    for folder in values:
        for part in folder.split(os.sep):
            name, equals, text = part.partition("=")
            if name and equals:
                text_of = texts.setdefault(unquote(name), {})
                text_of[folder] = None if text in _NULLS else unquote(text)
    for name, text_of in texts.items():
        typed = _typed(pa.array(text_of.values(), pa.string()))
        for folder, value in zip(text_of, typed, strict=True):
            values[folder][name] = value
    return values


def _typed(texts: pa.Array) -> pa.Array:
    for kind in (pa.int64(), pa.date32()):
        with suppress(pa.ArrowInvalid):
            # `007` stays text.
            if (typed := texts.cast(kind)).cast(pa.string()) == texts:
                return typed
    return texts
