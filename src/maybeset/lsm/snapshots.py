"""How a snapshot names the files of an index. A stored snapshot may be damaged in any field."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from maybeset.errors import CorruptFileError
from maybeset.lsm.log import Log

Snapshot: TypeAlias = dict[str, Any]

# Version 1 has only runs without checksums of blocks, and version 2 adds marks to that.
FORMAT_VERSION = 3
FILE_NAME = re.compile(r"([0-9]{8,20})\.(run|log)")


def describe(path: Path, checksum: int, **more: int) -> dict[str, Any]:
    """Returns a file's entry in a snapshot."""
    return {"name": path.name, "checksum": f"{checksum:016x}", **more}


def shard_folder(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:02}"


def named_path(folder: Path, name: str) -> Path:
    if not FILE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not one of its files")
    return folder / name


def named_runs(folder: Path, snapshot: Snapshot) -> list[tuple[Path, int]]:
    """Returns the path and the checksum of each run."""
    return [(named_path(folder, run["name"]), int(run["checksum"], 16)) for run in snapshot["runs"]]


def named_log(folder: Path, snapshot: Snapshot) -> Log | None:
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
