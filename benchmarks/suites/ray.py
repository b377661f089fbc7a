"""Ray.

Both engines run in one process on the same cores, in turn; the median of 3, after one run of each.
Ray's start is not counted, and it has loopback alone. A partition's memory is the growth of a
worker's resident set, shared pages included, while it answers for its share of 16M digests.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import maybeset
from benchmarks import copies, jobs
from benchmarks.harness import Bench, Row, at_least, at_most, interleave, offline, timed
from maybeset.arguments import format_size

MODES = "exact", "near", "paragraph", "ngram"
DIGESTS, PARTITIONS = 16_000_000, (4, 16)


def run(bench: Bench) -> Iterator[Row]:
    def measured(*arguments: object) -> dict:
        command = offline([sys.executable, "-m", __name__, *arguments])
        environment = os.environ | {"RAY_ADDRESS": "local"}
        return json.loads(subprocess.check_output(list(map(str, command)), env=environment))

    for mode in MODES:
        source = copies.distinct_copies(bench, 4) if mode == "exact" else bench.corpus
        seconds = measured(mode, source, bench.scratch)
        yield at_least(
            f"`{mode}`, {format_size(jobs.size_bytes(source))} of JSON Lines",
            f"{seconds['ray']:.3g} s",
            f"the local engine {seconds['local']:.3g} s",
            seconds["local"] / seconds["ray"],
            0.5,
        )
    few, many = measured().values()
    yield at_most(
        "memory of the largest of {1} partitions, and of {0}".format(*PARTITIONS),
        format_size(many),
        format_size(few),
        many / few,
        0.3,
        "x the memory",
    )


def _speeds(mode: str, source: str, scratch: str) -> dict[str, float]:
    def dedup(engine: str) -> float:
        shutil.rmtree(out := Path(scratch, engine), ignore_errors=True)
        os.sync()
        return timed(lambda: maybeset.dedup(source, out, mode=mode, engine=engine))

    contenders = {engine: partial(dedup, engine) for engine in ("local", "ray")}
    interleave(contenders, 1)
    seconds = interleave(contenders, 3)
    if mode != "near":
        assert len({jobs.size_bytes(Path(scratch, engine)) for engine in contenders}) == 1
    return seconds


def _partition_bytes(partitions: int) -> int:
    from maybeset.corpus.cluster import holders
    from maybeset.corpus.cluster.mesh import fetched, open_mesh

    def ask(lane):
        count = DIGESTS // lane.width
        digests = np.random.default_rng(lane.index).integers(0, 2**64, (count, 2), np.uint64)
        lane.send(lane.by_hash(digests[:, 1]), digests, lane.first + np.arange(count))

    def answer(lane, inbox):
        def status(name):
            return 1024 * int(Path("/proc/self/status").read_text().split(name)[1].split()[0])

        Path("/proc/self/clear_refs").write_text("5")
        before = status("RssAnon:")
        others = status("VmRSS:") - before
        holders.answer_holders(lane, inbox)
        return (status("VmHWM:") - before - others,)

    with open_mesh(partitions, 10**9) as mesh:
        (asked,) = mesh.run(ask, mails=1)
        return max(fetched(mesh.run(answer, asked, values=1, mails=1)[0]))


if __name__ == "__main__":
    from maybeset.corpus.cluster import session

    with session.connected(None, None):
        given = sys.argv[1:]
        result = _speeds(*given) if given else {n: _partition_bytes(n) for n in PARTITIONS}
    print(json.dumps(result))
