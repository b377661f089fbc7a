"""Stores that pyarrow reaches through fsspec, such as the Hugging Face Hub."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyarrow import fs


def resolve(url: str) -> tuple[Any, str]:
    """Returns the pyarrow filesystem of an `hf://` or `fsspec+` URL, and the path within it."""
    filesystem, path = fs.FileSystem.from_uri(url)
    return fs.PyFileSystem(_Handler(filesystem.handler.fs)), path


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Turns a store library's own errors into OSError, which pyarrow's filesystems raise."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise OSError(str(error) or type(error).__name__) from error


class _Handler(fs.FSSpecHandler):  # type: ignore[misc]
    def get_file_info(self, paths: list[str]) -> Any:
        with _as_os_errors():
            return super().get_file_info(paths)

    def get_file_info_selector(self, selector: Any) -> Any:
        with _as_os_errors():
            return super().get_file_info_selector(selector)

    def open_input_file(self, path: str) -> Any:
        with _as_os_errors():
            return pa.PythonFile(_Reader(self.fs.open(path, "rb")), "r")

    def open_output_stream(self, path: str, metadata: Any) -> Any:
        with _as_os_errors():
            return super().open_output_stream(path, metadata)


class _Reader(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return int(self._file.tell())

    def read(self, size: int = -1) -> bytes:
        with _as_os_errors():
            return bytes(self._file.read(size))

    def close(self) -> None:
        self._file.close()
        super().close()
