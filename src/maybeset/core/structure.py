"""The base class of every filter and sketch: memory, locking, files, copies and comparison."""

import io
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from maybeset.core import keys
from maybeset.core.lock import Hold, T
from maybeset.core.secret import Secret, require_match
from maybeset.errors import CorruptFileError, IncompatibleError
from maybeset.storage import container, files
from maybeset.storage.atomic import StrPath
from maybeset.storage.container import Contents
from maybeset.storage.memory import Section, duplicate

# NumPy works through a large section in chunks of this size, which bounds its temporary arrays.
CHUNK_BYTES = 1 << 20


class Layout(NamedTuple):
    """A structure's whole state: JSON parameters, and the byte arrays that native code changes."""

    params: dict[str, Any]
    sections: Sequence[Section]
    secret: Secret | None
    lock_fd: int = -1
    """For a shared file, the descriptor whose lock keeps writers apart; otherwise -1."""
    path: bytes = b""
    """For a shared file, its path. The sections are then mapped from that file."""

    @property
    def hash_key(self) -> bytes | None:
        return self.secret.hash_key if self.secret else None


def in_chunks(*sections: Section) -> Iterator[tuple[Section, ...]]:
    """Yields a tuple of views for each chunk of the sections, which are equally long."""
    for start in range(0, sections[0].nbytes, CHUNK_BYTES):
        yield tuple(section[start : start + CHUNK_BYTES] for section in sections)


def require_plausible_capacity(section: Section, keys: int) -> None:
    """Refuses a stored capacity that is too large for the section that was stored with it.

    The capacity sizes later allocations, so a forged one could exhaust memory.
    """
    if keys > 8 * section.nbytes:
        raise ValueError(f"its capacity is too large for a section of {section.nbytes} bytes")


