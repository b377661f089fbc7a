"""What counts as a key or a batch of keys. The common cases are decided in native code."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from maybeset._native import core

if TYPE_CHECKING:
    from uuid import UUID


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> tuple[object, object]: ...


class NativeColumn(tuple[Any, ...]):
    """A column that maybeset made itself, already in the form that native code takes."""

    @classmethod
    def spans(cls, data: object, starts: npt.NDArray[Any], ends: npt.NDArray[Any]) -> Self:
        """Makes a column whose key `i` is the bytes of `data` from `starts[i]` to `ends[i]`."""
        return cls(("spans", np.stack([starts, ends], axis=1, dtype=np.int64), data))

    @classmethod
    def hashes(cls, rows: npt.NDArray[np.uint64]) -> Self:
        """Makes a column of keys that `hash_many` has hashed with the structure's secret."""
        return cls(("hashes", rows.view("V16")[:, 0]))


Key: TypeAlias = (
    "str | bytes | bytearray | memoryview | int | np.integer[Any] | UUID | tuple[Key, ...]"
)
Keys: TypeAlias = "Iterable[Key] | npt.NDArray[Any] | _ArrowStream | _ArrowArray"
Mask: TypeAlias = npt.NDArray[np.bool_]

_ADVICE = {
    "float": "pass an int, or its text such as repr(x)",
    "bool": "pass int(x) or str(x)",
    "NoneType": "skip missing values (a batch call takes skip_nulls=True), or pass a marker",
    "list": "pass a tuple for one composite key, or call update or contains_many for many keys",
}


def _refusal(type_name: str) -> TypeError:
    advice = _ADVICE.get(
        type_name.rstrip("0123456789"), "pass str, bytes, int, UUID or a tuple of those"
    )
    return TypeError(f"{'None' if type_name == 'NoneType' else type_name} is not a key; {advice}")


def rare_key_bytes(key: object) -> bytes:
    """Returns the bytes of a key whose type native code does not read itself."""
    if isinstance(key, bytes | bytearray | memoryview):
        return bytes(memoryview(key))
    if isinstance(key, np.void) and key.dtype.names is None:
        return key.tobytes()
    if isinstance(key, int | np.integer) and not isinstance(key, bool | np.timedelta64):
        from decimal import Decimal  # str() refuses very long integers.

        return format(Decimal(int(key)), "f").encode()
    if (uuid := sys.modules.get("uuid")) and isinstance(key, uuid.UUID):
        return str(key).encode()
    if (arrow := sys.modules.get("pyarrow")) and isinstance(key, arrow.Scalar):
        value = key.as_py()
        if isinstance(value, tuple):
            raise _refusal(type(key).__name__)
        return core.encode_key(value)[0]
    raise _refusal(type(key).__name__)


def batch(keys: Any) -> object:
    """Converts a batch to what native code takes: an iterable, or a tuple describing a column."""
    if type(keys) is list or type(keys) is NativeColumn:
        return keys
    if isinstance(keys, str | bytes | bytearray | memoryview | tuple):
        raise TypeError(
            f"a {type(keys).__name__} is one key, not a batch; pass [key] for that key"
            + (", or list(keys) for its items" if isinstance(keys, tuple) else "")
        )
    if isinstance(keys, np.ndarray):
        return _numpy_batch(keys)
    if hasattr(type(keys), "columns"):
        raise TypeError("a table is not a batch of keys; pass one of its columns")
    if isinstance(getattr(keys, "dtype", None), np.dtype) and hasattr(keys, "to_numpy"):
        # A pandas column held in NumPy: its objects may be of types that Arrow cannot mix.
        return _numpy_batch(keys.to_numpy())
    if (pl := sys.modules.get("polars")) and isinstance(getattr(keys, "dtype", 0), pl.Object):
        return keys.to_list()  # Through Arrow, it would give the objects' addresses.
    if hasattr(keys, "__arrow_c_stream__"):
        return ("arrow stream", keys.__arrow_c_stream__())
    if hasattr(keys, "__arrow_c_array__"):
        return ("arrow array", *keys.__arrow_c_array__())
    return keys


def _numpy_batch(keys: npt.NDArray[Any]) -> object:
    kind = keys.dtype.kind
    if keys.ndim != 1:
        raise ValueError(f"a batch of keys has one dimension, not {keys.ndim}")
    if kind == "S":
        raise TypeError(
            "an 'S' array hides trailing zero bytes; "
            'pass .astype("U") for text or .view("V32") for 32-byte digests'
        )
    if keys.dtype.names is not None:
        raise TypeError("a record array is not a batch of keys; pass one field, or .tolist()")
    if np.any(mask := getattr(keys, "mask", False)):
        raise ValueError(
            f"the key at position {np.argmax(mask)} is null; fill it, or pass skip_nulls=True"
        )
    if kind in "OT" or not len(keys):
        return keys
    if kind == "f" and np.any(mask := np.isnan(keys)):
        raise TypeError(f"the key at position {np.argmax(mask)} is NaN; {_refusal('float')}")
    if kind not in "iuUV":
        raise _refusal(keys.dtype.name)
    return (kind, keys if keys.dtype.isnative else keys.astype(keys.dtype.newbyteorder("=")))


def _objects(keys: Keys) -> Any:
    source: Any = batch(keys)
    if not isinstance(source, tuple):
        return source
    if isinstance(source[1], np.ndarray):
        return source[1].tolist()
    return arrow_column(source).to_pylist()


def arrow_column(source: tuple[Any, ...]) -> Any:
    """Converts `batch`'s tuple for an Arrow column to a pyarrow array or chunked array."""
    import pyarrow as pa

    kind = pa.ChunkedArray if source[0] == "arrow stream" else pa.Array
    return kind._import_from_c_capsule(*source[1:])


def key_list(keys: Keys) -> list[Any]:
    """Returns a batch's keys as Python objects, for callers that pass them on to other code."""
    return list(_objects(keys))


def name_position(error: BaseException, position: int) -> None:
    """Adds the key's position in its batch to a TypeError about an invalid key."""
    if (
        type(error) is TypeError
        and " is not a key; " in str(error)
        and "position" not in str(error)
    ):
        error.args = (f"at position {position}: {error}",)


def hash_many(keys: Keys, hash_key: bytes | None, threads: int = 1) -> npt.NDArray[np.uint64]:
    """Returns one row for each key: the low and the high word of its 128-bit hash."""
    return np.frombuffer(core.hash_many(batch(keys), hash_key, threads), np.uint64).reshape(-1, 2)


def encode_many(keys: Keys) -> Iterator[bytes]:
    """Yields the bytes of each key, for code that must look inside keys. It refuses tuples."""
    for position, key in enumerate(_objects(keys)):
        try:
            spelled, composite = core.encode_key(key)
            if composite:
                raise TypeError("here a tuple is not a key; pass one of its parts")
        except TypeError as error:
            name_position(error, position)
            raise
        yield spelled
