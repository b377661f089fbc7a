"""Timing, memory and the rows of a result table."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

MAYBESET = [sys.executable, "-m", "maybeset"]


@dataclass(frozen=True)
class Bench:
    data: Path
    """For generated inputs and peers' environments, which are kept between runs."""
    scratch: Path
    """Emptied after each suite."""
    corpus: Path
    """A folder of JSON Lines files with the fields `id` and `text`."""
    labelled: Path | None = None
    """Public data with known right answers, laid out as suites/quality.py says."""


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


def at_least(work: str, ours: str, peer: str, ratio: float, target: float) -> Row:
    """`ratio` is our speed over the peer's."""
    return Row(work, ours, peer, f"{ratio:.3g}x the speed", f"≥ {target:g}x", ratio >= target)


def at_most(work: str, ours: str, peer: str, figure: float, target: float, unit: str) -> Row:
    """`unit` follows the figure as it is, such as "x the time" or " MB"."""
    return Row(work, ours, peer, f"{figure:.3g}{unit}", f"≤ {target:g}{unit}", figure <= target)


def timed(work: Callable[[], object]) -> float:
    """Seconds. The result is freed, and garbage collected, outside that time."""
    gc.disable()
    try:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
    finally:
        gc.enable()
    del result
    return seconds


def interleave(contenders: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, Any]:
    """Runs the contenders in turn, `repeats` times over, and gives the median of each.

    A contender does its own set-up and returns seconds or a `Usage`.
    """
    results: dict[str, list[Any]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            results[name].append(contender())
    return {name: _median(values) for name, values in results.items()}


class Usage(NamedTuple):
    seconds: float
    anonymous_bytes: float
    """The peak of the main process, sampled every 10 ms. Mapped files do not count."""


def _median(values: list[Any]) -> Any:
    if isinstance(values[0], Usage):
        return Usage(*map(statistics.median, zip(*values, strict=True)))
    return statistics.median(values)


def anonymous_bytes(pid: int) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * int(status.split("RssAnon:")[1].split()[0])
    except (OSError, IndexError):
        return 0


def run_process(command: Sequence[object], **popen: Any) -> Usage:
    """Times a whole process, after earlier writes have reached the disk."""
    os.sync()
    peak, ended = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.01):
            peak = max(peak, anonymous_bytes(process.pid))

    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), **{"stdout": log, "stderr": log, **popen}
        )
        watcher = threading.Thread(target=watch)
        watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        watcher.join()
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Usage(seconds, peak)


def offline(command: Sequence[object]) -> list[object]:
    """The command in a network namespace with loopback alone, for tools that call out."""
    return ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *command]


def peer_python(bench: Bench, name: str, *requirements: str) -> Path:
    """An environment for a peer whose requirements clash with ours."""
    folder = bench.data / f"venv-{name}"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"
