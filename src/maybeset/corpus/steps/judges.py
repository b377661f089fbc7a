"""Takes batches through a step's stages: first their fingerprints, and then their verdicts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.step import Step, Verdicts
from maybeset.corpus.verdicts import NO_CAUSE, REFERENCES, Case
from maybeset.records.texts import Texts

AllFingerprints: TypeAlias = tuple[Any, ...]
"""One item for each stage. With `keep`, the column of what ranks the records follows those."""
Cases: TypeAlias = Sequence[Case[AllFingerprints]]


class Fingerprinter(NamedTuple):
    """A function of a batch, which any thread may call."""

    stages: tuple[tuple[Callable[[Texts], Any], bool], ...]
    """Each stage's own function, and whether it reads values."""
    sure_to_remove: Callable[[Any], Mask] | None = None
    """Finds the records that the first stage already knows, so that later stages skip them. It
    holds the live index, so a fingerprinter can be pickled only without it."""

    def __call__(self, values: Texts, texts: Texts, skipped: Mask | None = None) -> AllFingerprints:
        """`values` and `texts` are as in a `Batch`. The `skipped` records will not be judged."""
        found: list[Any] = []
        for fingerprint, reads_values in self.stages:
            if found and self.sure_to_remove:
                known = self.sure_to_remove(found[0])
                skipped = known if skipped is None else skipped | known
            own = values if reads_values else texts
            found.append(fingerprint(own if skipped is None else own.without(skipped)))
        return tuple(found)


class Judges:
    """A step's stages on one worker. The methods are collective, and for one thread at a time."""

    def __init__(self, step: Step, stores: Stores, missing: Sequence[str] = ()) -> None:
        """`missing` has more spellings of a missing value, for the field that `keep` goes by."""
        self._stages = stages = step.open(stores)
        self.is_staged = len(stages) > 1
        """Whether a later stage may remove the very document that an earlier one has named."""
        self.has_reference_sets = any(stage.reference_set for stage in stages)
        """Whether each run must be given all references, also those that its state knows."""
        self.portable = Fingerprinter(tuple((s.fingerprint, s.reads_values) for s in stages))
        """Fingerprints every record. It is for references, and for other machines."""
        self.fingerprint = self.portable
        if stores.peers.size == 1 and not self.has_reference_sets:
            self.fingerprint = self.portable._replace(sure_to_remove=stages[0].sure_to_remove)
        self._ranked = None
        if preference := step.preference:
            from maybeset.corpus.steps.keep import RankedJudging  # It is slow to import.

            group = None if self.is_staged else stages[0].group
            self._ranked = RankedJudging(preference, missing, self._judge_now, group, stores)

    def learn(self, new: Cases, all_references: Cases) -> None:
        """Takes records of references, before any others. `new` are those that the state lacks."""
        for at, stage in enumerate(self._stages):
            (stage.learn or stage.judge)([_for_stage(case, at, case.live) for case in new])
            if stage.reference_set:
                stage.reference_set.remember([_for_stage(c, at, c.live) for c in all_references])

    def judge(self, cases: Cases) -> None:
        """Fills in the verdicts, or if the step `defers` them, notes the cases for `conclude`."""
        (self._ranked.add if self._ranked else self._judge_now)(cases)

    def _judge_now(self, cases: Cases) -> None:
        for at, stage in enumerate(self._stages):
            stage.judge([_for_stage(c, at, c.live & ~c.verdict.removed) for c in cases])
        for at, stage in enumerate(self._stages):
            if stage.reference_set:
                unexplained = (c.verdict.removed & (c.verdict.causes == NO_CAUSE) for c in cases)
                asked = list(map(_for_stage, cases, [at] * len(cases), unexplained))
                for case, found in zip(cases, stage.reference_set.would_remove(asked), strict=True):
                    np.putmask(case.verdict.causes, found, REFERENCES)

    def conclude(self) -> Verdicts:
        """For a step that `defers` its verdicts, once all cases have been given."""
        conclude = self._ranked.conclude if self._ranked else self._stages[-1].conclude
        assert conclude
        return conclude()


def _for_stage(case: Case[AllFingerprints], at: int, live: Mask) -> Case[Any]:
    return Case(case.fingerprints[at], live, case.numbers, case.verdict)
