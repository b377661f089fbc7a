"""Space against speed.

Each structure holds one million URLs at an error rate of 1%, and is asked for a million, half of
them present, one at a time and as one list. Times are per key, on one thread, and are medians of
five interleaved runs. The set's size includes its strings, and it is asked for strings that it has
not hashed before. This suite also draws docs/space-and-speed.svg.
"""

import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maybeset as ms
from benchmarks import data
from benchmarks.harness import Bench, Row, interleave, timed
from benchmarks.suites.family import (
    KEYS,
    REPEATS,
    ask_each,
    ask_many,
    holding,
    mixed_numbers,
    per_key,
    timing,
)
from maybeset.cli.charts import COLOURS, Axis, Chart

PICTURE = Path(__file__).parents[2] / "docs/space-and-speed.svg"


def filters(keys: list[str]) -> list[Any]:
    return [
        holding(ms.BloomFilter(KEYS), keys),
        holding(ms.ScalableBloomFilter(), keys),
        holding(ms.ClassicBloomFilter(KEYS), keys),
        holding(ms.CountingBloomFilter(KEYS), keys),
        holding(ms.CuckooFilter(KEYS), keys),
        ms.FuseFilter(keys),
        holding(ms.WindowFilter(KEYS, window=3600), keys),
    ]


def doubling_axis(title: str, values: list[float]) -> Axis:
    powers = range(int(min(values)).bit_length() - 1, int(max(values)).bit_length() + 1)
    return Axis(title, {2.0**power: f"{2.0**power:g}" for power in powers}, logarithmic=True)


def draw(measured: dict[str, tuple[float, list[float]]]) -> str:
    nanoseconds = {name: [s / KEYS * 1e9 for s in times] for name, (_, times) in measured.items()}
    chart = Chart(
        f"Space against speed: a million URLs at 1%, on {platform.machine()}",
        "Filled dots: one key at a time. Hollow dots: contains_many. Lower left is better.",
        doubling_axis("bits per key", [bits for bits, _ in measured.values()]),
        doubling_axis("nanoseconds per look-up", [n for ns in nanoseconds.values() for n in ns]),
    )
    for (name, (bits, _)), colour in zip(measured.items(), COLOURS, strict=True):
        points = [(bits, time) for time in nanoseconds[name]]
        chart.line(points, colour, name)
        for point, hollow in zip(points, (False, True), strict=False):
            chart.dot(point, colour, hollow)
    return chart.svg()


def run(bench: Bench) -> Iterator[Row]:
    keys, numbers = data.urls(range(KEYS)), mixed_numbers()
    asked, exact = data.urls(numbers), set(keys)

    def ask_set() -> float:
        unhashed = data.urls(numbers)
        return timed(lambda: ask_each(exact, unhashed))

    sizes, contenders = {}, {"set 0": ask_set}
    for full in filters(keys):
        sizes[name := type(full).__name__] = full.size_bytes
        for index, work in enumerate((ask_each, ask_many)):
            contenders[f"{name} {index}"] = timing(work, lambda full=full: full, asked)
    sizes["set"] = sys.getsizeof(exact) + sum(map(sys.getsizeof, keys))
    seconds = interleave(contenders, REPEATS)
    measured = {
        name: (8 * size / KEYS, [s for run, s in seconds.items() if run.split()[0] == name])
        for name, size in sizes.items()
    }
    PICTURE.write_text(draw(measured))
    for name, (bits, times) in measured.items():
        calls = zip(("`in`", "`contains_many`"), times, strict=False)
        shown = ", ".join(f"{call} {per_key(time)}" for call, time in calls)
        cells = ("", shown) if name == "set" else (shown, "")
        yield Row(f"`{name}`", *cells, f"{bits:.1f} bits/key")
