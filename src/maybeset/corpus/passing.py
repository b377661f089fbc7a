"""Judges for records that pass through a program, with no state and no files of their own."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from maybeset.corpus.judging import AllFingerprints, Judges
from maybeset.corpus.modes.mode import Mode
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.execution.threads import Crew
from maybeset.keys import Mask
from maybeset.storage import system
from maybeset.storage.memory import affordable


class PassingJudges(Judges):
    """Numbers the records as they come. What outgrows the memory goes under `TMPDIR`, until `stack`
    is closed."""

    def __init__(
        self,
        mode: Mode,
        memory_bytes: int,
        workers: int,
        stack: ExitStack,
        *,
        wants_causes: bool = False,
    ) -> None:
        self.folder = folder = Path(tempfile.mkdtemp(prefix="maybeset-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        system.spare_address_space()
        crew = stack.enter_context(closing(Crew(workers)))
        room = affordable(memory_bytes), crew, stack
        stores = Stores(folder.joinpath, folder, os.urandom(16), *room, wants_causes=wants_causes)
        super().__init__(mode.open(stores))
        self._count = 0

    def verdicts(self, batches: Sequence[tuple[Mask, AllFingerprints]]) -> list[Verdict]:
        """On the next batches, given each one's live records and fingerprints."""
        cases = []
        for live, fingerprints in batches:
            numbers = np.arange(self._count, self._count + len(live))
            cases.append(Case(fingerprints, live, numbers, Verdict.keeping(len(live))))
            self._count += len(live)
        self.judge(cases)
        return [case.verdict for case in cases]
