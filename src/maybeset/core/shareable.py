"""The base class of the structures that several processes can change in one file."""

import atexit
import os
import weakref
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import Any, ClassVar, Self

from maybeset.core.arguments import given_parameters
from maybeset.core.lock import Hold
from maybeset.core.secret import Secret, derive
from maybeset.core.structure import Layout, Structure
from maybeset.errors import IncompatibleError
from maybeset.storage import shared
from maybeset.storage.atomic import StrPath
from maybeset.storage.container import Contents

# A path that is missing this many times in a row, such as a dangling link, will never open.
_OPEN_TRIES = 1000


class Shareable(Structure):
    """A structure that lives in memory or, from `open`, in a shared file."""

    _fixed_params: ClassVar[tuple[str, ...]]
    """The names of the constructor's arguments, which stay the same when a shared file grows."""
    _file: shared.SharedFile | None = None

    @classmethod
    def _open(
        cls, path: StrPath, given: dict[str, Any], secret: bytes | None, **options: Any
    ) -> Self:
        """Opens the shared file at `path`, after creating it if it does not exist.

        `given` holds the constructor's arguments. None stands for the value in the existing file.
        """
        wanted = given_parameters(given)
        tries = 0
        while True:
            if not os.path.exists(path):
                cls._create_file(path, given, wanted, {**options, "secret": secret})
            # Somebody may delete the file at any moment, and then it is created again.
            try:
                return cls._join(os.fspath(path), derive(secret), dict(wanted), options)
            except (FileNotFoundError, shared.ReplacedFileError):
                if (tries := tries + 1) == _OPEN_TRIES:
                    raise

    @classmethod
    def _create_file(
        cls, path: StrPath, given: dict[str, Any], wanted: dict[str, Any], options: dict[str, Any]
    ) -> None:
        arguments = signature(cls.__init__).parameters.values()
        required = [it.name for it in arguments if it.name in given and it.default is it.empty]
        if missing := [name for name in required if name not in wanted]:
            raise FileNotFoundError(
                f"{os.fspath(path)} does not exist; to create it, give {' and '.join(missing)}"
            )
        empty = cls(**wanted | options)
        shared.create(path, empty._contents(empty._layout))

    @classmethod
    def _join(
        cls,
        path: str,
        secret: Secret | None,
        wanted: dict[str, Any],
        options: dict[str, Any] | None = None,
    ) -> Self:
        """Opens an existing shared file. Stored pickles name this method, so it keeps its name.

        It raises IncompatibleError if the file's parameters differ from those in `wanted`.
        """

        def accept(contents: Contents) -> None:
            stored = cls._from_contents(contents, path, secret)._params
            for name in cls._fixed_params:
                # A file that later replaces this one must have the same parameters.
                if stored[name] != wanted.setdefault(name, stored[name]):
                    raise IncompatibleError(f"{path} has {name} {stored[name]}, not {wanted[name]}")

        file = shared.SharedFile(path, accept)
        try:
            self = cls._from_contents(file.contents, path, secret, **options or {})
        except BaseException:
            file.close()
            raise
        self._file = file
        _in_files[id(self)] = self
        # The first block attaches the file. Only then can the second take the file's lock.
        with Hold(self, lambda: self._attach_file(file), write=True):
            pass
        with self._writing():
            self._on_file_attached()
        return self

    def _attach_file(self, file: shared.SharedFile) -> None:
        secret = self._layout.secret
        layout = self._from_contents(file.contents, file.path, secret)._layout
        super()._replace_layout(layout._replace(lock_fd=file.lock_fd, path=os.fsencode(file.path)))

    @property
    def _shared_file(self) -> shared.SharedFile:
        if not (file := self._file):
            raise ValueError("this structure is closed")
        return file

    def _on_file_attached(self) -> None:
        """Lets a subclass act once this process has opened the shared file, or its replacement.

        It runs under the writers' lock.
        """

    def _writable_layout(self) -> Layout:
        attached = super()._writable_layout()
        if file := self._file:
            file.follow()
            if attached.sections is not file.contents.sections:
                self._attach_file(file)
                self._on_file_attached()
        return self._layout

    def _readable_layout(self) -> Layout:
        if self._file:
            # The keys in a file that was deleted or replaced can still be copied and saved.
            with suppress(shared.ReplacedFileError):
                self._writable_layout()
        return self._layout

    def _follow_replacement(self) -> None:
        """Switches to the file that has replaced the shared one, if any. Native code calls this."""
        with self._writing():
            pass

    def _replace_layout(self, layout: Layout | None) -> None:
        if layout is not None and (file := self._file):
            file.supersede(self._contents(layout))
            self._attach_file(file)
        else:
            super()._replace_layout(layout)

    def flush(self) -> None:
        """Makes the changes to a file from `open` survive a power cut.

        It does nothing for a structure in memory.

        Raises:
            MaybesetError: The file was replaced, moved or deleted while it was open.
            OSError: The disk cannot be written.
        """
        if self._layout.lock_fd >= 0 and (file := self._file):
            self._follow_replacement()
            file.flush()

    def close(self) -> None:
        """Frees the structure. Any later use raises ValueError, but closing again is harmless.

        A file from `open` is flushed, and the last writer to close it stores its checksum.

        Raises:
            OSError: The disk cannot be written.
        """
        self._start(None)
        if file := vars(self).pop("_file", None):
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._file:
            self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file:
            wanted = {name: self._params[name] for name in self._fixed_params}
            return self._join, (self._file.path, self._layout.secret, wanted, self._options())
        return super().__reduce__()


_in_files: "weakref.WeakValueDictionary[int, Shareable]" = weakref.WeakValueDictionary()


@atexit.register
def _close_files() -> None:
    for structure in list(_in_files.values()):
        structure.close()


def _rejoin_files() -> None:
    for structure in list(_in_files.values()):
        if file := structure._file:
            file.rejoin_after_fork()
            if file.is_detached:
                # Native code then sees that the path does not name `lock_fd`, and calls
                # `_follow_replacement` before each change.
                with Hold(structure, partial(structure._attach_file, file), write=True):
                    pass


os.register_at_fork(after_in_child=_rejoin_files)
