"""Checking lines against a list.

10M lines of 12 characters, a tenth of them listed, against 10M keys; whole processes, with output
to a file. The filter's rate is 1e-9, so that both print the same lines. grep runs once, in the C
locale, where it is fastest. It reads the list each time, so the second row counts `build` too.
"""

import filecmp
import os
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import MAYBESET, Bench, Row, Usage, at_least, interleave, run_process

KEYS = 10_000_000


def write_ids(path, numbers: np.ndarray) -> None:
    scattered = numbers * 0x9E3779B1 % 2**32
    with open(path, "w") as file:
        for piece in np.array_split(scattered, 100):
            file.writelines(f"usr-{number:08x}\n" for number in piece.tolist())


def shown(usage: Usage) -> str:
    return f"{usage.seconds:.2f} s, {usage.anonymous_bytes / 1e6:,.0f} MB"


def run(bench: Bench) -> Iterator[Row]:
    keys, lines, stored, ours, theirs = (
        bench.scratch / name for name in ("keys", "lines", "keys.mset", "ours", "theirs")
    )
    write_ids(keys, np.arange(KEYS))
    write_ids(lines, np.random.default_rng(0).permutation(KEYS) + KEYS * 9 // 10)

    def select(command, output, **options) -> Usage:
        with open(lines, "rb") as source, open(output, "wb") as sink:
            return run_process(command, stdin=source, stdout=sink, **options)

    building = [*MAYBESET, "build", keys, "-o", stored, "--error-rate", "1e-9"]
    build, check = interleave(
        {
            "build": lambda: run_process(building),
            "check": lambda: select([*MAYBESET, "check", stored], ours),
        },
        3,
    ).values()
    grep = select(["grep", "-Fxf", keys], theirs, env={**os.environ, "LC_ALL": "C"})
    assert filecmp.cmp(ours, theirs, shallow=False)

    peer = f"grep -Fxf {shown(grep)}"
    yield at_least("`maybeset check`", shown(check), peer, grep.seconds / check.seconds, 10)
    both = Usage(build.seconds + check.seconds, max(build.anonymous_bytes, check.anonymous_bytes))
    yield Row(
        "`build`, then `check`", shown(both), peer, f"{grep.seconds / both.seconds:.3g}x the speed"
    )
