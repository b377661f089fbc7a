"""How a snapshot names the files of an index. A stored snapshot may be damaged in any field."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from maybeset.errors import CorruptFileError
from maybeset.lsm.log import Log

FILE_NAME = re.compile(r"([0-9]{8,20})\.(run|log)")


def describe(path: Path, checksum: int, **more: int) -> dict[str, Any]:
    """A file's entry in a snapshot."""
    return {"name": path.name, "checksum": f"{checksum:016x}", **more}


def shard_folder(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:02}"


def named_path(folder: Path, name: str) -> Path:
    if not FILE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not one of its files")
    return folder / name


def named_log(folder: Path, snapshot: dict[str, Any]) -> Log | None:
    if not (named := snapshot["log"]):
        return None
    return Log(named_path(folder, named["name"]), named["size_bytes"], int(named["checksum"], 16))


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turns what a wrong field or a missing file raises into CorruptFileError."""
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise CorruptFileError(f"the index in {folder} is damaged: {error}") from error
    except FileNotFoundError as error:
        raise CorruptFileError(f"{error.filename} is missing") from error
