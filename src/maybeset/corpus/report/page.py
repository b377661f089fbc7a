"""report.html: one page, with no script, on which a user can judge what was removed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from maybeset.core.arguments import format_size
from maybeset.corpus.report.differences import marked, shortened
from maybeset.corpus.report.samples import BINS, Document, Samples
from maybeset.corpus.totals import (
    BenchmarkCounts,
    Report,
    StepReport,
    fates,
    how_read,
    step_name,
)

_MOST_FILES, _MOST_CUTS, _BEGINNING_CHARACTERS = 200, 8, 400
_UNREAD = '<span class="gap">Its file cannot be read again.</span>'


class Html(str):
    """Markup. Any other text is escaped on its way into a table."""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rows = list(rows)
    classes = [' class="number"' if isinstance(cell, int | float) else "" for cell in rows[0]]

    def text(cell: object) -> str:
        if isinstance(cell, int | float):
            return f"{cell:,}" if isinstance(cell, int) else f"{cell:.1%}"
        return cell if isinstance(cell, Html) else shortened(str(cell))

    def line(tag: str, cells: Sequence[object]) -> str:
        pairs = zip(classes, cells, strict=True)
        return (
            "<tr>" + "".join(f"<{tag}{kind}>{text(cell)}</{tag}>" for kind, cell in pairs) + "</tr>"
        )

    return "\n".join(["<table>", line("th", heads), *(line("td", row) for row in rows), "</table>"])


def _heading(title: str, note: str = "") -> str:
    return f"<h2>{title}</h2>" + (f'<p class="note">{note}</p>' if note else "")


def _name(file: str, row: int, id: str = "") -> str:
    return f"{file}, row {row:,}" + (f", id {id}" if id else "")


def _listed_name(listed: dict[str, Any]) -> str:
    if "canary" in listed:
        return f"{listed['file']}, its canary"
    id = json.dumps(listed["id"], ensure_ascii=False) if "id" in listed else ""
    path = f", {listed['path']}" if "path" in listed else ""
    return _name(listed["file"], listed["row"], id) + path


def _settings(report: StepReport) -> Iterator[str]:
    shown = {
        name: value for name, value in report["settings"].items() if value or name == "min_overlap"
    }
    if "benchmarks" in report:  # They are listed below, and could fill this line.
        shown.pop("against", None)
        shown.setdefault("fields", "all")
    if otherwise := shown.pop("otherwise", None):
        shown["fields"] = [*shown["fields"], f"or else {otherwise}"]
    settings = " · ".join(
        f"{name.replace('_', ' ')}: {', '.join(value) if isinstance(value, list) else value}"
        for name, value in shown.items()
    )
    yield f'<p class="note">{shortened(settings, 400)}</p>'
    if "old_rule" in report:
        yield f'<p class="note">{shortened(report["old_rule"], 400)}.</p>'


def _totals(report: StepReport) -> Iterator[str]:
    yield '<div class="totals">'
    kept, verb = fates(report)
    share = f" ({report['removed'] / report['records']:.1%})" if report["records"] else ""
    for count, label, always in (
        (report["records"], "records", True),
        (report["kept"], kept, True),
        (report["removed"], f"{verb}{share}", True),
        (report["in_reference"], "of those, in the reference", False),
        (report["edited"], "kept with cuts", False),
        (report["cut_lines"], "lines cut", False),
        (report["cut_spans"], "passages cut", False),
        (report["empty"], "empty, and kept", False),
        (
            report["binary"],
            "binary, and left out" if "benchmarks" in report else "binary, and copied",
            False,
        ),
        (report["unreadable"], "unreadable", False),
    ):
        if count or always:
            yield f"<div><b>{count:,}</b>{label}</div>"
    if lost := report["removed_bytes"]:
        share = f"{lost / report['text_bytes']:.1%}"
        yield f"<div><b>{format_size(lost)}</b>of text {verb} ({share})</div>"
        yield f"<div><b>{report['removed_words']:,}</b>words {verb}</div>"
    if (wrong := report.get("expected_wrong_removals")) is not None:
        yield f"<div><b>{wrong:,.3g}</b>wrong removals expected, at most</div>"
    yield "</div>"


def _files(report: Report) -> Iterator[str]:
    files, note, (kept, verb) = report["files"], "", fates(report)
    if len(files) > _MOST_FILES:
        files = sorted(files, key=lambda counts: -counts["removed"])[:_MOST_FILES]
        note = f"The {_MOST_FILES} with the most records {verb}; report.json has all of them."
    yield _heading("Files", note)
    heads = ["File", "Records", kept.title(), verb.title(), "Share"]
    heads += [f"Bytes {verb}", f"Words {verb}"]
    heads += ["Edited"] * bool(report["edited"])
    rows = (
        [
            f["file"],
            f["records"],
            f["kept"],
            f["removed"],
            f["removed"] / (f["records"] or 1),
            f["removed_bytes"],
            f["removed_words"],
            f["edited"],
        ]
        for f in files
    )
    yield _table(heads, (row[: len(heads)] for row in rows))
    if report["errors"]:
        yield _heading("Unreadable records", "errors.log has all of them.")
        errors = ([e["file"], e["line"], e["reason"]] for e in report["errors"])
        yield _table(["File", "Line", "Reason"], errors)


def _histogram(counts: list[int], report: StepReport) -> Iterator[str]:
    if not any(counts[:BINS]):
        return
    note = "Each bar runs from its label to the next. Heights are square roots of the counts."
    title = "Marks" if report["settings"].get("annotate") else "Removals"
    yield _heading(f"{title} by similarity", note) + '<div class="histogram">'
    for index in range(
        min(next(i for i, count in enumerate(counts) if count), BINS - 10), BINS + 1
    ):
        height = (counts[index] / max(counts)) ** 0.5
        labels = f"<span>{counts[index]:,}</span><span>{index / BINS:.2f}</span>"
        yield f'<div style="height:{height:.1%}">{labels}</div>'
    yield "</div>"


def _side(document: Document, other: Document, ngram: int) -> str:
    if document.text is None:
        return f'<div class="text">{_UNREAD}</div>'
    compared = document.text if other.text is None else other.text
    return f'<div class="text">{marked(document.text, compared, ngram)}</div>'


def _pairs(samples: Samples, report: StepReport) -> Iterator[str]:
    ngram, (kept, verb) = samples.compared_words, map(str.title, fates(report))
    if samples.pairs:
        note = "The least similar first. Words that only one side has are <mark>highlighted</mark>."
        yield _heading(f"{verb} documents beside what they repeat", note)
    for removed, cause, similarity in samples.pairs:
        yield f'<h3>Similarity {similarity:.3f}</h3><div class="pair">'
        for role, document in (
            ("Reference" if cause.is_reference else kept, cause),
            (verb, removed),
        ):
            name = _name(document.file, document.row, document.id)
            yield f'<div class="name"><b>{role}</b> {shortened(name)}</div>'
        yield _side(cause, removed, ngram) + _side(removed, cause, ngram) + "</div>"


def _clusters(samples: Samples) -> Iterator[str]:
    if not (sizes := samples.cluster_sizes):
        return
    note = "A cluster is a kept document and its copies in this run. Bars show the copies."
    yield _heading("Cluster sizes", note)
    longest, copies = max(own["removed"] for own in sizes), sum(own["removed"] for own in sizes)
    rows = (
        [
            " to ".join(f"{size:,}" for size in sorted({own["least"], own["most"]})),
            own["clusters"],
            own["removed"],
            own["removed"] / copies,
            Html(f'<div class="bar" style="width:{own["removed"] / longest:.1%}"></div>'),
        ]
        for own in sizes
    )
    heads = ["Records in a cluster", "Clusters", "Copies", "Share", ""]
    yield f'<div class="chart">{_table(heads, rows)}</div>'
    yield _heading("Largest clusters", "How the kept document of each begins.")
    for document, size in samples.largest:
        name = shortened(_name(document.file, document.row, document.id))
        name += ", in the reference" * document.is_reference
        yield f'<div class="name cluster"><b>{size:,} records</b> {name}</div>'
        yield f'<div class="text excerpt">{_beginning(document)}</div>'


def _beginning(document: Document) -> str:
    if document.text is None:
        return _UNREAD
    text = document.text.decode(errors="replace")
    return escape(text[:_BEGINNING_CHARACTERS]) + " …" * (len(text) > _BEGINNING_CHARACTERS)


def _cuts(samples: Samples, report: StepReport) -> Iterator[str]:
    unit = "Passage" if report["cut_spans"] else "Line"
    if samples.lines:
        note = f"In {samples.edits_read:,} of the {report['edited']:,} edited records."
        yield _heading(f"Most repeated {unit.lower()}s", note)
        yield _table(["Times cut", unit], ([count, line] for line, count in samples.lines))
        yield _heading(f"{unit}s cut from kept records", "A sample; edited.log has all of them.")
    for edit in samples.edits:
        yield f"<h3>{shortened(_listed_name(edit))}: {len(edit['cut']):,} cut</h3>"
        cuts = edit["cut"][:_MOST_CUTS]
        if report["cut_spans"]:
            rows = ([c["line"], c["start"], c["end"], c["text"].strip()] for c in cuts)
            yield _table(["Line", "Start", "End", "Text"], rows)
        else:
            yield _table(["Line", "Text"], ([c["line"], c["text"]] for c in cuts))


def _benchmarks(benchmarks: list[BenchmarkCounts], verb: str) -> str:
    heads = [
        "File",
        "Items",
        "Leaked",
        "Share",
        "Too short to match",
        f"Documents {verb}",
        "Read as",
    ]
    rows = (
        [
            b["file"],
            b["items"],
            b["leaked"],
            b["leaked"] / b["items"],
            b["too_short"],
            b["hits"],
            how_read(b),
        ]
        for b in benchmarks
    )
    return _table(heads, rows)


def _contamination(samples: Samples, report: StepReport) -> Iterator[str]:
    leaking: list[BenchmarkCounts] = []
    clean: list[BenchmarkCounts] = []
    verb = fates(report)[1]
    for own in report.get("benchmarks", []):
        (leaking if own["leaked"] or own["canary_documents"] else clean).append(own)
    if leaking:
        note = "An item has leaked if some document holds it; leaked.log lists them. "
        yield _heading("Benchmarks with leaks", note + "A document counts for its best match.")
        yield _benchmarks(sorted(leaking, key=lambda b: -b["leaked"] / b["items"]), verb)
    if clean:
        title = f"{len(clean):,} {'benchmarks' if clean[1:] else 'benchmark'} with no leak"
        if short := sum(own["too_short"] for own in clean):
            title += f"; items too short to match: {short:,}"
        yield f"<details{'' if leaking else ' open'}><summary>{title}</summary>"
        yield _benchmarks(clean, verb) + "</details>"
    if samples.matches:
        note = "The least overlap first. The words that match are <mark>highlighted</mark>."
        yield _heading(f"{verb.title()} documents beside their items", note)
    for found in samples.matches:
        kind = "Rephrased, overlap" if "rephrased" in found else "Overlap"
        yield f'<h3>{kind} {found["overlap"]:.0%}</h3><div class="pair">'
        for role, listed in (("Item", found["duplicate_of"]), (verb.title(), found)):
            yield f'<div class="name"><b>{role}</b> {shortened(_listed_name(listed))}</div>'
        item, match = found["item"].encode(), found["match"].encode()
        yield f'<div class="text">{marked(item, match, 3, shared=True)}</div>'
        before, after = shortened(found["before"]), shortened(found["after"])
        yield f'<div class="text">{before}{marked(match, item, 3, shared=True)}{after}</div></div>'


def _funnel(report: Report) -> Iterator[str]:
    yield _heading(
        "Steps", "Each step is given what the one before it leaves. Bars show what stays."
    )
    rows = (
        [
            Html(f'<a href="#step-{number}">{number}. {escape(step_name(step))}</a>'),
            step["records"],
            step["removed"] + step["skipped"],
            (step["removed"] + step["skipped"]) / (step["records"] or 1),
            step["edited"],
            step["kept"],
            Html(
                f'<div class="bar" style="width:{step["kept"] / (report["records"] or 1):.1%}">'
                "</div>"
            ),
        ]
        for number, step in enumerate(report["steps"], 1)
    )
    heads = ["Step", "Records", "Removed", "Share", "Edited", "Kept", ""]
    yield f'<div class="chart">{_table(heads, rows)}</div>'


def _sections(samples: Samples, step: StepReport) -> Iterator[str]:
    yield from _settings(step)
    yield from _totals(step)
    yield from _contamination(samples, step)
    yield from _cuts(samples, step)
    yield from _clusters(samples)
    yield from _histogram(samples.histogram, step)
    yield from _pairs(samples, step)


def _steps(samples: Sequence[Samples], report: Report) -> Iterator[str]:
    if len(samples) == 1:
        yield from _sections(samples[0], report)
        return
    yield from (*_totals(report), *_funnel(report))
    for number, (own, step) in enumerate(zip(samples, report["steps"], strict=True), 1):
        yield f'<h1 class="step" id="step-{number}">Step {number}: {escape(step_name(step))}</h1>'
        yield from _sections(own, step)
    yield '<h1 class="step">All steps</h1>'


def render(samples: Sequence[Samples], report: Report) -> bytes:
    """Returns the page, given each step's samples."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        "<title>maybeset report</title>",
        f"<style>{Path(__file__).with_suffix('.css').read_text()}</style>",
        "<h1>maybeset report</h1>",
        *_steps(samples, report),
        *_files(report),
        "</html>\n",
    ]
    return "\n".join(parts).encode(errors="replace")
