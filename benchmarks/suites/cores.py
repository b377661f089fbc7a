"""The work that more cores would not speed up.

One whole process each, with `--workers 32`, on the shards of the suite `shards`. A timer on the
process's CPU time samples the running thread. Serial is all that the main thread does, start-up and
exit included; all time with the GIL held; the longest call of each step that the judges share out;
and the time under the lock of the busiest shard. The speed-up is **a prediction** by Amdahl's law
for 32 cores, with storage that keeps pace. Memory is the peak anonymous memory.
"""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import shard_data
from benchmarks.harness import Bench, Row, at_most, run_process
from benchmarks.suites.shards import FORMS
from maybeset.arguments import format_size

SERIAL = Path(__file__).parent.parent / "serial"
WORKERS = 32


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(bench: Bench) -> Iterator[Row]:
    library, result, out = (bench.scratch / name for name in ("sampler.so", "result", "out"))
    compiler = os.environ.get("CXX", "c++")
    subprocess.run(
        [compiler, "-O2", "-shared", "-fPIC", SERIAL / "sampler.cpp", "-o", library], check=True
    )
    for mode in "exact", "near", "paragraph", "ngram":
        for form, shown, _ in FORMS:
            source = shard_data.in_form(bench, form)
            shutil.rmtree(out, ignore_errors=True)
            command = [sys.executable, SERIAL / "sampled.py", library, result, "dedup", source]
            before = _children_seconds()
            usage = run_process([*command, "-o", out, "--mode", mode, "--workers", WORKERS])
            seconds = _children_seconds() - before
            share = 1 - float(result.read_text()) / seconds
            yield at_most(
                f"`{mode}`, {shown}",
                f"{seconds:.3g} CPU s, {format_size(usage.anonymous_bytes)}",
                f"predicts {1 / (share + (1 - share) / WORKERS):.0f}x one core",
                100 * share,
                5,
                "% serial",
            )
