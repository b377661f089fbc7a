"""`near`: a document goes if each of its parts matches that part of one earlier, kept document.

A long part matches by the threshold, and a short one by its digest.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from maybeset.corpus.modes.exact import EXACT_SHARE, exact_stage
from maybeset.corpus.modes.minhash import (
    LOWEST_THRESHOLD,
    NEAR_VERSION,
    NearFingerprinter,
    NearFingerprints,
)
from maybeset.corpus.modes.mode import Mode, Ragged, Stage, checked_ngram, checked_share
from maybeset.corpus.modes.near_judge import NearJudge
from maybeset.corpus.modes.stores import Stores
from maybeset.corpus.state.parts import Snapshot
from maybeset.corpus.totals import Report
from maybeset.errors import IncompatibleError
from maybeset.execution.threads import Crew
from maybeset.records.contract import Purpose

_OLD_RULE = (
    "This state keeps the near rule of maybeset 0.1.0, which ignores operators and system turns "
    "and joins all fields into one text; a new state gets the present rule"
)


@dataclass(frozen=True)
class Near(Mode):
    name = "near"
    unrecorded: ClassVar[Mapping[str, Any]] = {"near_version": 1}
    threshold: float = 0.8
    ngram: int = 5
    near_version: int = NEAR_VERSION
    """Of the rule, and of what it stores. A state keeps the version that it was made with."""

    def __post_init__(self) -> None:
        threshold = checked_share("threshold", self.threshold, LOWEST_THRESHOLD)
        self._set(threshold=threshold, ngram=checked_ngram(self.ngram))

    @property
    def purpose(self) -> Purpose:
        return Purpose.DIALOGUE if self.near_version == 1 else Purpose.PARTS

    @property
    def names_causes(self) -> bool:
        return True

    @property
    def compared_words(self) -> int:
        return self.ngram

    def continuing(self, stored_rules: Mapping[str, Any]) -> Self:
        version = {**self.unrecorded, **stored_rules}["near_version"]
        if version not in (1, NEAR_VERSION):
            raise IncompatibleError(
                f"the state has near_version {version}, and this maybeset reads 1 and "
                f"{NEAR_VERSION}; upgrade it"
            )
        return replace(self, near_version=version)

    def report_on(self, hits: Mapping[str, int], report: Report) -> Report:
        return {**report, "old_rule": _OLD_RULE} if self.near_version == 1 else report

    def open(self, stores: Stores) -> list[Stage[Any]]:
        fingerprinter = NearFingerprinter(self.threshold, self.ngram, self.near_version)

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
