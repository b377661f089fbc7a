"""Undoing a run.

Whole processes; the median of 3. A state is built by two runs, each over half of the corpus's
files, and then the second is undone.
"""

import shutil
import statistics
from collections.abc import Iterator

from benchmarks import jobs
from benchmarks.harness import MAYBESET, Bench, Row, at_most, run_process
from maybeset.core.arguments import format_size

CASES = [
    ["--mode", "exact"],
    ["--mode", "near"],
    ["--mode", "paragraph"],
    ["--mode", "substring"],
    ["--mode", "ngram", "--memory", "128MB"],
]


def run(bench: Bench) -> Iterator[Row]:
    files, state = sorted(bench.corpus.iterdir()), bench.scratch / "state"
    halves = files[: len(files) // 2], files[len(files) // 2 :]
    for options in CASES:
        days = [jobs.ours(bench, "dedup", *half, "--state", state, *options) for half in halves]
        building, undoing = [], []
        for _ in range(3):
            shutil.rmtree(state, ignore_errors=True)
            building.append(sum(day().seconds for day in days))
            size_bytes = sum(path.stat().st_size for path in state.rglob("*"))
            undoing.append(run_process([*MAYBESET, "state", "undo", state]).seconds)
        built, undone = statistics.median(building), statistics.median(undoing)
        work = f"`state undo` after `{' '.join(options)}`, {format_size(size_bytes)}"
        beside = f"building {built:.3g} s"
        yield at_most(work, f"{undone:.3g} s", beside, undone / built, 0.25, "x the time")
