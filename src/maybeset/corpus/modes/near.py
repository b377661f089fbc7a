"""`near`: a document goes if each of its parts matches that part of one earlier, kept document.

A long part matches by the threshold, and a short one by its digest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from maybeset.corpus.modes.exact import EXACT_SHARE, exact_stage
from maybeset.corpus.modes.minhash import (
    LOWEST_THRESHOLD,
    NearFingerprinter,
    NearFingerprints,
)
from maybeset.corpus.modes.mode import Mode, Ragged, Stage, checked_ngram, checked_share
from maybeset.corpus.modes.near_judge import NearJudge
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.state.parts import Snapshot
from maybeset.execution.threads import Crew
from maybeset.records.contract import Purpose


@dataclass(frozen=True)
class Near(Mode):
    name = "near"
    threshold: float = 0.8
    ngram: int = 5

    def __post_init__(self) -> None:
        threshold = checked_share("threshold", self.threshold, LOWEST_THRESHOLD)
        self._set(threshold=threshold, ngram=checked_ngram(self.ngram))

    @property
    def purpose(self) -> Purpose:
        return Purpose.DIALOGUE if self.rules_version == 1 else Purpose.PARTS

    @property
    def names_causes(self) -> bool:
        return True

    @property
    def compared_words(self) -> int:
        return self.ngram

    def open(self, stores: Stores) -> list[Stage[Any]]:
        fingerprinter = NearFingerprinter(self.threshold, self.ngram, self.rules_version)

        def make_judge(folder: Path, snapshot: Snapshot | None) -> NearJudge:
            memory_bytes = int(stores.memory_bytes * (1 - EXACT_SHARE))
            return NearJudge(
                folder,
                memory_bytes,
                fingerprinter,
                stores.crew,
                snapshot,
                durable=stores.durable,
                spared=stores.spared,
            )

        exact = exact_stage(stores, EXACT_SHARE)
        judge, columns = stores.open("near", make_judge), _Columns(fingerprinter, stores.crew)
        return [exact, Stage(fingerprinter.first_piece, judge, columns=columns)]


class _Columns(NamedTuple):
    fingerprinter: NearFingerprinter
    crew: Crew

    def split(self, fingerprints: NearFingerprints) -> list[Ragged]:
        if unsigned := fingerprints.unsigned:
            shares = map(unsigned.take, np.array_split(np.arange(len(unsigned)), self.crew.size))
            rest = self.crew.map(self.fingerprinter, list(shares))
            fingerprints = NearFingerprints.joined([fingerprints, *rest])
        long_parts, is_long = fingerprints.long_parts, fingerprints.is_long
        counts = np.ones_like(long_parts), long_parts, is_long, ~is_long
        rows: tuple[Any, ...] = (
            long_parts,
            fingerprints.signatures,
            fingerprints.keys,
            fingerprints.digests,
        )
        return list(map(Ragged, rows, counts))

    def join(self, columns: Iterator[npt.NDArray[Any]]) -> NearFingerprints:
        return NearFingerprints._make([*islice(columns, 4), None])
