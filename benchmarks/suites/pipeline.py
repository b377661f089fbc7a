"""A pipeline, and decontamination that finds nothing.

Whole processes, with their peak anonymous memory; the median of 3. The pipeline runs on the corpus
in pages of 2,000 characters, as 16 zstd shards: `exact` on the URL with `keep = "max:date"`, `near`
with `keep = "longest"`, `decontaminate` and `substring`. Beside it the same four commands run in
turn, and give the same records. The bytes written are the kernel's count for the process, with
temporary files; the index is the size of a `--state` of the same run. The last rows use the shards
of the suite `shards`, and a benchmark of 1,319 items that are not in them. A file that loses
nothing is copied, so such a run should take little longer than one that writes nothing.
"""

import json
import resource
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks import jobs, shard_data
from benchmarks.harness import (
    MAYBESET,
    Bench,
    Row,
    Usage,
    at_least,
    at_most,
    interleave,
    run_process,
)
from benchmarks.suites.shards import FORMS
from maybeset.core.arguments import format_size

Steps = list[dict[str, str]]


def pipeline_file(bench: Bench, steps: Steps) -> Path:
    tables = ("".join(f"{name} = {json.dumps(v)}\n" for name, v in step.items()) for step in steps)
    (path := bench.scratch / "pipeline.toml").write_text("".join(f"[[step]]\n{t}" for t in tables))
    return path


def in_turn(bench: Bench, steps: Steps, source: Path) -> Callable[[], Usage]:
    """Each step's output is in `bench.scratch / "turns"`, under the step's mode."""

    def contender() -> Usage:
        shutil.rmtree(folder := bench.scratch / "turns", ignore_errors=True)
        used, current = [], source
        for step in steps:
            options = [f"--{name}={value}" for name, value in step.items() if name != "mode"]
            mode = step["mode"]
            command = [mode] if mode == "decontaminate" else ["dedup", "--mode", mode]
            used.append(run_process([*MAYBESET, *command, current, *options, "-o", folder / mode]))
            current = folder / mode
        return Usage(sum(own.seconds for own in used), max(own.anonymous_bytes for own in used))

    return contender


def written_bytes(work: Callable[[], Any]) -> int:
    """Returns how many bytes the processes that `work` runs have written to files."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock
    work()
    return 512 * (resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before)


def unpacked(folder: Path) -> list[bytes]:
    return [pa.input_stream(path).read() for path in sorted(folder.glob("*.zst"))]


def pipeline_rows(bench: Bench) -> Iterator[Row]:
    pages, scratch = shard_data.web_pages(bench), bench.scratch
    steps = [
        {"mode": "exact", "field": "url", "normalize": "url", "keep": "max:date"},
        {"mode": "near", "keep": "longest"},
        {"mode": "decontaminate", "against": str(shard_data.unleaked_items(bench))},
        {"mode": "substring"},
    ]
    arguments = "run", pipeline_file(bench, steps), pages
    contenders = {"ours": jobs.ours(bench, *arguments), "turns": in_turn(bench, steps, pages)}
    ours, turns = interleave(contenders, 3).values()
    assert unpacked(scratch / "ours") == unpacked(scratch / "turns/substring")
    work = f"four steps on {jobs.last_report(bench)['records']:,} pages"
    beside = f"its commands in turn {jobs.shown(turns)}"
    yield at_least(work, jobs.shown(ours), beside, turns.seconds / ours.seconds, 1.5)

    written, by_turns = map(written_bytes, contenders.values())
    jobs.ours(bench, *arguments, "--state", scratch / "state")()
    output, evidence, index = (
        sum(path.stat().st_size for path in (scratch / name).rglob("*") if path.is_file())
        for name in ("ours", ".maybeset/ours", "state")
    )
    yield Row("bytes written", format_size(written), f"the commands {format_size(by_turns)}")
    rest = format_size(max(written - output - evidence - index, 0))
    beside = f"output {format_size(output)}, index {format_size(index)}"
    yield Row("of those, besides the output, the evidence and the index", rest, beside)


def run(bench: Bench) -> Iterator[Row]:
    yield from pipeline_rows(bench)
    against = "--against", shard_data.unleaked_items(bench)
    for form, shown, _ in FORMS:
        command = "decontaminate", shard_data.in_form(bench, form), *against
        contenders = jobs.ours(bench, *command, "--dry-run"), jobs.ours(bench, *command)
        dry, ours = interleave(dict(enumerate(contenders)), 3).values()
        assert jobs.last_report(bench)["removed"] == 0
        work, beside = f"`decontaminate` without a leak, {shown}", f"`--dry-run` {jobs.shown(dry)}"
        yield at_most(work, jobs.shown(ours), beside, ours.seconds / dry.seconds, 1.2, "x the time")
