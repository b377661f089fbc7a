"""Ten times the corpus.

Whole processes with `--memory 512MB`: the corpus (the median of 3), then once ten copies of it,
each under another Caesar cipher, so that they share no text.
"""

from collections.abc import Iterator

from benchmarks import copies, jobs
from benchmarks.harness import Bench, Row, at_most, interleave


def run(bench: Bench) -> Iterator[Row]:
    large = copies.distinct_copies(bench, 10)
    for mode, target in (("exact", 12), ("near", 12), ("paragraph", 12), ("ngram", 25)):
        options = "--mode", mode, "--memory", "512MB"
        once = interleave({mode: jobs.ours(bench, "dedup", bench.corpus, *options)}, 3)[mode]
        tenfold = jobs.ours(bench, "dedup", large, *options)()
        small, ratio = f"the corpus once {jobs.shown(once)}", tenfold.seconds / once.seconds
        yield at_most(f"`{mode}`", jobs.shown(tenfold), small, ratio, target, "x the time")
        yield at_most("its anonymous memory", "", "", tenfold.anonymous_bytes / 1e6, 812, " MB")
