"""SeenSet at scale.

200M distinct integers go into one set with `memory="256MB"`, in batches of a million with 100,000
repeats of earlier keys among each. The set is closed, opened again, and asked for 20M keys, half of
them absent. Every answer is checked. Memory is the peak over that of the process before it starts.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import maybeset as ms
from benchmarks.harness import Bench, Row, anonymous_bytes, at_most, run_process

KEYS, BATCH, REPEATS, ASKED = 200_000_000, 1_000_000, 100_000, 20_000_000
BUDGET_MB = 256


def work(folder: Path) -> None:
    random, keys = np.random.default_rng(0), np.arange(BATCH + REPEATS)
    new = keys < BATCH
    before, wrong, times = anonymous_bytes(os.getpid()), 0, [time.perf_counter()]
    with ms.SeenSet(folder / "set", f"{BUDGET_MB}MB") as seen:
        for end in range(BATCH, KEYS + 1, BATCH):
            keys[BATCH:] = random.integers(0, end, REPEATS)
            wrong += np.count_nonzero(seen.add_many(keys) != new)
            keys[:BATCH] += BATCH
    times.append(time.perf_counter())
    with ms.SeenSet(folder / "set", f"{BUDGET_MB}MB") as seen:
        times.append(time.perf_counter())
        for _ in range(ASKED // REPEATS):
            asked = random.integers(0, 2 * KEYS, REPEATS)
            wrong += np.count_nonzero(seen.contains_many(asked) != (asked < KEYS))
        times.append(time.perf_counter())
        report = [before, int(wrong), seen.stats.disk_bytes, *np.diff(times)]
    (folder / "report.json").write_text(json.dumps(report))


def run(bench: Bench) -> Iterator[Row]:
    usage = run_process([sys.executable, "-m", __name__, bench.scratch])
    report = json.loads((bench.scratch / "report.json").read_text())
    before, wrong, disk_bytes, adding, opening, asking = report
    peak = (usage.anonymous_bytes - before) / 1e6
    yield Row("`add_many` and commit", f"{adding:.3g} s", "", f"{adding / KEYS * 1e9:.0f} ns a key")
    yield Row("opening", f"{opening:.3g} s")
    yield Row("`contains_many`", f"{asking:.3g} s", "", f"{asking / ASKED * 1e9:.0f} ns a key")
    yield Row("disk", f"{disk_bytes / 1e9:.3g} GB", "", f"{disk_bytes / KEYS:.3g} bytes a key")
    yield at_most("wrong answers", str(wrong), "", wrong, 0, "")
    yield at_most("anonymous memory", f"{peak:.0f} MB", "", peak, BUDGET_MB, " MB")


if __name__ == "__main__":
    work(Path(sys.argv[1]))
