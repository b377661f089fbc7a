"""Which files of an output folder our runs wrote, so that no other file is ever replaced."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from maybeset.corpus.output.folders import Folder, Found, LocalFolder, Stamp
from maybeset.corpus.output.places import HIDDEN

CLAIMS = "outputs.json"


class Claims:
    def __init__(self) -> None:
        self.stamps: dict[str, list[Stamp]] = {}
        """For each name, the stamps of files that a run of ours has put there."""
        self.origins: dict[str, list[Any]] = {}
        """For a file that a state delivered: the place and identity of the input in its ledger,
        and then the state's path, which 0.1.0 did not record."""

    def load(self, folder: Folder) -> None:
        """Adds what is noted in the folder. Damaged notes claim nothing."""
        if not folder.find([CLAIMS]):
            return
        with folder.open(CLAIMS) as file, suppress(ValueError, LookupError, TypeError):
            stored = json.loads(file.read())
            stamps = {name: list(own) for name, own in dict(stored["stamps"]).items()}
            origins = {name: list(own) for name, own in dict(stored["origins"]).items()}
            self.stamps |= stamps
            self.origins |= origins

    def strangers(self, found: Mapping[str, Found]) -> list[str]:
        return [name for name, file in found.items() if file.stamp not in self.stamps.get(name, ())]

    def follow_rename(self, output: Folder) -> None:
        """Takes up what the notes of the output's neighbours say of files that are now in it."""
        if not isinstance(output, LocalFolder) or not output.path.exists():
            return
        for path in sorted((output.path.parent / HIDDEN).glob(f"*/{CLAIMS}")):
            former = Claims()
            with suppress(OSError):
                former.load(LocalFolder(str(path.parent)))
                for name, file in output.find(former.stamps).items():
                    if file.stamp in former.stamps[name] and self.strangers({name: file}):
                        self.stamps[name] = [file.stamp]
                        self.origins[name] = former.origins.get(name, [])

    def to_bytes(self) -> bytes:
        return json.dumps({"stamps": self.stamps, "origins": self.origins}).encode()
