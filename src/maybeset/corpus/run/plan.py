"""Works out what each pass has to read, and how that is divided among the workers."""

from collections import Counter
from collections.abc import Iterator, Sequence

from maybeset.corpus.job import Pass, Progress, memory_budget
from maybeset.corpus.run.reading import FilePart
from maybeset.corpus.run.run_files import RunFiles
from maybeset.corpus.run.worker import Worker
from maybeset.execution.team import Team
from maybeset.records.contract import Source
from maybeset.records.field_checks import FieldChecks
from maybeset.records.shares import split_large, text_bytes

# A unit has at most this share of a worker's memory in text, since fingerprints may be four times
# the size of their text, and get a quarter of the memory.
_UNIT_SHARE, _UNIT_FILES = 1 / 16, 4096


class Planner:
    """Lists the parts of each pass, and groups them into units, which the workers take in turn."""

    def __init__(self, files: RunFiles, team: Team[Worker]) -> None:
        self._files, self._job, self._readers = files, files.job, len(team.readers)
        self._spans: dict[int, list[FilePart]] = {}
        """The spans into which the first pass has split some inputs, by the input's position."""
        self._reference_checks: dict[int, FieldChecks] = {}

    def first_progress(self) -> Progress:
        """Counts the passes that an interrupted run has made as done."""
        job, tally, done, sizes = self._job, self._files.tally, 0, list[int | None]()
        for at, current in enumerate(job.passes):
            own = [source.size_bytes for source in self._sources(current)]
            if not current.is_references or job.steps[current.steps.start].finds_copies:
                finished = own if at < tally.passes else own[: tally.files * (at == tally.passes)]
                done, sizes = done + sum(filter(None, finished)), sizes + own
        total = None if None in sizes else sum(filter(None, sizes))
        return Progress(done, total, 0, 0, tally.files)

    def _sources(self, current: Pass) -> list[Source]:
        job = self._job
        return job.references[current.steps.start] if current.is_references else job.sources

    def checks(self, current: Pass) -> dict[int, FieldChecks]:
        job, finished = self._job, self._job.sources[: self._files.tally.files]
        if current.is_references:
            step = current.steps.start
            own = FieldChecks(job.reference_readings[step], are_references=True)
            if job.steps[step].finds_copies:
                self._reference_checks[step] = own
            return {step: own}
        checks = {step: FieldChecks(job.readings[step], finished) for step in current.steps}
        for step in checks.keys() & self._reference_checks:
            checks[step].follow(self._reference_checks[step])
        return checks

    def parts(self, current: Pass, is_left: bool) -> list[FilePart]:
        """Returns what is left to read in a pass, in order and with the units assigned."""
        parts = list(self._whole_files(current))
        if self._readers == 1:
            return parts
        share = sum(text_bytes(part.source) for part in parts) / self._readers
        most = min(share, memory_budget(self._job.options.memory) * _UNIT_SHARE)
        assigned, unit, size_bytes, count = [], 0, 0, 0
        for part in (span for whole in parts for span in self._split(current, whole, share)):
            if count and (size_bytes + text_bytes(part.source) / 2 > most or count == _UNIT_FILES):
                unit, size_bytes, count = unit + 1, 0, 0
            assigned.append(part._replace(unit=unit))
            size_bytes, count = size_bytes + text_bytes(part.source), count + 1
        return assigned

    def _whole_files(self, current: Pass) -> Iterator[FilePart]:
        files, sources = self._files, self._sources(current)
        step = current.steps.start if current.is_references else None
        links = Counter(source.location for source in sources)
        for position in range(0 if current.is_references else files.tally.files, len(sources)):
            source = sources[position]
            if not current.numbers_records:
                place = files.tally.places[position]
                first, is_new = files.entries[place].first, place >= files.delivered_entries
                yield FilePart(source, source, position, first=first, is_new=is_new)
                continue
            known = files.earlier.contents(source, step)
            # Of two links to one file, the state may know just one.
            sure = known if current.is_references or links[source.location] == 1 else frozenset()
            yield FilePart(source, source, position, known_contents=sure, is_new=not known)

    def _split(self, current: Pass, part: FilePart, share: float) -> Sequence[FilePart]:
        """Splits a file that outweighs a worker's share. Joining its output costs a copy."""
        if not current.numbers_records:
            return [
                span._replace(is_new=part.is_new) for span in self._spans.get(part.position, [part])
            ]
        if current.is_references or len(spans := split_large(part.source, share)) == 1:
            return [part]
        return [
            part._replace(
                source=source, span=at, spans=len(spans), known_contents=frozenset(), is_new=True
            )
            for at, source in enumerate(spans)
        ]

    def note_span(self, part: FilePart, first: int) -> None:
        """Later passes can read a span only if they know the number of its first record."""
        if part.spans > 1 and part.first is None:
            self._spans.setdefault(part.position, []).append(part._replace(first=first))
