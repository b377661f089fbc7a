"""Fields of Arrow record batches: reading them, and replacing one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from maybeset.core.keys import Mask
from maybeset.records import fields
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.edits import Edits
from maybeset.records.formats import nested
from maybeset.records.formats.arrow import compaction
from maybeset.records.formats.arrow.data_types import (
    TEXT_TYPES,
    has_type,
    with_leaves,
    without_view,
)
from maybeset.records.formats.picking import Kind, Picked, json_strings, pick, pick_or_all
from maybeset.records.texts import Bytes, Indexes, Texts

_UNDECODABLE = "a string is not valid UTF-8; write the file again with its text decoded"


def pick_fields(rows: Any, options: ReadOptions) -> Picked:
    return pick_or_all(lambda chosen: (_pick(rows, chosen), None), options)[0]


def _pick(rows: Any, options: ReadOptions) -> Picked:
    paths = fields.paths_of(options)
    if options.checks_all and options.purpose is Purpose.WHOLE:
        rows = _worded_columns(rows)
    arrays = [_array(rows, _only_steps(rows.schema, path)) for path in paths] or rows.columns
    columns, kinds = zip(*(_cells(array, len(rows)) for array in arrays), strict=True)
    names = _distinct(rows.schema.names)
    used = [
        at for at, name in enumerate(names) if not paths or any(p.startswith(name) for p in paths)
    ]

    def decode(indexes: Indexes) -> Iterator[Any]:
        chosen = {names[at]: _to_python(rows.column(at), indexes) for at in used}
        for index in range(len(indexes)):
            # Unused columns are there by name, for the message about an absent field.
            record = dict.fromkeys(names) | {name: cells[index] for name, cells in chosen.items()}
            yield next((v for v in record.values() if isinstance(v, Exception)), record)

    def read_nested(indexes: Indexes) -> nested.Results | None:
        chosen = {names[at]: _decodable(rows.column(at)) for at in used}
        return nested.of_arrow(pa.record_batch(chosen), indexes, options) if chosen else None

    absent = None
    if fields.may_be_absent(options):
        lacking = [[not any(map(path.startswith, names))] for path in paths]
        absent = np.broadcast_to(lacking, (len(paths), len(rows)))
    picked = pick(
        columns,
        np.stack(kinds),
        options,
        {},
        decode,
        paths or rows.schema.names,
        absent,
        read_nested,
    )
    if options.purpose is Purpose.EDIT and arrays[0] is None:
        for index in np.flatnonzero(picked.status == Status.OK).tolist():
            picked.status[index] = Status.BAD
            picked.reasons[index] = f"{paths[0]!r} is inside a map, which this mode cannot edit"
    return picked


def _worded_columns(rows: Any) -> Any:
    """Returns the columns that hold text or one number. Embeddings and the like have no words."""
    columns = {}
    for name, array in zip(_distinct(rows.schema.names), rows.columns, strict=True):
        if pa.types.is_float32(array.type) or pa.types.is_float64(array.type):
            columns[name] = array.cast(pa.string())
        elif pa.types.is_integer(array.type) or has_type(array.type, TEXT_TYPES.__contains__):
            columns[name] = array
    return pa.record_batch(columns) if columns else rows


def without_stray_values(rows: Any) -> Any:
    """Returns the rows in buffers that hold no other text, in any column."""
    for at, field in enumerate(rows.schema):
        if compaction.shares_values(field.type):
            with naming_column(field):
                rows = rows.set_column(at, field, compaction.compacted(rows.column(at), taken))
    return rows


def decoded_rows(rows: Any) -> list[dict[str, Any]]:
    """Returns the rows of a record batch as Python values, with times as text and maps as dicts."""
    names = _distinct(rows.schema.names)
    columns = (_decodable(own).to_pylist(maps_as_pydicts="lossy") for own in rows.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _distinct(names: list[str]) -> list[str]:
    """Makes repeated column names unique by appending spaces, so that a record keeps them all."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += " "
        taken[name] = None
    return list(taken)


def ids(rows: Any) -> Texts | None:
    steps = _steps(rows.schema, "id")
    return None if steps is None else _as_json(_array(rows, steps))


