"""Ray.

Both engines run in one process on the same cores, in turn; the median of 3, after one run of each.
Ray's start is not counted, and it has loopback alone. The driver's CPU time is that of all its
threads, Ray's included, and what it receives is the pickled size of the tasks' results. Memory is a
process's peak anonymous memory, sampled every 10 ms, in `ngram` with `--memory 100MB`; it leaves
out Ray's object store.
"""

import json
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import maybeset
from benchmarks import copies, jobs
from benchmarks.harness import (
    Bench,
    Row,
    anonymous_bytes,
    at_least,
    at_most,
    interleave,
    offline,
    timed,
)
from maybeset.core.arguments import format_size

MODES = "exact", "near", "paragraph", "ngram"


def run(bench: Bench) -> Iterator[Row]:
    def measured(what: str, source: Path) -> dict:
        command = offline([sys.executable, "-m", __name__, what, source, bench.scratch])
        environment = os.environ | {"RAY_ADDRESS": "local"}
        return json.loads(subprocess.check_output(list(map(str, command)), env=environment))

    larger = copies.distinct_copies(bench, 4)
    for mode in MODES:
        source = larger if mode == "exact" else bench.corpus
        found, size_bytes = measured(mode, source), jobs.size_bytes(source)
        yield at_least(
            f"`{mode}`, {format_size(size_bytes)} of JSON Lines",
            f"{found['ray']:.3g} s",
            f"the local engine {found['local']:.3g} s",
            found["local"] / found["ray"],
            0.5,
        )
        cpu, main, received = (
            found[name] * 1e9 / size_bytes for name in ("cpu", "main_thread", "received_bytes")
        )
        yield Row(
            f"`{mode}`, the driver's share of a GB",
            f"{cpu:.2g} s of CPU, {main:.2g} s of it in one thread; "
            f"{format_size(round(received))} received",
        )
    small, large = (measured("memory", source) for source in (bench.corpus, larger))
    for name in "a task", "the driver":
        yield at_most(
            f"memory of {name}, on 4 times the files",
            format_size(large[name]),
            f"on the corpus {format_size(small[name])}",
            large[name] / small[name],
            1.25,
            "x the memory",
        )


def _speeds(mode: str, source: str, scratch: str) -> dict[str, float]:
    from maybeset.execution.ray_tasks import _RayTask

    cpu, main_thread, received, take = [], [], [], _RayTask.take

    def dedup(engine: str) -> float:
        shutil.rmtree(out := Path(scratch, engine), ignore_errors=True)
        os.sync()
        before = time.process_time(), time.thread_time()
        seconds = timed(lambda: maybeset.dedup(source, out, mode=mode, engine=engine))
        if engine == "ray":
            cpu.append(time.process_time() - before[0])
            main_thread.append(time.thread_time() - before[1])
        return seconds

    def weighing_take(task: Any) -> list[Any]:
        received.append(len(pickle.dumps(results := take(task), 5)))
        return results

    contenders = {engine: partial(dedup, engine) for engine in ("local", "ray")}
    with patch.object(_RayTask, "take", weighing_take):
        interleave(contenders, 1)
    seconds = interleave(contenders, 3)
    assert len({jobs.size_bytes(Path(scratch, engine)) for engine in contenders}) == 1
    return seconds | {
        "cpu": statistics.median(cpu[1:]),
        "main_thread": statistics.median(main_thread[1:]),
        "received_bytes": sum(received),
    }


def _memory(source: str, scratch: str) -> dict[str, int]:
    import psutil  # Ray brings it.

    shutil.rmtree(out := Path(scratch, "ray"), ignore_errors=True)
    task = driver = 0
    options = {"mode": "ngram", "memory": "100MB", "engine": "ray"}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(maybeset.dedup, source, out, **options)
        while wait([running], 0.01).not_done:
            driver = max(driver, anonymous_bytes(os.getpid()))
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if process.name().startswith("ray::maybeset"):
                        task = max(task, anonymous_bytes(process.pid))
    running.result()
    return {"a task": task, "the driver": driver}


if __name__ == "__main__":
    from maybeset.execution import ray_session

    what, *places = sys.argv[1:]
    with ray_session.connected(None, None):
        result = _memory(*places) if what == "memory" else _speeds(what, *places)
    print(json.dumps(result))
