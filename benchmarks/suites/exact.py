"""Exact dedup.

Whole processes, with their peak anonymous memory; the median of 3. Inputs are in the page cache.
Only maybeset waits for its output to reach the disk, and only it writes evidence. A URL line has
64 bytes. The JSON Lines are four copies of the corpus, each under another Caesar cipher.
"""

from collections.abc import Iterator

from benchmarks import copies, data, jobs
from benchmarks.harness import Bench, Row, at_least, at_most, interleave
from maybeset.core.arguments import format_size


def run(bench: Bench) -> Iterator[Row]:
    urls = data.url_lines(bench.data, 10_000_000, 0.3)
    contenders = jobs.ours(bench, "dedup", urls), jobs.peer(bench, "duckdb_lines", urls)
    ours, peer = interleave(dict(enumerate(contenders)), 3).values()
    beside, ratio = f"DuckDB `DISTINCT` {jobs.shown(peer)}", peer.seconds / ours.seconds
    yield at_least("10M URL lines, 30% repeats", jobs.shown(ours), beside, ratio, 2.7)

    urls = data.url_lines(bench.data, 20_000_000, 0.3)
    used = interleave(
        {
            "roomy": jobs.ours(bench, "dedup", urls),
            "duckdb": jobs.peer(bench, "duckdb_lines", urls),
            "tight": jobs.ours(bench, "dedup", urls, "--memory", "128MB"),
        },
        3,
    )
    assert jobs.size_bytes(bench.scratch / "ours") == jobs.size_bytes(
        bench.scratch / "duckdb_lines"
    )
    duckdb = f"DuckDB `DISTINCT` {jobs.shown(used['duckdb'])}"
    for name, work, target in (
        ("roomy", "20M URL lines, 30% repeats", 2.5),
        ("tight", "the same with `--memory 128MB`", 1),
    ):
        ratio = used["duckdb"].seconds / used[name].seconds
        yield at_least(work, jobs.shown(used[name]), duckdb, ratio, target)
    yield at_most("its anonymous memory", "", "", used["tight"].anonymous_bytes / 1e6, 300, " MB")

    records = copies.distinct_copies(bench, 4)
    used = interleave(
        {
            "ours": jobs.ours(bench, "dedup", records),
            "polars": jobs.peer(bench, "polars_records", records),
            "loop": jobs.peer(bench, "loop_records", records),
        },
        3,
    )
    assert jobs.size_bytes(bench.scratch / "ours") == jobs.size_bytes(
        bench.scratch / "loop_records"
    )
    yield at_least(
        f"{format_size(jobs.size_bytes(records))} of JSON Lines",
        jobs.shown(used["ours"]),
        f"polars {jobs.shown(used['polars'])}; orjson, xxhash and `set` {jobs.shown(used['loop'])}",
        min(used["polars"].seconds, used["loop"].seconds) / used["ours"].seconds,
        1.3,
    )