def extra(rows: Any, path: str) -> Texts:
    """Returns one column of `Batch.extras`.

    Decimals and times become strings, as Arrow writes them.
    """
    if (steps := _only_steps(rows.schema, path)) is None:
        return _cells(None, len(rows))[0]
    kind = (array := _bare(_array(rows, steps))).type
    if pa.types.is_floating(kind):
        import pyarrow.compute as pc

        numbers = pc.replace_substring(array.cast(pa.string()), "nan", "NaN")
        texts, kinds = _cells(pc.replace_substring(numbers, "inf", "Infinity"), len(array))
        return texts.without(kinds == Kind.NULL)
    spelled = pa.types.is_decimal(kind) or _is_time(kind)
    return _as_json(array.cast(pa.string()) if spelled else array)


def _as_json(array: Any) -> Texts:
    texts, kinds = _cells(array, len(array))
    if (kinds == Kind.OTHER).any():
        values = _to_python(array, np.arange(len(array)))
        absent = (type(None), Exception)
        return Texts.from_list(
            [b"" if isinstance(v, absent) else fields.canonical(v) for v in values]
        )
    if (kinds == Kind.STRING).any():
        texts = json_strings(texts, like=texts)
    return texts.without(kinds == Kind.NULL)


def kept(rows: Any, keep: Mask) -> Any:
    # `pa.array` would import pandas, which takes longer than many a whole job.
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    try:
        return rows.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))
    except pa.ArrowNotImplementedError:  # View types have no filter.
        edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)
        return pa.concat_batches([rows[:0], *(rows[start:end] for start, end in edges.tolist())])


def taken(array: Any, indexes: Any) -> Any:
    """Does what `array.take` does, also for the view types, for which Arrow lacks it."""
    if without_view(array.type) == array.type:
        return array.take(indexes)
    present, views, *data = array.buffers()
    records = pa.Array.from_buffers(
        pa.binary(16), len(array), [present, views], offset=array.offset
    )
    return pa.Array.from_buffers(array.type, len(indexes), records.take(indexes).buffers() + data)


def without_unused_entries(rows: Any, paths: Sequence[str]) -> Any:
    """Takes removed text out of those fields' dictionaries, which writers store whole."""
    for at in dictionary_columns(rows.schema, paths):
        with naming_column(field := rows.schema.field(at)):
            rows = rows.set_column(at, field, _pruned(rows.column(at)))
    return rows


@contextmanager
def naming_column(field: pa.Field) -> Iterator[None]:
    """Puts the column's name and type into what pyarrow raises for a type that it lacks."""
    try:
        yield
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise pa.ArrowInvalid(
            f"the column {field.name!r} is of type {field.type}, which is not supported here; "
            "leave it out or convert it"
        ) from error


def dictionary_columns(schema: Any, paths: Sequence[str]) -> list[int]:
    """Returns the dictionary-encoded columns among those that hold `paths`, or among all."""
    return [
        at
        for at, field in enumerate(schema)
        if (not paths or any(_is_within(path, field.name) for path in paths))
        and with_leaves(field.type, _without_dictionary) != field.type
    ]


def _is_within(path: str, name: str) -> bool:
    return path == name or path.startswith((name + ".", name + "["))


def _without_dictionary(kind: Any) -> Any:
    """Returns a dictionary type's value type, if its entries may hold removed text.

    An ordered dictionary is a list of categories, and so a part of the type. One of times holds no
    text.
    """
    if not pa.types.is_dictionary(kind) or kind.ordered or pa.types.is_temporal(kind.value_type):
        return kind
    return kind.value_type


def _pruned(array: Any) -> Any:
    kind = array.type
    if pa.types.is_dictionary(kind):
        used = array.indices.unique().drop_null()
        if array.dictionary.null_count:  # Arrow cannot join dictionaries that hold a null.
            used = used.filter(taken(array.dictionary, used).is_valid())
        entries = taken(array.dictionary, used).cast(with_leaves(kind.value_type, without_view))
        indices = pc.index_in(array.indices, used).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, entries.cast(kind.value_type))
    plain = with_leaves(with_leaves(kind, _without_dictionary), without_view)
    return array.cast(plain).cast(kind)


def edited(rows: Any, path: str, edits: Mapping[int, bytes]) -> Any:
    steps = _steps(rows.schema, path)
    assert steps is not None
    at = steps[0]
    return rows.set_column(
        at, rows.schema.field(at), _edited(rows.column(at), steps[1:], Edits.of(edits))
    )


