"""Runs one step over records that a program holds, with no state and no files of its own."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from maybeset._native import corpus as native
from maybeset.core.arguments import thread_count
from maybeset.core.keys import Mask
from maybeset.corpus.job import RunOptions, memory_budget
from maybeset.corpus.option_docs import options_of
from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.judges import AllFingerprints, Fingerprinter, Judges
from maybeset.corpus.steps.step import Step
from maybeset.corpus.verdicts import CUT, REMOVAL, Case, UnusableValueError, Verdict
from maybeset.errors import InputError
from maybeset.execution.threads import Crew, ordered_groups
from maybeset.records.any_table import AnyTable, is_path
from maybeset.records.contract import ReadOptions, Records, Status
from maybeset.records.inputs import discover
from maybeset.storage import system
from maybeset.storage.blocks import BlockChecks
from maybeset.storage.memory import affordable

RESOURCE_OPTIONS = {name: options_of(RunOptions)[name] for name in ("memory", "workers")}
Fingerprinted: TypeAlias = tuple[Mask, AllFingerprints]
"""A batch's live records, and its fingerprints."""


def with_ranks(step: Step, table: AnyTable, batches: Iterable[Records]) -> Iterator[Records]:
    """Gives the batches of a table, each with the column by which `keep` ranks it, if any."""
    field, start = step.preference and step.preference.field, 0
    values = table.values_of(field) if field else []
    for batch in batches:
        own = values[start : (start := start + len(batch.live))] or [None] * len(batch.live)
        yield batch._replace(ranks=np.fromiter(own, object, len(own))) if field else batch


def fingerprinted(step: Step, fingerprint: Fingerprinter, batch: Records) -> Fingerprinted:
    found = fingerprint(batch.values, batch.texts)
    if step.preference:
        found += (batch.texts.characters() if batch.ranks is None else batch.ranks,)
    return batch.live, found


class MemoryRun:
    """Judges batches of records by one step, and numbers the records as they come.

    What outgrows the memory goes under `TMPDIR`, until `stack` is closed. One thread at a time may
    use it.

    Attributes:
        references: The number of records in the step's `against`, which are numbered first.
    """

    def __init__(
        self,
        step: Step,
        stack: ExitStack,
        memory: int | str = RunOptions.memory,
        workers: int | None = None,
        *,
        wants_causes: bool = False,
    ) -> None:
        self.step, self._threads = step, thread_count("workers", workers)
        folder = Path(tempfile.mkdtemp(prefix="maybeset-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        system.spare_address_space()
        stores = Stores(
            folder=folder,
            scratch=folder,
            # Under `approximate` the hash decides the mistakes, so it must not vary between runs.
            salt=os.urandom(16) * step.names_causes,
            memory_bytes=affordable(memory_budget(memory)),
            crew=stack.enter_context(closing(Crew(self._threads))),
            stack=stack,
            wants_causes=wants_causes and step.names_causes,
        )
        self.judges, self._count = Judges(step, stores), 0
        for batch in self._reference_batches() if step.finds_copies else ():
            case = self._case(batch.live, self.judges.portable(batch.values, batch.texts))
            self.judges.learn([case], [case])
        self.references = self._count

    def _reference_batches(self) -> Iterator[Records]:
        given, reading = self.step.against, self.step.reference_reading(ReadOptions())
        paths = [given] if isinstance(given, str | os.PathLike) else given
        if not (isinstance(paths, list | tuple) and all(map(is_path, paths))):
            yield from AnyTable(given, reading)
            return
        for source in discover(paths, reading):
            for batch in (block.parse() for block in source.blocks()):
                if batch.problems:
                    raise InputError(f"{source.name}: {batch.problems[0].reason}")
                yield Records(batch.values, batch.texts, batch.status == Status.OK.value)

    def _case(self, live: Mask, fingerprints: AllFingerprints) -> Case[AllFingerprints]:
        self._count += len(live)
        return Case.numbered(fingerprints, live, self._count - len(live))

    def judge(self, batches: Sequence[Fingerprinted]) -> list[Verdict]:
        """Returns the verdicts on the next batches. If the step defers, they are not yet final."""
        cases = [self._case(*batch) for batch in batches]
        try:
            self.judges.judge(cases)
        except UnusableValueError as error:
            number, reason = error.args
            reason = reason.replace("--keep", "`keep`").partition("; if it stands for")[0]
            raise ValueError(f"at position {number - self.references}: {reason}") from None
        return [case.verdict for case in cases]

    def judge_records(self, batches: Iterable[Records]) -> Iterator[tuple[Records, Verdict]]:
        """As `judge`, with the fingerprints made on its threads."""

        def prepare(batch: Records) -> tuple[Records, Fingerprinted]:
            return batch, fingerprinted(self.step, self.judges.fingerprint, batch)

        with (
            ThreadPoolExecutor(self._threads, "maybeset") as pool,
            closing(ordered_groups(prepare, batches, pool, 2 * self._threads + 2)) as groups,
        ):
            for group in groups:
                records, prepared = zip(*group, strict=True)
                yield from zip(records, self.judge(prepared), strict=True)

    def final_verdict(self, verdicts: Iterable[Verdict]) -> Verdict:
        """Given all that `judge` has returned, returns one verdict whose causes are survivors."""
        verdicts = list(verdicts)
        firsts = np.cumsum([self.references, *(len(own.removed) for own in verdicts)]).tolist()
        if self.step.defers:
            try:
                verdict_on = self.judges.conclude()
            except InputError as error:
                raise ValueError(
                    str(error).replace("--keep", "`keep`").replace("record", "row")
                ) from None
            verdicts = [verdict_on(first, end - first) for first, end in pairwise(firsts)]
        numbers = map(np.arange, firsts, firsts[1:])
        rows = np.concatenate([np.empty(0, REMOVAL), *map(Verdict.removal_rows, verdicts, numbers)])
        native.follow_causes(rows.copy(), -1, BlockChecks.of(Path()), rows)
        return Verdict.from_rows(firsts[0], firsts[-1] - firsts[0], rows, np.empty(0, CUT))
