"""Many small files.

100,000 JSON Lines files of one record, a fifth of them repeats; whole processes, the median of 3.
Each output is written as a draft, made durable, and only then renamed. The peer only copies the
files, and waits for the disk.
"""

import shutil
from collections.abc import Iterator

from benchmarks import jobs, shard_data
from benchmarks.harness import Bench, Row, Usage, at_most, interleave, run_process

FILES = 100_000
CURATING = "--keep longest --count-field copies"


def run(bench: Bench) -> Iterator[Row]:
    source, copied = shard_data.crumbs(bench, FILES), bench.scratch / "copied"

    def copy() -> Usage:
        shutil.rmtree(copied, ignore_errors=True)
        return run_process(["sh", "-c", 'cp -r "$0" "$1" && sync', source, copied])

    plain, curated = (jobs.ours(bench, "dedup", source, *own) for own in ([], CURATING.split()))
    ours, peer, counted = interleave({"ours": plain, "cp": copy, "counted": curated}, 3).values()
    beside, each = f"`cp -r` and `sync` {peer.seconds:.3g} s", 1e6 * ours.seconds / FILES
    yield at_most("`exact`", jobs.shown(ours), beside, each, 250, " µs a file")
    work, beside = f"the same with `{CURATING}`", f"without {jobs.shown(ours)}"
    ratio = counted.seconds / ours.seconds
    yield at_most(work, jobs.shown(counted), beside, ratio, 1.8, "x the time")
