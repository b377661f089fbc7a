"""Rebuilds Arrow arrays whose buffers may hold values that none of their rows has.

Dictionaries and views keep the text of removed rows, and writers store those buffers whole.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maybeset.records.formats.arrow.data_types import TEXT_TYPES, has_type, without_view

# The entries of an ordered dictionary are categories, and so a part of the column's type. An unused
# one is taken out only if it is long enough to be more than a label.
_LONGEST_LABEL_BYTES = 24


def shares_values(kind: pa.DataType) -> bool:
    """Tells whether an array of this type may hold values that belong to none of its rows."""
    return has_type(kind, lambda own: _is_dictionary(own) or _is_view(own))


def has_dictionary(kind: pa.DataType) -> bool:
    """Tells whether `compacted` may give two arrays of this type different dictionaries."""
    return has_type(kind, _is_dictionary)


def _is_dictionary(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind)) and has_type(kind, TEXT_TYPES.__contains__)


def _is_view(kind: pa.DataType) -> bool:
    return _is_list_view(kind) or without_view(kind) != kind


def _is_list_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind))


def compacted(array: Any, take: Callable[[Any, Any], Any]) -> Any:
    """Returns an equal array that holds only its rows' values. `take` is `Array.take` for any type.

    Raises:
        ArrowNotImplementedError: Such values lie within a union or a run-end encoding.
    """
    if not shares_values(kind := array.type):
        return array
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, compacted(array.storage, take))
    if without_view(kind) != kind:
        return array.cast(without_view(kind)).cast(kind)
    if pa.types.is_dictionary(kind):
        return _with_used_entries(array, take)
    nulls = array.is_null() if array.null_count else None
    if pa.types.is_struct(kind):
        children = [compacted(child, take) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=nulls)
    if pa.types.is_fixed_size_list(kind):
        values = array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        return type(array).from_arrays(compacted(values, take), type=kind, mask=nulls)
    if pa.types.is_map(kind):
        pairs = compacted(array.view(pa.list_(kind.field(0))), take)
        return pairs.view(kind)
    if not hasattr(array, "value_lengths"):
        raise pa.ArrowNotImplementedError(str(kind))
    sizes = array.value_lengths().fill_null(0)
    offsets = pa.array(np.r_[0, np.cumsum(sizes.to_numpy())], sizes.type)
    bounds = (offsets[:-1], sizes) if _is_list_view(kind) else (offsets,)
    return type(array).from_arrays(*bounds, compacted(array.flatten(), take), type=kind, mask=nulls)


def _with_used_entries(array: Any, take: Callable[[Any, Any], Any]) -> Any:
    kind, entries = array.type, array.dictionary
    used = array.indices.unique().drop_null()
    if kind.ordered:
        sizes = pc.binary_length(entries.cast(pa.large_binary())).fill_null(0).to_numpy()
        labels = np.flatnonzero(sizes <= _LONGEST_LABEL_BYTES)
        used = pa.array(np.union1d(labels, used.to_numpy().astype(np.int64)), kind.index_type)
    if entries.null_count:  # Arrow cannot join dictionaries that hold a null.
        used = used.filter(take(entries, used).is_valid())
    indices = pc.index_in(array.indices, used).cast(kind.index_type)
    kept = compacted(take(entries, used), take)
    return pa.DictionaryArray.from_arrays(indices, kept, ordered=kind.ordered)
