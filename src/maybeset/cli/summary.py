"""The few lines that end a run."""

from collections.abc import Iterator

from maybeset.cli.notes import counted
from maybeset.core.arguments import format_size
from maybeset.corpus.totals import Report, StepReport, fates, how_read, step_name
from maybeset.storage import system

_LISTED_ERRORS = 5


def _details(report: StepReport) -> Iterator[str]:
    settings, removed = report["settings"], fates(report)[1]
    if settings["against"] and "benchmarks" not in report:
        matches, repeats = report["in_reference"], report["removed"] - report["in_reference"]
        shares = f"{matches:,} in the reference, {repeats:,} as repeats of the input"
        yield f"{removed.title()}: {shares}"
    if report["edited"]:
        edited = counted(report["edited"], "kept record")
        spans = report["cut_spans"]
        cut = counted(spans, "passage") if spans else counted(report["cut_lines"], "line")
        yield f"{cut} cut from {edited}"
    if report["empty"]:
        unnamed = settings["fields"] in ([], ["auto"]) or "otherwise" in settings
        where = "to compare" if unnamed else f"in {', '.join(settings['fields'])}"
        yield f"{counted(report['empty'], 'record')} with nothing {where}: kept"
    if report["binary"]:
        fate = "left out unchecked" if "benchmarks" in report else "copied without comparison"
        yield f"{counted(report['binary'], 'binary file')} {fate}"
    for benchmark in report.get("benchmarks", []):
        short = f"; {benchmark['too_short']:,} too short to match" if benchmark["too_short"] else ""
        yield (
            f"{benchmark['file']}: {benchmark['leaked']:,} of "
            f"{counted(benchmark['items'], 'item')} leaked "
            f"({benchmark['leaked'] / benchmark['items']:.1%}), "
            f"{counted(benchmark['hits'], 'document')} {removed}{short}"
        )
        yield f"  {how_read(benchmark)}"
    if "expected_wrong_removals" in report:
        yield f"Unconfirmed: expect up to {report['expected_wrong_removals']:,.3g} wrong removals"
    if "old_rule" in report:
        yield report["old_rule"]


def summary(report: Report, output: str | None, seconds: float) -> Iterator[str]:
    records, settings = report["records"], report["settings"]
    share = f" ({report['removed'] / records:.1%})" if records else ""
    kept, removed = fates(report)
    yield (
        f"{'Dry run: ' if settings['dry_run'] else ''}{counted(records, 'record')} in "
        f"{counted(len(report['files']), 'file')}, {seconds:.1f} s: "
        f"{report['kept']:,} {kept}, {report['removed']:,} {removed}{share}"
    )
    if len(report["steps"]) == 1:
        yield from _details(report)
    for number, step in enumerate(report["steps"] if report["steps"][1:] else (), 1):
        share = f"{step['removed']:,} of {step['records']:,}"
        yield f"Step {number}, {step_name(step)}: {share} {removed}"
        yield from (f"  {line}" for line in _details(step))
    if report["errors"]:
        fate = "skipped" if report["skipped"] == report["unreadable"] else "kept"
        fate = "kept or skipped" if 0 < report["skipped"] < report["unreadable"] else fate
        fate += " unchecked" * ("benchmarks" in report)
        yield f"{counted(report['unreadable'], 'unreadable record')} {fate}:"
        for error in report["errors"][: _LISTED_ERRORS if report["evidence"] else None]:
            yield "  {file}, line {line}: {reason}".format(**error)
    if lost := report["removed_bytes"]:
        yield (
            f"Text {removed}: {format_size(lost)} of {format_size(report['text_bytes'])} "
            f"({lost / report['text_bytes']:.1%}), {counted(report['removed_words'], 'word')}"
        )
    if repeated := report.get("repeated_inputs"):
        first, others = repeated[0], len(repeated) - 1
        yield (
            f"{first['file']} repeats an earlier version of itself, from run {first['run']} of the "
            f"state, and lost {counted(first['removed'], 'record')} to it"
            + (f"; likewise {counted(others, 'other input')}" if others else "")
        )
        yield (
            f"To replace that version, forget run {min(own['run'] for own in repeated)} and any "
            f"after it, and run again: {report['undo_command']}"
        )
    if leftovers := report["leftovers"]:
        files = counted(len(leftovers), "file")
        yield f"{output} also holds {files} of earlier runs, such as {leftovers[0]}"
    if evidence := report["evidence"]:
        yield f"Evidence: {evidence.removeprefix(system.real_path('.') + '/')}/report.html"
