"""Makes a run's report from its tally, and the files of the evidence that show it."""

import shlex
from collections import defaultdict
from typing import Any, cast

import numpy as np

from maybeset.corpus.hits import LEAKED
from maybeset.corpus.output import evidence
from maybeset.corpus.output.evidence_folder import PAGE, REPORT
from maybeset.corpus.report import page, samples
from maybeset.corpus.report.removals import Removals
from maybeset.corpus.rule_versions import old_rule_note
from maybeset.corpus.run.run_files import RunFiles
from maybeset.corpus.run.worker import Worker
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.corpus.totals import COUNTS, RepeatedInput, Report, StepReport
from maybeset.execution.team import Team

# A record that lost all its lines names no cause, nor does any under --approximate. Those are put
# down to an input's earlier version only if it has lost this share of its records.
_NEARLY_ALL = 0.9


def report_and_evidence(files: RunFiles, team: Team[Worker]) -> tuple[Report, dict[str, bytes]]:
    """Returns the report, and the files to publish beside the lists of evidence, in that order."""
    job, tally, options = files.job, files.tally, files.job.options
    counts = np.array(tally.counts, np.int64)
    totals = [dict(zip(COUNTS, row, strict=True)) for row in counts.sum(axis=0).tolist()]
    common = {name: getattr(options, name) for name in ("annotate", "count_field")}
    common = {name: value for name, value in common.items() if value}
    common |= {"on_error": options.on_error, "dry_run": options.dry_run}
    mistakes = expected_mistakes(team)
    steps = [
        _step_report(files, at, totals[at], common, mistakes[at]) for at in range(len(job.steps))
    ]
    shown = [_samples(files, team, at, own) for at, own in enumerate(steps) if job.has_evidence]
    whole = (
        steps[0] if len(steps) == 1 else totals[-1] | {"settings": {"mode": "pipeline", **common}}
    )
    by_file = [
        {
            "file": source.name,
            "output": source.output_name,
            **dict(zip(COUNTS, own[-1], strict=True)),
        }
        for source, own in zip(job.sources, tally.counts, strict=True)
    ]
    rest = {"files": by_file, "errors": tally.errors, "leftovers": files.leftovers}
    report = cast(
        Report, {"version": 1, **whole, **rest, "evidence": files.evidence_location, "steps": steps}
    )
    if options.state:
        _note_repeated_inputs(report, files, team)
    if not job.has_evidence:
        return report, {}
    leaked = [
        step.benchmarks.leaked_log(tally.hits[at], at + 1)
        for at, step in enumerate(job.steps)
        if isinstance(step, Decontaminate) and step.benchmarks
    ]
    lists = {LEAKED: b"".join(leaked)} if leaked else {}
    return report, lists | {PAGE: page.render(shown, report), REPORT: evidence.report_json(report)}


def expected_mistakes(team: Team[Worker]) -> list[float]:
    """Returns for each step what `--approximate` has cost its state so far."""
    by_step = zip(*team.call_all(Worker.expected_mistakes), strict=True)
    # The sum of sorted numbers does not depend on how the shards are spread.
    return [float(sum(sorted(cost for own in workers for cost in own))) for workers in by_step]


def _step_report(
    files: RunFiles, at: int, counts: dict[str, int], common: dict[str, Any], mistakes: float
) -> StepReport:
    job, step = files.job, files.job.steps[at]
    settings = dict(job.step_rules[at])
    if step.preference:
        settings["keep"] = vars(step)["keep"]
    if step.finds_copies and step.against_field:
        settings["against_fields"] = list(step.against_field)
    settings |= {"against": [source.name for source in job.references[at]], **common}
    if job.skips(at):
        settings["on_error"] = "skip"
    report: dict[str, Any] = {**counts, "settings": settings}
    if isinstance(step, Decontaminate) and step.benchmarks:
        report["benchmarks"] = step.benchmarks.counts(files.tally.hits[at])
    if note := old_rule_note(job.step_rules[at]):
        report["old_rule"] = note
    if settings.get("approximate"):
        report["expected_wrong_removals"] = mistakes - files.tally.earlier_mistakes[at]
    return cast(StepReport, report)


def _ask(team: Team[Worker], step: int, question: Any, *arguments: Any) -> Any:
    return team.call_each(Worker.ask_removals, {0: (step, question, *arguments)})[0]


def _samples(files: RunFiles, team: Team[Worker], at: int, report: StepReport) -> samples.Samples:
    job, step = files.job, files.job.steps[at]
    shown = samples.Samples(step.compared_words)
    if not step.finds_copies:
        shown.matches = [match for match in files.tally.matches if match["step"] == at + 1]
        return shown
    if job.tracks_causes:
        own = [files.entries[place] for place in files.tally.places]
        all_pairs = bool(report["settings"].get("normalize"))
        shown = _ask(
            team, at, Removals.sample, shown, samples.ranges_of(own), report["kept"], all_pairs
        )
        samples.fetch_texts(shown, files.entries, job, at)
    if shown.cluster_sizes:
        report["cluster_sizes"] = shown.cluster_sizes
    if report["edited"]:
        samples.add_cuts(shown, files.work / evidence.EDITED, at + 1, strips=step.cuts_spans)
    return shown


def _note_repeated_inputs(report: Report, files: RunFiles, team: Team[Worker]) -> None:
    """Finds the inputs that a state has emptied because it knew an earlier version of them.

    An input repeats an earlier one of the same path if it loses more than half of its records to
    that, or more than half as many as that kept. A day's new file under an old name does neither.
    """
    entries, places, versions = files.entries, files.tally.places, defaultdict(list)
    for place in sorted(set(range(len(entries))) - set(places)):
        if not entries[place].reference:
            versions[entries[place].location].append(place)

    def losses(place: int) -> Any:
        span = entries[place].first, entries[place].end
        first, *later = (
            _ask(team, at, Removals.by_cause, *span) for at in range(len(files.job.steps))
        )
        return sum(later, first)

    starts, found = [note.first_input for note in files.state.runs], []
    for place, counts in zip(places, report["files"], strict=True):
        if not (earlier := [at for at in versions.get(entries[place].location, ()) if at < place]):
            continue
        lost, records = losses(place), entries[place].records
        if lost.total() >= _NEARLY_ALL * records:
            lost[earlier[-1]] += lost[-1]
        version = max(earlier, key=lost.__getitem__)
        if 2 * lost[version] > min(records, entries[version].records - losses(version).total()) > 0:
            run = int(np.searchsorted(starts, version, "right"))
            found.append(RepeatedInput(file=counts["file"], run=run, removed=lost[version]))
    if found:
        last_run = len(files.state.runs_with(len(entries), finished=True))
        runs = last_run - min(own["run"] for own in found) + 1
        command = ["maybeset", "state", "undo", str(files.state.folder)]
        report["repeated_inputs"] = found
        report["undo_command"] = shlex.join(command + ["--runs", str(runs)] * (runs > 1))