# Taken by whoever locks two structures, so that `a |= b` and `b |= a` cannot wait for each other.
_pair_lock = threading.RLock()
os.register_at_fork(after_in_child=_pair_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Structure:
    """The base class of filters and sketches.

    A concrete subclass also derives from a native type, which works on the attached `Layout`.
    """

    _kind: ClassVar[str]
    _answer_type: ClassVar[type[np.generic]] = np.bool_
    """The NumPy type of `error.answers`, when an error stops a batch."""
    _attached: Layout | None = None

    if TYPE_CHECKING:

        def _attach(self, layout: Layout | None, /) -> None: ...
        def _hold(self, write: bool, entered: Callable[[], T], /) -> T: ...
        def _let_go(self, write: bool, /, *error: object) -> None: ...

    @property
    def _layout(self) -> Layout:
        if self._attached is None:
            raise ValueError("this structure is closed")
        return self._attached

    @property
    def _params(self) -> dict[str, Any]:
        return self._layout.params

    def _reading(self) -> Hold[Layout]:
        """Returns a context in which no thread or process can change the structure."""
        # Only the write lock keeps other processes out of a shared file.
        return Hold(self, self._readable_layout, write=self._layout.lock_fd >= 0)

    def _readable_layout(self) -> Layout:
        return self._layout

    def _writing(self) -> Hold[Layout]:
        """Returns a context in which nobody else uses the structure.

        The lock is not re-entrant, so the block may call no native method but `_attach`.
        """
        return Hold(self, self._writable_layout, write=True)

    def _writable_layout(self) -> Layout:
        if not all(section.flags.writeable for section in self._layout.sections):
            raise ValueError(
                "this structure is mapped read-only; load it without mmap=True, or copy() it"
            )
        return self._layout

    def _with_both_locked(
        self, mine: Hold[Layout], other: "Structure", work: Callable[[Layout, Layout], T]
    ) -> T:
        """Calls `work` with the layouts of this structure and of `other`, while both are locked.

        `mine` is `self._reading()` or `self._writing()`. `other` is locked for reading.
        """
        if other is not self and min(self._layout.lock_fd, other._layout.lock_fd) >= 0:
            # Another process may lock the same two files in the other order.
            other = other.copy()
        with _pair_lock, mine as layout:
            if other is self:
                return work(layout, layout)
            with other._reading() as theirs:
                return work(layout, theirs)

    def _replace_layout(self, layout: Layout | None) -> None:
        """Makes native code work on `layout`. The caller must be inside `_writing()`."""
        self._attach(layout)
        self._attached = layout

    def _start(self, layout: Layout | None) -> None:
        """Attaches a new structure's first layout or, given None, closes the structure."""
        with Hold(self, lambda: self._attached, write=True) as old:
            if layout is not None and old is not None:
                raise TypeError("a structure cannot be initialised twice")
            self._replace_layout(layout)

    @classmethod
    def _from_layout(cls, layout: Layout, **options: Any) -> Self:
        """Makes a structure from stored state, without calling `__init__`.

        Subclasses override this to check stored parameters, or to use options such as a clock.
        """
        structure = cls.__new__(cls)
        structure._start(layout)
        return structure

    def _options(self) -> dict[str, Any]:
        """Returns the options, such as a clock, that a copy or pickle passes to `_from_layout`."""
        return {}

    @classmethod
    def _from_contents(
        cls, contents: Contents, name: str, secret: Secret | None, **options: Any
    ) -> Self:
        if contents.kind != cls._kind:
            raise IncompatibleError(f"{name} holds a {contents.kind}, not a {cls._kind}")
        require_match(name, contents.secret_check, secret)
        layout = Layout(dict(contents.params), contents.sections, secret)
        try:
            return cls._from_layout(layout, **options)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise CorruptFileError(f"{name} holds invalid parameters: {error}") from error

    def _contents(self, layout: Layout) -> Contents:
        check = layout.secret.check if layout.secret else None
        return Contents(self._kind, layout.params, layout.sections, check)

    def _require_compatible(self, other: "Structure", *names: str) -> None:
        """Raises unless `other` has the same kind and secret, and equal parameters for `names`."""
        if not isinstance(other, Structure):
            raise TypeError(f"expected a {type(self).__name__}, not {type(other).__name__}")
        if other._kind != self._kind:
            raise IncompatibleError(
                f"cannot combine a {type(self).__name__} with a {type(other).__name__}"
            )
        for name in names:
            if (mine := self._params[name]) != (theirs := other._params[name]):
                raise IncompatibleError(f"{name} differs: {mine} and {theirs}")
        if self._layout.secret != other._layout.secret:
            raise IncompatibleError("the two were not made with the same secret")

    def _batch_stopped(
        self, error: BaseException, consumed: int, answers: bytearray | None
    ) -> None:
        """Records on `error` how far a batch got. Native code calls this before raising it."""
        keys.name_position(error, consumed)
        vars(error)["consumed"] = consumed
        vars(error)["answers"] = (
            None if answers is None else np.frombuffer(answers, self._answer_type)
        )

    @property
    def size_bytes(self) -> int:
        """The bytes of memory that the structure takes. Its file is a few hundred bytes larger."""
        return sum(section.nbytes for section in self._layout.sections)

    def save(self, path: StrPath) -> None:
        """Writes the structure to a .mset file, which `maybeset.load` reads.

        The write is atomic: after a crash, `path` holds either the old file or the whole new one.

        Args:
            path: The local file to create or replace.

        Raises:
            MaybesetError: `path` is a shared file that is open for writing.
            ValueError: `path` is a URL or not a regular file, or the structure is closed.
            OSError: The file cannot be written.
        """
        with files.replacing(path) as file, self._reading() as layout:
            file.writelines(container.serialize(self._contents(layout)))

    def to_bytes(self) -> bytes:
        """Serializes the structure, for `maybeset.from_bytes` to read.

        Returns:
            The bytes that `save` would write.

        Raises:
            ValueError: The structure is closed.
        """
        with self._reading() as layout:
            return b"".join(container.serialize(self._contents(layout)))

    def copy(self) -> Self:
        """Copies the structure. Later changes to either one do not affect the other.

        Returns:
            A writable copy in memory, even of a mapped or shared structure.

        Raises:
            ValueError: The structure is closed.
        """
        with self._reading() as layout:
            copied = Layout(layout.params, tuple(map(duplicate, layout.sections)), layout.secret)
        return self._from_layout(copied, **self._options())

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickle, (self.to_bytes(), self._layout.secret, self._options())

    @classmethod
    def _unpickle(cls, data: bytes, secret: Secret | None, options: dict[str, Any]) -> Self:
        """Restores a pickled structure. Stored pickles name this method, so it keeps its name."""
        name = "the pickle"
        return cls._from_contents(container.read(io.BytesIO(data), name), name, secret, **options)

    def _compared_sections(self, layout: Layout) -> Sequence[Section]:
        """Returns the sections that `==` compares: those that decide the structure's answers."""
        return layout.sections

    def __eq__(self, other: object) -> bool:
        """Returns whether both have the same kind, parameters, secret and contents."""
        if not isinstance(other, Structure):
            return NotImplemented
        if other._kind != self._kind:
            return False
        return self._with_both_locked(self._reading(), other, self._are_equal)

    def _are_equal(self, mine: Layout, theirs: Layout) -> bool:
        return (mine.params, mine.secret) == (theirs.params, theirs.secret) and all(
            pair[0].nbytes == pair[1].nbytes
            and all(np.array_equal(a, b) for a, b in in_chunks(*pair))
            for pair in zip(
                self._compared_sections(mine), self._compared_sections(theirs), strict=True
            )
        )

    def _repr_fields(self) -> dict[str, object]:
        """Returns the names and values that `repr` prints."""
        raise NotImplementedError

    def __repr__(self) -> str:
        if self._attached is None:
            return f"<closed {type(self).__name__}>"
        shown = {**self._repr_fields(), "size_bytes": self.size_bytes}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"
