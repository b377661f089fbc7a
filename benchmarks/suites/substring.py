"""Repeated passages.

Whole processes on the corpus, with their peak anonymous memory; the median of 3. maybeset reads
the JSON, and writes the edited corpus and its evidence. pydivsufsort runs once, on the same texts
joined into one array, and its time is that of the suffix array and the LCP array alone. The larger
corpus is ten copies, each under another Caesar cipher, and runs once. The limit on memory is
`--memory` and 300 MB for the program and its workers.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import copies, jobs
from benchmarks.harness import Bench, Row, Usage, at_least, at_most, interleave, run_process


def suffix_array(bench: Bench) -> Usage:
    text, seconds = bench.scratch / "text", bench.scratch / "seconds"
    with open(text, "wb") as file:
        for shard in sorted(bench.corpus.iterdir()):
            for line in shard.read_bytes().splitlines():
                file.write(json.loads(line)["text"].encode(errors="replace") + b"\0")
    script = Path(__file__).parents[1] / "peers/suffix_array.py"
    usage = run_process([sys.executable, script, text, seconds])
    return usage._replace(seconds=float(seconds.read_text()))


def run(bench: Bench) -> Iterator[Row]:
    def ours(*options: object, corpus: Path = bench.corpus) -> Callable[[], Usage]:
        return jobs.ours(bench, "dedup", corpus, "--mode", *options)

    within = "substring", "--memory", "512MB"
    used = interleave(
        {
            "ngram": ours("ngram"),
            "`substring`": ours("substring"),
            "`substring --boundary word`": ours("substring", "--boundary", "word"),
            "within": ours(*within),
        },
        3,
    )
    assert jobs.last_report(bench)["cut_spans"]
    peer, ngram = suffix_array(bench), used["ngram"]
    for work in "`substring`", "`substring --boundary word`":
        seconds, shown = used[work].seconds, jobs.shown(used[work])
        yield at_least(work, shown, f"pydivsufsort {jobs.shown(peer)}", peer.seconds / seconds, 10)
        ratio = seconds / ngram.seconds
        yield at_most(work, shown, f"`ngram` {jobs.shown(ngram)}", ratio, 1.5, "x the time")

    once, tenfold = used["within"], ours(*within, corpus=copies.distinct_copies(bench, 10))()
    yield at_most(
        "ten times the corpus, `--memory 512MB`",
        jobs.shown(tenfold),
        f"the corpus once {jobs.shown(once)}",
        tenfold.seconds / once.seconds,
        15,
        "x the time",
    )
    yield at_most("its anonymous memory", "", "", tenfold.anonymous_bytes / 1e6, 812, " MB")
