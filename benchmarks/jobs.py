"""Whole-process runs over a corpus, each into a fresh folder."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import MAYBESET, Bench, Usage, run_process
from maybeset.core.arguments import format_size


def size_bytes(path: Path) -> int:
    files = [path] if path.is_file() else path.glob("[!.]*")
    return sum(file.stat().st_size for file in files)


def _into(target: Path, *command: object) -> Callable[[], Usage]:
    def contender() -> Usage:
        shutil.rmtree(target, ignore_errors=True)
        return run_process([*command, target])

    return contender


def ours(bench: Bench, *arguments: object) -> Callable[[], Usage]:
    """Its output is `bench.scratch / "ours"`."""
    return _into(bench.scratch / "ours", *MAYBESET, *arguments, "-o")


def last_report(bench: Bench) -> dict:
    return json.loads((bench.scratch / ".maybeset/ours/report.json").read_bytes())


def peer(bench: Bench, tool: str, source: Path) -> Callable[[], Usage]:
    """A function of peers/exact.py. Its output is `bench.scratch / tool`."""
    script = Path(__file__).parent / "peers/exact.py"
    return _into(bench.scratch / tool, sys.executable, script, tool, source)


def shown(usage: Usage) -> str:
    return f"{usage.seconds:.3g} s, {format_size(usage.anonymous_bytes)}"
