"""The second pass: a lane reads its share again, and stages the output and the evidence."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.cluster import judging, naming, shares
from maybeset.corpus.cluster.mesh import Inbox, Lane
from maybeset.corpus.cluster.reading import Extent, Plan
from maybeset.corpus.cluster.sampling import Removals
from maybeset.corpus.engine import errors_in
from maybeset.corpus.modes.base import Verdict
from maybeset.corpus.output.places import HIDDEN
from maybeset.corpus.output.recorder import count
from maybeset.corpus.report import evidence
from maybeset.corpus.report.totals import MAX_LISTED_ERRORS, Error, FileCounts, zero_counts
from maybeset.keys import Mask
from maybeset.records.contract import Batch, Status, Writer

if TYPE_CHECKING:
    from maybeset.corpus.modes.decontaminate import Benchmarks


@dataclass
class Written:
    counts: list[FileCounts] = field(default_factory=list)
    outputs: list[str | None] = field(default_factory=list)
    """Both have an item for each part. A staged path is None where there is to be no file."""
    evidence: dict[str, str] = field(default_factory=dict)
    errors: list[Error] = field(default_factory=list)
    hits: Counter[str] = field(default_factory=Counter)
    removals: Removals = field(default_factory=Removals)


def write(
    lane: Lane,
    plan: Plan,
    extents: list[Extent],
    verdict: Verdict | None,
    in_reference: Mask | None,
    causes: Inbox,
    benchmarks: "Benchmarks | None",
) -> tuple[Written]:
    """It judges by `benchmarks`, or else carries out `verdict`."""
    with ExitStack() as stack:
        scribe = _Scribe(
            lane, plan, verdict, in_reference, naming.Causes.of(causes), benchmarks, stack
        )
        for extent in extents:
            scribe.write(extent)
    return (scribe.written,)


@dataclass
class _Scribe:
    lane: Lane
    plan: Plan
    verdict: Verdict | None
    in_reference: Mask | None
    causes: naming.Causes
    benchmarks: "Benchmarks | None"
    stack: ExitStack
    written: Written = field(default_factory=Written)
    sinks: dict[str, BinaryIO] = field(default_factory=dict)

    def write(self, extent: Extent) -> None:
        source, staging, path = extent.part.source, self.plan.staging, None
        if staging and not self.plan.dry_run and not extent.part.reference:
            with staging.create(path := staging.fresh_path(), source.output_name) as sink:
                self._copy(extent, writer := source.writer(sink))
                path = path if writer.finish() else None
        else:
            self._copy(extent, None)
        self.written.outputs.append(path)

    def _copy(self, extent: Extent, writer: Writer | None) -> None:
        source, on_error = extent.part.source, self.plan.on_error
        self.written.counts.append(counts := zero_counts(source.name, source.output_name))
        expected, lines = iter(extent.block_records), extent.lines_before
        for block in source.blocks():
            batch = block.parse()
            if len(batch.status) != next(expected, None):
                raise shares.changed(source)
            errors = errors_in(batch, source.name, lines, on_error)
            self.written.errors += errors[: MAX_LISTED_ERRORS - len(self.written.errors)]
            self._append(evidence.ERRORS, b"".join(map(evidence.json_line, errors)))
            if not extent.part.reference:
                verdict = self._judge(batch, extent.first + counts["records"])
                rendering = evidence.render(
                    batch, verdict, skip_bad=on_error == "skip", compress=True if writer else None
                )
                try:
                    if writer:
                        writer.write(rendering.output)
                    if self.plan.staging and naming.explained(extent):
                        self._explain(extent, counts["records"], batch, verdict, rendering)
                except OSError as error:
                    # A new error, as a changed `strerror` would be lost on its way to the driver.
                    where = f"from line {lines + 1} of {source.name} on"
                    reason = f"{error.strerror or error}, {where}"
                    raise OSError(error.errno, reason, error.filename) from error
                count(counts, batch, verdict, rendering, on_error)
            lines += batch.lines
        if self.in_reference is not None:
            own = self.in_reference[extent.first : extent.first + counts["records"]]
            counts["in_reference"] = int(np.count_nonzero(own))

    def _judge(self, batch: Batch, first: int) -> Verdict:
        if self.verdict:
            return judging.part_of(self.verdict, first, len(batch.status))
        assert self.benchmarks
        verdict, live = Verdict.keeping(len(batch.status)), batch.status == Status.OK.value
        self.benchmarks.judge(self.benchmarks.matcher(batch.texts), live, first, verdict)
        self.written.hits.update(verdict.hits)
        return verdict

    def _explain(
        self,
        extent: Extent,
        done: int,
        batch: Batch,
        verdict: Verdict,
        rendering: evidence.Rendering,
    ) -> None:
        place = batch, extent.part.source.name, extent.rows_before + done
        if len(removed := np.flatnonzero(verdict.removed)):
            names = evidence.names_in(*place, removed)
            causes = self.causes.named(verdict.causes[removed])
            self._append(evidence.REMOVED, evidence.removed_lines(names, causes, verdict))
            first = self.lane.first + extent.first + done
            self.written.removals.take(first, verdict, names, causes)
        if len(rendering.edited):
            names = evidence.names_in(*place, rendering.edited)
            self._append(evidence.EDITED, native.edited_lines(*names, rendering.cut_lines))

    def _append(self, name: str, lines: bytes) -> None:
        if not lines or not (staging := self.plan.staging):
            return
        if name not in self.sinks:
            path = self.written.evidence[name] = staging.fresh_path()
            self.sinks[name] = self.stack.enter_context(staging.create(path, f"{HIDDEN}/{name}"))
        self.sinks[name].write(lines)
