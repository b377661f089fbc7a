"""Builds large states from made-up records, and measures what a run reads of them."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import MAYBESET, Usage, run_process


def crawl(kind: str, first: int, count: int) -> list[str]:
    return [sys.executable, "-m", "benchmarks.crawl", kind, str(first), str(count)]


def piped(source: list[str], *options: object) -> Usage:
    """Pipes what `source` writes into `dedup`, and drops the output."""
    with subprocess.Popen(source, stdout=subprocess.PIPE) as writer:
        command = [*MAYBESET, "dedup", "-", "--format", "jsonl", *options]
        return run_process(command, stdin=writer.stdout, stdout=subprocess.DEVNULL)


def files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in files(folder))


def evict(folder: Path) -> None:
    """Drops the folder's files from the page cache."""
    os.sync()
    for path in files(folder):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_bytes() -> int:
    """Returns what this process and its finished children have read from a disk."""
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])
