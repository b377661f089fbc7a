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
from maybeset.corpus.modes.verdicts import Case, Verdict
from maybeset.execution.threads import Crew
from maybeset.keys import Mask
from maybeset.storage import system
from maybeset.storage.memory import affordable


class PassingJudges(Judges):
    """Numbers the records as they come. What outgrows the memory goes under `TMPDIR`, until `stack`
    is closed."""

    def __init__(self, mode: Mode, memory_bytes: int, workers: int, stack: ExitStack) -> None:
        folder = Path(tempfile.mkdtemp(prefix="maybeset-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        system.spare_address_space()
        crew = stack.enter_context(closing(Crew(workers)))
        stores = Stores(
            folder.joinpath, folder, os.urandom(16), affordable(memory_bytes), crew, stack
        )
        super().__init__(mode.open(stores))
        self._count = 0

    def keeps(self, batches: Sequence[tuple[Mask, AllFingerprints]]) -> list[Mask]:
        """Given each batch's live records and fingerprints, which of its records stay."""
        return [~verdict.removed for verdict in self.verdicts(batches)]

    def verdicts(self, batches: Sequence[tuple[Mask, AllFingerprints]]) -> list[Verdict]:
        """As `keeps`, with all that was decided."""
        cases = []
        for live, fingerprints in batches:
            numbers = np.arange(self._count, self._count + len(live))
            cases.append(Case(fingerprints, live, numbers, Verdict.keeping(len(live))))
            self._count += len(live)
        self.judge(cases)
        return [case.verdict for case in cases]
