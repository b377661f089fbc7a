"""Shards as corpora come.

Four ciphered copies of the corpus in 64 shards, which hold 1.15 GB of JSON Lines. Whole processes
with default settings, and their peak anonymous memory; the median of 3. polars scans all shards,
keeps the first of each text in order, and sinks one file in the same format, at its default level.
Only maybeset waits for the disk and writes evidence. A chat has turns of 600 characters.
"""

from collections.abc import Iterator

from benchmarks import copies, jobs, shard_data
from benchmarks.harness import Bench, Row, at_least, at_most, interleave
from maybeset.core.arguments import format_size

FORMS = ("gzip", "`.jsonl.gz`", 1.5), ("zstd", "`.jsonl.zst`", 1.5), ("parquet", "Parquet", 1.2)


def run(bench: Bench) -> Iterator[Row]:
    for form, shown, target in FORMS:
        source, tool = shard_data.in_form(bench, form), f"polars_{form}"
        contenders = jobs.ours(bench, "dedup", source), jobs.peer(bench, tool, source)
        ours, polars = interleave(dict(enumerate(contenders)), 3).values()
        ratio = polars.seconds / ours.seconds
        yield at_least(
            f"`exact`, {shown}", jobs.shown(ours), f"polars {jobs.shown(polars)}", ratio, target
        )
        sizes = [jobs.size_bytes(bench.scratch / name) for name in ("ours", tool)]
        yield at_most(
            "its output", *map(format_size, sizes), sizes[0] / sizes[1], 1.05, "x the size"
        )

    chats, flat = shard_data.in_form(bench, "chats"), copies.distinct_copies(bench, 4)
    used = interleave(
        {
            "exact": jobs.ours(bench, "dedup", chats, "--field", "messages"),
            "polars": jobs.peer(bench, "polars_chats", chats),
            "near": jobs.ours(bench, "dedup", chats, "--field", "messages", "--mode", "near"),
            "flat": jobs.ours(bench, "dedup", flat, "--mode", "near"),
        },
        3,
    )
    ratio, polars = used["polars"].seconds / used["exact"].seconds, jobs.shown(used["polars"])
    yield at_least("`exact`, chats", jobs.shown(used["exact"]), f"polars {polars}", ratio, 1.2)
    ratio, as_text = used["near"].seconds / used["flat"].seconds, jobs.shown(used["flat"])
    yield at_most(
        "`near`, chats", jobs.shown(used["near"]), f"flat text {as_text}", ratio, 1.5, "x the time"
    )
