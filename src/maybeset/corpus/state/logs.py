"""Files that only grow, in which workers keep what they know of each document.

A state has one log of each kind for each worker that has ever stored in it. All rows about one
input are in the same log, which `Entry.log` names, and any worker can ask its owner for them.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.state.stores import Part, Stores
from maybeset.errors import CorruptFileError
from maybeset.storage.append import CheckedFile, CheckedSize
from maybeset.storage.atomic import sync_folder
from maybeset.storage.manifest import typed

MOST_LOGS = 256
"""The most workers that can store anything."""


class Log(dict[str, CheckedFile]):
    """A part of a state that consists of a few files that only grow, by their names."""

    def __init__(self, names: Sequence[str], folder: Path, snapshot: Snapshot | None) -> None:
        self._folder = folder
        try:
            for name in names:
                size = None if snapshot is None else typed(snapshot.get(name), CheckedSize, folder)
                self[name] = CheckedFile(folder / name.replace("_", "-"), size)
        except BaseException:
            self.close()
            raise

    def prepare(self) -> Snapshot:
        sync_folder(self._folder)
        return {name: file.prepare() for name, file in self.items()}

    def committed(self) -> None:
        pass

    def close(self) -> None:
        for file in self.values():
            file.close()


def part_name(kind: str, log: int) -> str:
    return f"{kind}.{log}" if log else kind


class OwnLogs(dict[int, Part]):
    """The logs of one kind that this worker owns, by their numbers. New rows go to the log whose
    number is the worker's rank."""

    def __init__(
        self, kind: str, make: Callable[[Path, Snapshot | None], Part], stores: Stores
    ) -> None:
        self._kind, peers = kind, stores.peers
        found = (
            re.fullmatch(rf"{kind}(?:\.([1-9][0-9]{{0,2}}))?", name)
            for name in stores.stored_names()
        )
        for log in sorted({int(name[1] or 0) for name in found if name} | {peers.rank}):
            if peers.owns(log):
                self[log] = stores.open(part_name(kind, log), make)

    def __missing__(self, log: int) -> Part:
        raise CorruptFileError(f"the state lacks its part {part_name(self._kind, log)}")
