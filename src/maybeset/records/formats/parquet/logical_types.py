"""Carries a Parquet file's logical types over to a file that pyarrow writes.

Arrow has no type for VARIANT, INTERVAL, GEOMETRY, ENUM, BSON or a zoned TIME. It reads and writes
their stored values unchanged, so only the footer's schema needs to say again what they are.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import pyarrow as pa

from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.formats.parquet.footer import MAGIC, FileMetadata, counts, decode

# Field ids in parquet.thrift.
_TYPE, _LENGTH, _REPETITION, _NAME, _CHILDREN = 1, 2, 3, 4, 5  # SchemaElement
_CONVERTED, _SCALE, _PRECISION, _FIELD_ID, _LOGICAL = 6, 7, 8, 9, 10
_MEANING = (_CONVERTED, _SCALE, _PRECISION, _LOGICAL)
_WANTED = {**dict.fromkeys(range(_TYPE, _LOGICAL)), _LOGICAL: ...}
_MAP, _LIST, _TIME, _TIMESTAMP = 2, 3, 7, 8  # LogicalType
_LOGICAL_IN_ARROW = {1, 2, 3, 5, 6, 7, 8, 10, 11, 12, 14, 15}
_IS_UTC, _UNIT = 1, 2  # TimeType and TimestampType
# Values of the enum ConvertedType.
_CONTAINERS, _DECIMAL = (1, 2, 3), 5
_ZONED_TIMES, _CONVERTED_BEYOND_ARROW = (7, 8), (4, 20, 21)  # The last: ENUM, BSON and INTERVAL.
_CONVERTED_UNITS = {7: 1, 8: 2, 9: 1, 10: 2}
_FIXED_LENGTH, _BYTES = 7, (6, 7)  # Type
_I32, _BINARY, _STRUCT = 5, 8, 12  # Thrift's compact types
_MOST_DEPTH = 256


class Element(NamedTuple):
    """A node of the schema. `fields` has its logical type encoded, and the rest decoded."""

    fields: dict[int, Any]
    children: list["Element"]

    @property
    def name(self) -> str:
        return str(self.fields[_NAME].decode(errors="replace"))

    def walk(self) -> Iterator["Element"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def leaves(self) -> list["Element"]:
        return [node for node in self.walk() if not node.children and _TYPE in node.fields]

    @property
    def meaning(self) -> dict[int, Any]:
        return {id: self.fields[id] for id in _MEANING if id in self.fields}

    @property
    def logical(self) -> dict[int, Any]:
        return decode(self.fields.get(_LOGICAL, b"\0"), {-1: None})

    def copy(self) -> Self:
        return type(self)(dict(self.fields), [child.copy() for child in self.children])


def schema_of(elements: Sequence[bytes]) -> Element:
    """Returns the root element, whose children are the columns. pyarrow must accept the file."""
    nodes = (decode(encoded, _WANTED) for encoded in elements)

    def node(depth: int) -> Element:
        fields = next(nodes, {})
        if type(fields.get(_NAME)) is not bytes or depth > _MOST_DEPTH:
            raise pa.ArrowInvalid(f"its schema is damaged, or deeper than {_MOST_DEPTH} levels")
        (count,) = counts({_CHILDREN: 0} | fields, _CHILDREN)
        return Element(fields, [node(depth + 1) for _ in range(count)])

    return node(0)


def written_schema(file: bytes) -> Element:
    """The schema of a file, given at least its footer."""
    return schema_of(_footer(file).schema)


def _footer(file: bytes) -> FileMetadata:
    return FileMetadata(Ranges(pa.BufferReader(file)))


def restored(written: Element, original: Element) -> Element | None:
    """Returns the column `written` with the types of `original`, or None if it cannot have them."""
    result = written.copy()
    if len(result.leaves()) != len(original.leaves()):
        return None
    pairs = list(zip(result.leaves(), original.leaves(), strict=True))
    if not all(_stored_alike(*pair) or _equivalent(*pair) for pair in pairs):
        return None
    pairs = [pair for pair in pairs if _stored_alike(*pair)]
    groups = dict(_groups(result))
    for place, group in _groups(original):
        # Lists and maps keep their meaning, though old writers' levels become the standard ones.
        is_container = group.fields.get(_CONVERTED) in _CONTAINERS
        if group.meaning and not (is_container or group.logical.keys() & {_MAP, _LIST}):
            if place not in groups:
                return None
            pairs.append((groups[place], group))
    for target, source in pairs:
        for id in _MEANING:
            target.fields.pop(id, None)
        target.fields.update(source.meaning)
    return result


def _groups(column: Element) -> Iterator[tuple[tuple[int | str, ...], Element]]:
    """Yields each group after a key that survives rewriting: the leaves before it, and its
    children.
    """
    leaves = 0
    for node in column.walk():
        if node.children:
            yield (leaves, *(child.name for child in node.children)), node
        leaves += not node.children


def _stored_alike(written: Element, original: Element) -> bool:
    kind = original.fields[_TYPE]
    return (
        written.fields[_TYPE] == kind
        and (kind != _FIXED_LENGTH or written.fields[_LENGTH] == original.fields.get(_LENGTH))
        and _time_unit(written) in (None, _time_unit(original))
    )


def _time_unit(leaf: Element) -> int | None:
    for kind, details in leaf.logical.items():
        if kind in (_TIME, _TIMESTAMP):
            return next(iter(details.get(_UNIT, {})), None)
    return _CONVERTED_UNITS.get(leaf.fields.get(_CONVERTED, -1))


def _equivalent(written: Element, original: Element) -> bool:
    """Returns whether both are decimals, which writers may store with different widths."""
    is_decimal = original.fields.get(_CONVERTED) == _DECIMAL or _DECIMAL in original.logical
    return is_decimal and written.fields.get(_CONVERTED) == _DECIMAL


def is_beyond_arrow(column: Element) -> bool:
    """Whether the column, or a part of it, has a logical type that Arrow lacks."""
    for node in column.walk():
        logical, converted = node.logical, node.fields.get(_CONVERTED)
        is_zoned = logical[_TIME].get(_IS_UTC) if _TIME in logical else converted in _ZONED_TIMES
        if is_zoned or converted in _CONVERTED_BEYOND_ARROW or logical.keys() - _LOGICAL_IN_ARROW:
            return True
    return False


def has_other_order(written: Element, original: Element) -> bool:
    """Whether pyarrow takes a leaf for plain bytes, and so would give it a wrong minimum."""
    return written.fields[_TYPE] in _BYTES and not written.meaning and bool(original.meaning)


def with_columns(tail: bytes, columns: Sequence[Element]) -> bytes:
    """Returns the end of a file, footer included, with `columns` as its schema."""
    footer = _footer(tail)
    old = b"".join(footer.schema)
    new = footer.schema[0] + b"".join(_encode(n.fields) for c in columns for n in c.walk())
    encoded = footer.encoded.replace(old, new, 1)
    return tail[: footer.start] + encoded + len(encoded).to_bytes(4, "little") + MAGIC


def _encode(fields: dict[int, Any]) -> bytes:
    encoded, last = bytearray(), 0
    for id, value in sorted(fields.items()):
        if id == _LOGICAL:
            kind, body = _STRUCT, value
        elif id == _NAME:
            kind, body = _BINARY, _varint(len(value)) + value
        else:
            kind, body = _I32, _varint(value << 1 ^ value >> 63)
        encoded += bytes([id - last << 4 | kind]) + body
        last = id
    return bytes(encoded + b"\0")


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )
