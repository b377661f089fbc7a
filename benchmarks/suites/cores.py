"""The work that more cores would not speed up.

One whole process each, with `--workers 32`, on the shards of the suite `shards`. A timer on the
process's CPU time samples the running thread. Serial is all that the main thread does, start-up and
exit included; all time with the GIL held; the longest call of each step that the judges share out;
and the time under the lock of the busiest shard. Start-up is what is serial in a run on one record,
and the result leaves it out, as it weighs less in a larger job. The speed-up is **a prediction** by
Amdahl's law for 32 cores, with start-up and with storage that keeps pace. The most anonymous memory
may be `--memory` and 50 MB for each worker.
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
from maybeset.core.arguments import format_size

SERIAL = Path(__file__).parent.parent / "serial"
WORKERS = 32
PROMISED_BYTES = 1e9 + WORKERS * 50e6


def _measured(command: list[object]) -> tuple[float, float]:
    """Its CPU seconds, and its peak of anonymous memory."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = run_process(command).anonymous_bytes
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak_bytes


def run(bench: Bench) -> Iterator[Row]:
    library, result, out = (bench.scratch / name for name in ("sampler.so", "result", "out"))
    compiler = os.environ.get("CXX", "c++")
    subprocess.run(
        [compiler, "-O2", "-shared", "-fPIC", SERIAL / "sampler.cpp", "-o", library], check=True
    )

    def sampled(source: Path, mode: str) -> tuple[float, float, float]:
        """CPU seconds, those of them that are serial, and the peak of memory."""
        shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, SERIAL / "sampled.py", library, result, "dedup", source]
        seconds, peak_bytes = _measured([*command, "-o", out, "--mode", mode, "--workers", WORKERS])
        return seconds, seconds - float(result.read_text()), peak_bytes

    peaks = []
    for mode in "exact", "near", "paragraph", "ngram":
        for form, shown, _ in FORMS:
            seconds, serial, peak_bytes = sampled(shard_data.in_form(bench, form), mode)
            start_up = sampled(shard_data.one_record(bench, form), mode)[1]
            share = serial / seconds
            peaks.append(peak_bytes)
            yield at_most(
                f"`{mode}`, {shown}",
                f"{seconds:.3g} CPU s, {format_size(peak_bytes)}",
                f"{share:.1%} with start-up; "
                f"predicts {1 / (share + (1 - share) / WORKERS):.0f}x one core",
                100 * (serial - start_up) / (seconds - start_up),
                4,
                "% serial",
            )
    yield at_most("the most memory", "", "", max(peaks) / 1e9, PROMISED_BYTES / 1e9, " GB")
