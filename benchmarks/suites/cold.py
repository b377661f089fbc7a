"""A cold state.

What a whole process reads from the disk, by `/proc/self/io`, after the state's files have been
dropped from the page cache. The states are built from made-up records: pages of 2.5 kB of random
words, or in `exact` keys of 16 characters. A near copy is a stored page with 2% of it changed. With
`--keep`, the figure is for the first records that are read back from the temporary files of
200,000 pages with random scores. Those files are dropped from the cache just before.
"""

import random
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import maybeset as ms
from benchmarks import jobs, states
from benchmarks.harness import Bench, Row, at_most
from maybeset.core.arguments import format_size
from maybeset.corpus.steps.keep import RankedJudging

# The kind and number of records that make a state of over 1 GB.
CASES = [
    ("keys", 28_000_000, ["--mode", "exact"]),
    ("pages", 2_100_000, ["--mode", "near"]),
    ("lines", 1_900_000, ["--mode", "paragraph"]),
    ("pages", 150_000, ["--mode", "ngram"]),
    ("pages", 800_000, ["--mode", "ngram", "--approximate", "0.0001"]),
    ("pages", 300_000, ["--mode", "substring"]),
]
COPIES, SMALL_STATE_PAGES, RANKED_PAGES = 100, 125_000, 200_000


def written(bench: Bench, kind: str, first: int, count: int) -> Path:
    with open(path := bench.scratch / f"{kind}-{count}.jsonl", "wb") as file:
        subprocess.run(states.crawl(kind, first, count), stdout=file, check=True)
    return path


def read_cold(bench: Bench, state: Path, source: Path, options: list[str]) -> int:
    job = jobs.ours(bench, "dedup", source, "--state", state, *options)
    jobs.ours(bench, "dedup", source, *options)()  # So that the program itself is cached.
    shutil.rmtree(bench.scratch / ".maybeset")
    states.evict(state)
    before = states.read_bytes()
    job()
    return states.read_bytes() - before


def copies_row(bench: Bench, state: Path, pages: int, options: list[str]) -> Row:
    each = read_cold(bench, state, written(bench, "copies", pages, COPIES), options) / COPIES
    assert jobs.last_report(bench)["removed"] == COPIES
    work = f"{COPIES} near copies against {format_size(states.size_bytes(state))}, each"
    return at_most(work, format_size(each), "", each / 1000, 120, " kB")


def ranked_row(bench: Bench) -> Row:
    costs, read_back = list[float](), RankedJudging._case

    def measured(judging: RankedJudging, *arguments: object) -> object:
        if costs:
            return read_back(judging, *arguments)
        states.evict(bench.scratch / ".maybeset")
        before, case = states.read_bytes(), read_back(judging, *arguments)
        costs.append((states.read_bytes() - before) / len(case.numbers))
        return case

    source, scores = bench.scratch / "scored.jsonl", random.Random(0)
    with open(written(bench, "pages", 0, RANKED_PAGES), "rb") as pages, open(source, "wb") as file:
        file.writelines(b'{"score": %d, %b' % (scores.getrandbits(30), page[1:]) for page in pages)
    with patch.object(RankedJudging, "_case", measured):
        ms.dedup(source, bench.scratch / "ranked", mode="near", keep="max:score", memory="64MB")
    work = "`--mode near --keep`, for each record"
    return at_most(work, format_size(costs[0]), "", costs[0] / 1000, 16, " kB")


def run(bench: Bench) -> Iterator[Row]:
    state = bench.scratch / "state"
    for kind, count, options in CASES:
        states.piped(states.crawl(kind, 0, count), "--state", state, *options)
        size_bytes = states.size_bytes(state)
        read = read_cold(bench, state, written(bench, kind, count, 1), options)
        work = f"one record, `{' '.join(options)}`, against {format_size(size_bytes)}"
        yield at_most(work, format_size(read), "", read / 1e6, 20, " MB")
        if "near" in options:
            yield copies_row(bench, state, count, options)
            shutil.rmtree(state)
            states.piped(states.crawl(kind, 0, SMALL_STATE_PAGES), "--state", state, *options)
            yield copies_row(bench, state, SMALL_STATE_PAGES, options)
        shutil.rmtree(state)
    yield ranked_row(bench)
