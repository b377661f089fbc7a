"""The most frequent keys of a stream."""

import io
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
import numpy.typing as npt

from maybeset._native import top_k
from maybeset.core.arguments import positive_int
from maybeset.core.secret import derive
from maybeset.core.structure import Layout
from maybeset.errors import CorruptFileError
from maybeset.sketches.counting_sketch import CountingSketch
from maybeset.storage.container import as_section
from maybeset.storage.memory import Section, allocate, require_fit

# native/kernel/sketches/top_k.hpp has the meaning of these.
_STATE_BYTES = 24
_INDEX_BYTES = 16
_ENTRY = np.dtype([(name, "<u8") for name in ("low", "high", "least", "most", "name_end")])
_MAX_COUNTERS = 1 << 30

_READERS: dict[bytes, Callable[[bytes], Any]] = {
    b"b": bytes,
    b"s": lambda spelled: spelled.decode(errors="surrogatepass"),
    b"i": lambda spelled: int(Decimal(spelled.decode())),  # int() refuses very long text.
    b"u": lambda spelled: UUID(spelled.decode()),
}


class Hitter(NamedTuple):
    """A frequent key and the bounds on its count, as `TopK.top` gives them.

    Attributes:
        key: The key, with the type that it was first given as.
        count: The key was added at least this many times.
        error: The key was added at most `count + error` times.
    """

    key: Any
    count: int  # type: ignore[assignment]
    error: int


def _entries(layout: Layout) -> npt.NDArray[Any]:
    return layout.sections[1].view(_ENTRY)[: layout.sections[0].view(np.uint64)[2]]


def _names_bytes(layout: Layout) -> int:
    return int(_entries(layout)["name_end"][-1:].sum())


def _empty_sections(counters: int) -> list[Section]:
    sizes = _STATE_BYTES, counters * _ENTRY.itemsize, counters * _INDEX_BYTES, counters * 16
    require_fit(sum(sizes))
    return [allocate(size) for size in sizes]


def _read_form(name: io.BytesIO) -> Any:
    """Reads the type letters at the start of a stored key.

    It returns a function that decodes the key's bytes, a list of such results for a tuple, or None
    at a tuple's closing bracket.
    """
    letter = name.read(1)
    if letter == b"(":
        return list(iter(lambda: _read_form(name), None))
    return None if letter == b")" else _READERS[letter]


def _read_key(form: Any, spelled: bytes) -> Any:
    if not isinstance(form, list):
        return form(spelled)
    items = io.BytesIO(spelled)
    return tuple(
        _read_key(each, items.read(int.from_bytes(items.read(8), "little") // 2)) for each in form
    )


class TopK(CountingSketch, top_k.Hitters):
    """Finds the `k` most frequent keys of a stream, each with bounds on its count that always hold.

    Counts are exact for up to `counters` distinct keys. Beyond that, no error exceeds `total /
    (counters // 2)`, and every key that is more frequent than that is tracked.

    Args:
        k: The number of keys that `top` returns.
        counters: The number of keys to track, at least `2 * k`. The default is `32 * k`, and at
            least 4,096.
        secret: 16 bytes or more that key the hash, so that nobody who lacks them can craft
            collisions. The secret is never stored.

    Raises:
        ValueError: An argument is out of range.
        MemoryError: The structure would not fit in this machine's memory.

    Example:
        >>> import maybeset as ms
        >>> words = ms.TopK(2)
        >>> words.update("to be or not to be to".split())
        >>> [(word, count) for word, count, error in words.top()]
        [('to', 3), ('be', 2)]
    """

    _kind = "top-k"

    def __init__(self, k: int, *, counters: int | None = None, secret: bytes | None = None) -> None:
        k = positive_int("k", k)
        counters = max(32 * k, 4096) if counters is None else positive_int("counters", counters)
        if counters < 2 * k:
            raise ValueError(f"counters must be at least twice k, {2 * k}, not {counters}")
        if counters > _MAX_COUNTERS:
            raise MemoryError(f"a TopK has at most {_MAX_COUNTERS:,} counters, not {counters:,}")
        params = {"k": k, "counters": counters}
        self._start(Layout(params, _empty_sections(counters), derive(secret)))

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        positive_int("k", layout.params["k"])
        return super()._from_layout(layout, **options)

    @property
    def k(self) -> int:
        """The number of keys that `top` returns, once that many have been added."""
        return int(self._params["k"])

    @property
    def max_error(self) -> int:
        """An upper bound on every error, and on the count of any key that is not tracked."""
        return int(self._layout.sections[0].view(np.uint64)[1])

    def top(self) -> list[Hitter]:
        """Lists the most frequent keys by falling count, and the earliest first among equals.

        Returns:
            Up to `k` named tuples `(key, count, error)`. A key comes back as the `str`, `bytes`,
            `int`, `UUID` or tuple that it was first given as.

        Raises:
            CorruptFileError: A key in a loaded file cannot be decoded.
        """
        with self._reading() as layout:
            entries = _entries(layout)
            starts = np.insert(entries["name_end"], 0, 0)
            best = np.argsort(~entries["least"], kind="stable")[: self.k]
            names = [io.BytesIO(layout.sections[3].data[starts[i] : starts[i + 1]]) for i in best]
            bounds = entries[["least", "most"]][best].tolist()
        try:
            keys = [_read_key(_read_form(name), name.read()) for name in names]
        except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise CorruptFileError("this TopK holds a key that cannot be read") from error
        return [Hitter(key, low, high - low) for key, (low, high) in zip(keys, bounds, strict=True)]

    def merge(self, other: Self) -> None:
        """Adds the counts of another TopK. The bounds then hold for both streams together.

        Args:
            other: A `TopK` with the same parameters and secret.

        Raises:
            IncompatibleError: The two differ in one of those.
            FilterFullError: The total would pass 2**64 - 1. Nothing has changed.
        """
        self._require_compatible(other, "k", "counters")
        theirs = other.copy()._layout
        with self._writing() as mine:
            self._require_room_for(mine, theirs)
            self._reserve_names(_names_bytes(mine) + _names_bytes(theirs))
            top_k.merge(self._layout, theirs)

    def clear(self) -> None:
        """Forgets every key.

        Raises:
            ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.
        """
        with self._writing() as layout:
            sections = _empty_sections(layout.params["counters"])
            self._replace_layout(layout._replace(sections=sections))

    def _make_room(self, lacking_bytes: int) -> None:
        """Enlarges the section that stores the keys' bytes.

        Native code calls this when it is full.
        """
        with self._writing() as layout:
            self._reserve_names((layout.sections[3].nbytes + lacking_bytes) * 3 // 2)

    def _reserve_names(self, size_bytes: int) -> None:
        *others, names = self._layout.sections
        if size_bytes > names.nbytes:
            larger = allocate(size_bytes)
            larger[: names.nbytes] = names
            self._replace_layout(self._layout._replace(sections=(*others, larger)))

    @staticmethod
    def _form(key: Any) -> int:
        """Returns the letter that records a key's type, if native code does not know the type."""
        value = key.as_py() if hasattr(key, "as_py") else key
        return ord({str: "s", int: "i"}.get(type(value), "u" if isinstance(value, UUID) else "b"))

    def _compared_sections(self, layout: Layout) -> Sequence[Section]:
        # The names differ where one key was given as two types.
        entries = _entries(layout)
        columns = (entries[name].tobytes() for name in ("low", "high", "least", "most"))
        return [layout.sections[0], *map(as_section, columns)]

    def _repr_fields(self) -> dict[str, object]:
        return {"k": self.k, "total": self.total}
