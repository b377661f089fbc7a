"""The folder that takes a run's evidence, its report and its notes on the output."""

import os
import shutil
from pathlib import Path

from maybeset.corpus.hits import LEAKED
from maybeset.corpus.output.claims import CLAIMS, Claims
from maybeset.corpus.output.evidence import FILES
from maybeset.corpus.output.folders import Folder, LocalFolder, Move
from maybeset.corpus.output.places import HIDDEN
from maybeset.errors import MaybesetError
from maybeset.storage import system
from maybeset.storage.append import write_all
from maybeset.storage.permissions import Access

PAGE, REPORT = "report.html", "report.json"
NAMES = (*FILES, LEAKED, PAGE, REPORT)

# What 0.1.0 kept inside the output, in `HIDDEN`, and the names that those files have now.
_OLD_NAMES = {name.replace(".log", ".jsonl"): name for name in NAMES if name != LEAKED}


class EvidenceFolder:
    """Files are written in `work`, and get their place in `publish`."""

    def __init__(self, folder: Folder, work: Path, access: Access) -> None:
        self.folder, self.work, self._access = folder, work, access

    def draft(self, name: str, content: bytes) -> None:
        with open(self.work / name, "wb", buffering=0) as file:
            write_all(file.fileno(), content, f"{self.folder.location}/{name}")
        system.sync_files([str(self.work / name)])

    def publish(self, *names: str) -> None:
        """Moves in durable files from `work`."""
        replaced = self.folder.find(names)
        for name in names:
            self._access.narrow(self.work / name)
            if name in replaced:
                replaced[name].access.narrow(self.work / name)
        self.folder.move_in([Move(str(self.work / name), name) for name in names], self._access)

    def mark_incomplete(self) -> None:
        """Removes the report, whose successor will be no more widely readable."""
        if report := self.folder.find([REPORT]).get(REPORT):
            if (self.work / REPORT).exists():
                report.access.narrow(self.work / REPORT)
            self.folder.delete(REPORT)

    def take_over(self, output: Folder, claims: Claims) -> None:
        """Moves here what 0.1.0 left inside the output. `claims` include that release's."""
        old = output.child(HIDDEN)
        if found := old.find([*_OLD_NAMES, CLAIMS]):
            self.draft(CLAIMS, claims.to_bytes())
            self.publish(CLAIMS)
        for old_name, name in _OLD_NAMES.items():
            if old_name in found:
                with old.open(old_name) as file, open(self.work / name, "wb") as copy:
                    shutil.copyfileobj(file, copy)
                found[old_name].access.narrow(self.work / name)
                system.sync_files([str(self.work / name)])
                self.publish(name)
        for name in found:
            old.delete(name)
        if isinstance(old, LocalFolder) and old.path.is_dir():
            for work in ("work", "dry-run"):
                if any(old.path.glob(f"{work}/*.id")):
                    old.delete_folder(work)
            # It may also hold a state, or the evidence of outputs within this one.
            if not os.listdir(old.path):
                old.path.rmdir()


def refuse_foreign_evidence(folder: Folder) -> None:
    """A run writes its notes before any evidence, so without them such a file is the user's."""
    if (found := folder.find([*NAMES, CLAIMS])) and CLAIMS not in found:
        raise MaybesetError(
            f"{folder.location}/{min(found)} exists, and no run of maybeset wrote it; "
            "move it away or choose another --evidence"
        )
