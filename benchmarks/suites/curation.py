"""Choosing, counting and marking copies.

Whole processes with their peak anonymous memory, each beside a plain run of its mode; the median
of 5 on the corpus, and one run on ten copies of it that share no text. Memory may pass the budget
by the 300 MB that a plain run may. `duplicates` is timed within its process, on a column that is in
memory, beside `dedup` on the files, which is spared the start of a process too.
"""

import json
import time
from collections.abc import Iterator

import pyarrow as pa

import maybeset as ms
from benchmarks import copies, jobs
from benchmarks.harness import Bench, Row, at_most, interleave, timed

OPTIONS = "--keep longest", "--keep max:id", "--annotate", "--count-field copies"


def option_rows(bench: Bench, mode: str) -> Iterator[Row]:
    runs = {
        option: jobs.ours(bench, "dedup", bench.corpus, "--mode", mode, *option.split())
        for option in ("", *OPTIONS)
    }
    usage = interleave(runs, 5)
    for option in OPTIONS:
        ours, plain = usage[option], usage[""]
        work, ratio = f"`--mode {mode} {option}`", ours.seconds / plain.seconds
        yield at_most(
            work, jobs.shown(ours), f"plain {jobs.shown(plain)}", ratio, 1.8, "x the time"
        )


def tenfold_rows(bench: Bench) -> Iterator[Row]:
    common = "dedup", copies.distinct_copies(bench, 10), "--mode", "near", "--memory", "128MB"
    plain = jobs.ours(bench, *common)()
    ours = jobs.ours(bench, *common, "--keep", "max:id", "--annotate")()
    work = "ten times the corpus, `--mode near --keep max:id --annotate --memory 128MB`"
    ratio = ours.seconds / plain.seconds
    yield at_most(work, jobs.shown(ours), f"plain {jobs.shown(plain)}", ratio, 1.8, "x the time")
    yield at_most("its anonymous memory", "", "", ours.anonymous_bytes / 1e6, 428, " MB")


def table_row(bench: Bench) -> Row:
    shards = (path.read_bytes().splitlines() for path in sorted(bench.corpus.glob("[!.]*")))
    column = pa.chunked_array([[json.loads(line)["text"] for line in lines] for lines in shards])

    def command() -> float:
        return timed(lambda: ms.dedup(bench.corpus, bench.scratch / f"{time.time()}", mode="near"))

    seconds = interleave(
        {"table": lambda: timed(lambda: ms.duplicates(column, mode="near")), "command": command}, 5
    )
    ours, theirs = seconds.values()
    work = '`duplicates(mode="near")` on an Arrow column'
    return at_most(work, f"{ours:.3g} s", f"`dedup` {theirs:.3g} s", ours / theirs, 1, "x the time")


def run(bench: Bench) -> Iterator[Row]:
    for mode in "exact", "near":
        yield from option_rows(bench, mode)
    yield table_row(bench)
    yield from tenfold_rows(bench)