def _edited(array: Any, steps: list[int], edits: Edits) -> Any:
    if steps:
        children = [array.field(at) for at in range(array.type.num_fields)]
        children[steps[0]] = _edited(children[steps[0]], steps[1:], edits)
        return pa.StructArray.from_arrays(children, fields=list(array.type), mask=array.is_null())
    order = np.arange(len(array))
    order[edits.indexes] = len(array) + np.arange(len(edits))
    # `pa.array`, which `take` calls for NumPy's indexes too, would import pandas.
    texts = edits.texts if edits.texts.is_compact else edits.texts.compacted()
    buffers = [None, pa.py_buffer(np.append(0, texts.ends)), pa.py_buffer(texts.data)]
    new = pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
    indexes = pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)])
    bare = pa.concat_arrays([_bare(array).cast(pa.large_binary()), new]).take(indexes)
    # Unchecked, as a BAD row that is kept may not be UTF-8.
    bare = bare.cast(_bare(array[:0]).type, safe=False)
    if pa.types.is_dictionary(kind := array.type):
        encoded = bare.dictionary_encode()
        indices = encoded.indices.cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, ordered=kind.ordered)
    return bare.cast(kind)


def _only_steps(schema: Any, path: str) -> list[int] | None:
    """As `_steps`, but raises ArrowInvalid if two columns could be meant."""
    names = schema.names
    if len(set(names)) < len(names):
        for name in names:
            if _is_within(path, name) and names.count(name) > 1:
                raise pa.ArrowInvalid(f"several columns are named {name!r}; rename all but one")
    return _steps(schema, path)


def _steps(parent: Any, path: str) -> list[int] | None:
    """Returns the child indexes that lead to `path` through a schema or struct type, or None."""
    for at, child in reversed(list(enumerate(parent))):
        if child.name == path:
            return [at]
        if pa.types.is_struct(child.type) and path.startswith(child.name + "."):
            inner = _steps(child.type, path[len(child.name) + 1 :])
            return None if inner is None else [at, *inner]
    return None


def _array(rows: Any, steps: list[int] | None) -> Any:
    if steps is None:
        return None
    return pc.struct_field(rows.column(steps[0]), steps[1:]) if steps[1:] else rows.column(steps[0])


def _bare(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        return _bare(taken(array.dictionary, array.indices))
    return array.storage if isinstance(array.type, pa.JsonType) else array


def _cells(array: Any, count: int) -> tuple[Texts, Bytes]:
    kinds = np.full(count, Kind.OTHER, np.uint8)
    texts = Texts.from_offsets(b"", np.zeros(count + 1, np.int64))
    if array is None:
        return texts, kinds
    array = _bare(array)
    is_integer = pa.types.is_integer(array.type)
    if is_integer or array.type in TEXT_TYPES:
        try:
            strings = array.cast(pa.large_string())
            strings.validate(full=True)
        except pa.ArrowInvalid:
            return texts, kinds
        _, offsets, data = strings.buffers()
        offsets = np.frombuffer(offsets, np.int64, count + 1, 8 * strings.offset)
        texts = Texts.from_offsets(data or b"", offsets)
        kinds[:] = Kind.INTEGER if is_integer else Kind.STRING
    if array.null_count:
        kinds[array.is_null().to_numpy(zero_copy_only=False)] = Kind.NULL
    return texts, kinds


def _to_python(array: Any, indexes: Indexes) -> list[Any]:
    """Converts the rows at `indexes`. A value that Python cannot hold becomes an UnusableError."""
    array, values = _decodable(array), []
    for index in indexes.tolist():
        try:
            values.append(array[index].as_py(maps_as_pydicts="strict"))
        except UnicodeDecodeError:
            values.append(fields.UnusableError(_UNDECODABLE))
        except KeyError:
            values.append(fields.UnusableError("a map holds one key twice"))
        except (ValueError, OverflowError) as error:  # Such as a struct with one name twice.
            values.append(fields.UnusableError(f"a value cannot be read: {error}"))
    return values


def _decodable(array: Any) -> Any:
    array = _bare(array)
    return array if (plain := _plain(array.type)) == array.type else array.cast(plain)


def _is_time(kind: Any) -> bool:
    """Returns whether Arrow can format the type as a time, which it cannot for an interval."""
    return bool(pa.types.is_temporal(kind)) and not pa.types.is_interval(kind)


def _plain(kind: Any) -> Any:
    """Makes times and map keys strings: `datetime` lacks nanoseconds, and JSON other keys."""
    if _is_time(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([child.with_type(_plain(child.type)) for child in kind])
    if pa.types.is_map(kind):
        return pa.map_(pa.string(), _plain(kind.item_type))
    is_list = pa.types.is_nested(kind) and not pa.types.is_union(kind)
    if is_list and (item := _plain(kind.value_type)) != kind.value_type:
        return pa.large_list(item)
    return kind
