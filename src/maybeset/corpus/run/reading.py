"""The reading side of a worker: it turns files into batches with their fingerprints."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.job import Job, Pass
from maybeset.corpus.report.sizes import Sizes, of_records
from maybeset.corpus.run.step_batches import StepBatches
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.steps.judges import AllFingerprints, Judges
from maybeset.corpus.verdicts import Verdict
from maybeset.errors import InputError
from maybeset.records.contract import Batch, Block, Problem, Source, Status
from maybeset.records.field_checks import FieldFacts
from maybeset.records.formats.json.bundles import Bundle, Bundled, bundled
from maybeset.records.formats.text.source import LineSpans, TextBatch
from maybeset.records.texts import Bytes, Indexes, Texts


class FilePart(NamedTuple):
    """An input or a reference, or on a cluster perhaps a span of a large one."""

    source: Source
    whole: Source
    position: int
    """The file's position among those of the pass."""
    span: int = 0
    spans: int = 1
    """This is number `span`, from 0, of the file's `spans`."""
    first: int | None = None
    """The number of its first record, if an earlier pass has read it."""
    known_contents: frozenset[str] = frozenset()
    """The state has judged the file if its bytes have one of these digests."""
    is_new: bool = True
    """False if the state has judged the file, or may have."""
    unit: int = 0
    """Consecutive parts with one `unit` go to the same worker, and into one round if they fit."""


@dataclass(slots=True)
class View:
    """What is kept of a batch as one step reads it. The first fields are as in `Batch`."""

    status: Bytes
    problems: list[Problem]
    facts: FieldFacts | None = None
    """None unless the step decides in this pass."""
    fingerprints: AllFingerprints | None = None
    """None if the step does not judge the batch in this pass."""
    sizes: Sizes | None = None
    """Set when the batch's text is dropped, as it may never be parsed again."""

    @property
    def live(self) -> Mask:
        live: Mask = self.status == Status.OK.value
        return live


@dataclass(slots=True)
class Piece:
    """Consecutive records on their way through a worker: a block of one file, or several small
    files. Any other file ends with a piece that has no records."""

    parts: Sequence[FilePart]
    contents: Sequence[str | None]
    """The digest of each part's file, if a state needs it."""
    opens: bool
    closes: bool
    """Whether it is the first piece of its parts, and whether it is the last."""
    batches: StepBatches | None = None
    """None if it has no block, or if its text has been dropped, to be read again."""
    bundle: Bundle | None = None
    first: int | None = None
    """The number of its first record, once that is known."""
    input_bytes: int = 0
    lines: int = 0
    lines_before: int = 0
    is_new: bool = True
    """Both are as in `Placement`."""
    leaves_text_out: bool = False
    """Whether its output differs from its input even if all its records stay."""
    line_spans: LineSpans | None = None
    """Set when its text is dropped, if its format has them."""
    ids: Texts | None = None
    added: Sequence[Texts] = ()
    """In the first pass, what the records already have in each field that the run adds."""
    alive: Mask = field(default_factory=lambda: np.empty(0, np.bool_))
    """The records that no step so far has removed or skipped."""
    views: dict[int, View] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """Both are by the step's index."""

    @property
    def records(self) -> int:
        return len(self.alive)

    @property
    def bounds(self) -> Indexes:
        """The index of each part's first record, and then the number of all."""
        return self.bundle.bounds if self.bundle else np.array([0, self.records])

    @property
    def fingerprint_bytes(self) -> int:
        views = tuple((v.status, v.fingerprints, v.sizes) for v in self.views.values())
        return _array_bytes((self.alive, self.ids, self.line_spans, *self.added, *views))

    @property
    def size_bytes(self) -> int:
        """Roughly the memory that it holds."""
        return self.fingerprint_bytes + (self.batches.size_bytes if self.batches else 0)

    def take_verdict(self, step: int, verdict: Verdict, skipped: Sequence[Status]) -> None:
        """The step leaves out the records that have one of the statuses in `skipped`."""
        self.verdicts[step], self.alive = verdict, self.alive & ~verdict.removed
        for status in skipped:
            self.alive &= self.views[step].status != status.value
        if self.batches and len(verdict.cuts):
            self.batches.cuts[step] = verdict.cuts

    def locate(self, problem: Problem) -> tuple[str, int]:
        """Returns the name of the file and the line of an unreadable record."""
        if not self.bundle:
            return self.parts[0].source.name, self.lines_before + problem.line
        at = int(self.bundle.bounds.searchsorted(problem.record, "right")) - 1
        return self.parts[at].source.name, problem.record - int(self.bundle.bounds[at]) + 1

    def drop_text(self) -> None:
        """Frees most of its memory. Writing it will read its block again."""
        if self.batches:
            for step, view in self.views.items():
                view.sizes = of_records(batch := self.batches.batch(step))
            self.line_spans = batch.line_spans() if isinstance(batch, TextBatch) else None
            self.batches = None


def _array_bytes(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_array_bytes, value))
    if isinstance(value, Texts):
        return value.data.nbytes + 16 * len(value)
    return value.nbytes if isinstance(value, np.ndarray) else 0


