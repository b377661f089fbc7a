"""The driver: it starts the steps, adds up their counts and publishes the output."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, cast

from maybeset.corpus.cluster import (
    attribution,
    judging,
    naming,
    reading,
    sampling,
    session,
    shares,
    writing,
)
from maybeset.corpus.cluster.mesh import Each, Mesh, fetched, open_mesh
from maybeset.corpus.modes.decontaminate import Benchmarks
from maybeset.corpus.output.places import HIDDEN
from maybeset.corpus.output.staging import Join, Staging, concatenate
from maybeset.corpus.report import page
from maybeset.corpus.report.totals import (
    MAX_LISTED_ERRORS,
    BenchmarkCounts,
    Counts,
    Report,
    zero_counts,
)
from maybeset.corpus.run import Run, open_run
from maybeset.corpus.settings import Job, Progress
from maybeset.corpus.stages import make_stages


def execute(job: Job, address: str | None, workers: int | None) -> Report:
    _refuse_local_options(job)
    with open_run(job, resumes=False) as run, session.connected(address, workers) as cores:
        inputs = [*job.references, *job.sources]
        lanes = shares.lanes_for(inputs, job.mode, cores, job.memory_bytes)
        # Tasks have stopped by the time that their files are removed.
        with open_mesh(lanes, job.memory_bytes) as mesh:
            return _Driver(run, mesh, run.folder.staging() if run.folder else None).process()


def _refuse_local_options(job: Job) -> None:
    shares.require_files([*job.references, *job.sources])
    if job.output is None and not job.dry_run:
        raise ValueError("Ray cannot write to standard output; give -o, or use --engine local")
    if job.state is not None:
        raise ValueError(
            "Ray keeps no --state; give the earlier data with --against, or use --engine local"
        )
    if job.rules.get("approximate") is not None:
        raise ValueError("Ray is always exact; leave out --approximate, or use --engine local")


def _benchmark_counts(benchmarks: Benchmarks, hits: dict[str, int]) -> list[BenchmarkCounts]:
    return benchmarks.counts(hits)


class _Driver:
    def __init__(self, run: Run, mesh: Mesh, drafts: Staging | None) -> None:
        self._run, self._job, self._mesh, self._drafts = run, run.job, mesh, drafts
        self._references = [] if run.job.mode == "decontaminate" else run.job.references
        sizes = (source.size_bytes or 0 for source in (*self._references, *run.job.sources))
        self._progress, self._bytes_read = Progress(0, sum(sizes), 0, 0, 0), 0
        self._outputs: dict[int, list[str]] = defaultdict(list)
        self._evidence: dict[str, list[str]] = defaultdict(list)
        self._hits, self._removals = Counter[str](), sampling.Removals()

    def process(self) -> Report:
        run, job, mesh = self._run, self._job, self._mesh
        benchmarks, fingerprinters = None, {}
        if job.mode == "decontaminate":
            benchmarks = mesh.call(Benchmarks, replace(job, sources=[], progress=None, workers=1))
            list(fetched([mesh.call(_benchmark_counts, benchmarks, {})]))
        else:
            fingerprinters = {stage.name: stage.fingerprinter for stage in make_stages(run)}
        rules = judging.Rules(fingerprinters, job.rules.get("threshold", 1.0))
        staging = self._drafts
        plan = reading.Plan(rules, job.on_error, staging, job.dry_run, job.tracks_causes)

        self._advance([], [])
        parts = shares.share_out(mesh, self._references, job.sources)
        found, ids, *prints = mesh.run(reading.read, plan, parts, values=4, mails=judging.MAILS)
        extents = Each()
        for own in fetched(found):
            reading.place(own, extents)
            self._advance(own, [])
        reading.require_fields(extents, job.reading.fields)
        verdicts = None if benchmarks else judging.decide(mesh, rules, *prints)
        repeated, causes = Each(), list[Any]()
        if verdicts and job.tracks_causes:
            repeated, causes = naming.name_causes(mesh, extents, verdicts, ids)
        del prints, ids
        matches = None
        if verdicts and self._references:
            matches = attribution.in_reference(mesh, rules, extents, verdicts)
        (written,) = mesh.run(
            writing.write, plan, extents, verdicts, matches, causes, benchmarks, values=1
        )
        run.tally.counts += [zero_counts(s.name, s.output_name) for s in job.sources]
        for own, result in zip(extents, fetched(written), strict=True):
            self._add_up(own, result)
        shares.require_unchanged([*self._references, *job.sources])

        report = run.report()
        if benchmarks:
            (report["benchmarks"],) = fetched(
                [mesh.call(_benchmark_counts, benchmarks, self._hits)]
            )
        run.finish({}, report, self._assemble(extents, repeated, report))
        return report

    def _add_up(self, extents: list[reading.Extent], written: writing.Written) -> None:
        tally = self._run.tally
        for extent, counts, path in zip(extents, written.counts, written.outputs, strict=True):
            if (at := extent.part.input - len(self._references)) >= 0:
                totals, own = cast(tuple[dict[str, int], ...], (tally.counts[at], counts))
                totals.update({name: totals[name] + own[name] for name in Counts.__annotations__})
                self._outputs[at] += [path] if path else []
        for name, path in written.evidence.items():
            self._evidence[name].append(path)
        tally.errors += written.errors[: MAX_LISTED_ERRORS - len(tally.errors)]
        self._hits.update(written.hits)
        self._removals.extend(written.removals)
        self._advance(extents, written.counts)

    def _assemble(self, extents: Each, repeated: Each, report: Report) -> bytes:
        """Makes drafts of the staged pieces, and returns the page."""
        folder, drafts, mesh, sources = (
            self._run.folder,
            self._drafts,
            self._mesh,
            self._job.sources,
        )
        if not folder or not drafts:
            return b""
        pieces: dict[str, tuple[list[str], Join]] = {
            f"{HIDDEN}/{name}": (paths, concatenate) for name, paths in self._evidence.items()
        }
        pieces |= {
            sources[at].output_name: (p, sources[at].join) for at, p in self._outputs.items()
        }
        joining = {
            name: mesh.call(drafts.join, paths, name, join)
            for name, (paths, join) in pieces.items()
            if len(paths) > 1
        }
        whole = {name: paths[0] for name, (paths, _) in pieces.items() if paths}
        whole.update(zip(joining, fetched(joining.values()), strict=True))

        listed = {name: whole[f"{HIDDEN}/{name}"] for name in self._evidence}
        from_evidence = mesh.call(sampling.read_evidence, drafts, listed, self._job.mode)
        samples = sampling.collect(mesh, extents, self._removals, repeated, from_evidence)
        for name, path in listed.items():
            drafts.fetch(path, folder.work / name)
        for name in [] if self._job.dry_run else [source.output_name for source in sources]:
            if name in whole:
                folder.adopt(name, whole[name])
            else:
                folder.drop(name)
        return page.render(samples, report)

    def _advance(self, extents: list[reading.Extent], counts: list[Any]) -> None:
        """Each pass is half of the work."""
        self._bytes_read += sum(extent.part.source.size_bytes or 0 for extent in extents)
        self._progress = self._progress._replace(
            done_bytes=self._bytes_read // 2,
            records=self._progress.records + sum(own["records"] for own in counts),
            removed=self._progress.removed + sum(own["removed"] for own in counts),
        )
        if self._job.progress:
            self._job.progress(self._progress)