class Reader:
    """Reads files for one pass. `pieces` is for one thread, and `examine` for any."""

    def __init__(
        self, job: Job, current: Pass, judges: Sequence[Judges], journals: Sequence[Journal]
    ) -> None:
        self._job, self._pass, self._judges, self._journals = job, current, judges, journals
        self._readings = job.reference_readings if current.is_references else job.readings
        earlier = range(0 if current.is_references else current.steps.start)
        self._replayed = earlier
        self._parsed = [
            *(
                at
                for at in earlier
                if current.writes or type(job.steps[at]).cutter or job.skipped(at)
            ),
            *current.steps,
        ]
        """The steps whose view of each batch this pass needs."""

    def pieces(self, parts: Iterable[FilePart], *, bundles: bool) -> Iterator[Piece]:
        """Does the work that must be done in order, and leaves the rest to `examine`. With
        `bundles`, several small files may be one piece."""
        digests = self._job.options.state is not None and self._pass.numbers_records
        for (_, is_new), run in groupby(parts, lambda part: (part.unit, part.is_new)):
            left = deque(run)
            # A bundle's records need consecutive numbers, and only new inputs surely have those.
            groups: Iterable[Bundled | None] = [None] * len(left)
            if bundles and is_new and not self._pass.is_references:
                groups = bundled([part.source for part in left], digests_content=digests)
            for group in groups:
                if group:
                    own = [left.popleft() for _ in group.bundle.files]
                    contents = [file.content for file in group.bundle.files]
                    batches = self._batches(group.block, group.batch)
                    yield Piece(own, contents, True, True, batches, group.bundle, own[0].first)
                else:
                    yield from self._pieces_of(left.popleft(), digests)

    def _batches(self, block: Block, parsed: Batch | None = None) -> StepBatches:
        cutters = [type(step).cutter for step in self._job.steps]
        return StepBatches(block, self._readings, cutters, parsed)

    def _pieces_of(self, part: FilePart, digests: bool) -> Iterator[Piece]:
        is_digested = digests and not part.span and part.whole.size_bytes is not None
        content = part.whole.content_digest() if is_digested else None
        if self._pass.is_references and not digests:
            # Only a resumed run must know it again, and that has the same references.
            content = f"reference {part.position}"
        opens, first = True, part.first
        for block in part.source.blocks() if self._needs_records(part, content) else ():
            piece = Piece([part], [content], opens, False, self._batches(block), first=first)
            if first is not None and piece.batches:
                first += len(piece.batches.batch(self._parsed[0]).status)
            yield piece
            opens = False
        yield Piece([part], [content], opens, True)

    def _is_judged(self, part: FilePart, content: str | None) -> bool:
        return content in part.known_contents if self._pass.numbers_records else not part.is_new

    def _needs_records(self, part: FilePart, content: str | None) -> bool:
        if not self._pass.is_references:
            return True
        step = self._pass.steps.start
        return self._job.steps[step].finds_copies and (
            self._judges[step].has_reference_sets or not self._is_judged(part, content)
        )

    def examine(self, piece: Piece) -> Piece:
        """Parses the piece's block, applies the earlier steps' verdicts, and fingerprints it."""
        if not (batches := piece.batches):
            return piece
        job, current, batch = self._job, self._pass, batches.batch(self._parsed[0])
        piece.lines, piece.input_bytes = batch.lines, batches.input_bytes
        piece.alive = np.ones(len(batch.status), np.bool_)
        if batch.ids is not None and (job.tracks_causes or job.has_evidence):
            piece.ids = batch.ids.compacted()
        if current.numbers_records and not current.is_references:
            extras = self._readings[0].extras
            piece.added = [batch.extras[extras.index(f.name)].compacted() for f in job.added]
        is_judged = self._is_judged(piece.parts[0], piece.contents[0])
        for step in (*self._replayed, *current.steps):
            if step in self._parsed:
                batch = batches.batch(step)
                piece.views[step] = View(batch.status, batch.problems)
                piece.leaves_text_out |= batch.leaves_text_out
            if step in current.steps:
                firsts = piece.bounds.tolist() if piece.opens else None
                piece.views[step].facts = FieldFacts.of(batch, self._readings[step], firsts)
            if step in self._replayed:
                assert piece.first is not None
                verdict = self._journals[step].verdict(piece.first, piece.records)
                piece.take_verdict(step, verdict, job.skipped(step))
            elif current.is_references:
                fingerprints = self._judges[step].portable(batch.values, batch.texts)
                piece.views[step].fingerprints = fingerprints
            elif not is_judged:
                piece.views[step].fingerprints = self._fingerprints(step, batch, piece.alive)
        if not current.writes:
            piece.batches = None
        return piece

    def _fingerprints(self, step: int, batch: Batch, alive: Mask) -> AllFingerprints:
        skipped = ~alive if self._replayed else None
        found = self._judges[step].fingerprint(batch.values, batch.texts, skipped)
        if not (preference := self._job.steps[step].preference):
            return found
        return *found, batch.extras[0].compacted() if preference.field else batch.texts.characters()

    def restore_text(self, piece: Piece, block: Block | None) -> None:
        """Gives a piece whose text was dropped its batches again, from the file's next block."""
        if block and piece.views and not piece.batches:
            piece.batches = self._batches(block)
            piece.batches.cuts = {at: v.cuts for at, v in piece.verdicts.items() if len(v.cuts)}
            first_cut = min(piece.batches.cuts, default=len(self._readings) - 1)
            is_same = len(piece.batches.batch(first_cut).status) == piece.records
        else:
            is_same = bool(block) == bool(piece.views)
        if not is_same:
            name = piece.parts[0].source.name
            raise InputError(f"{name} changed while it was being read; run again when it is whole")

    def ends_the_run(self, piece: Piece) -> bool:
        """Whether it has a record at which the run is sure to stop."""
        stops = self._job.options.on_error == "stop" and self._pass.numbers_records
        return stops and bool(piece.views) and bool(piece.views[self._parsed[0]].problems)
