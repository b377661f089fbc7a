"""Ten million documents in `near`.

Made-up pages of 2.5 kB, a tenth of them near copies, are piped into `dedup --mode near --state`,
and the output is dropped. The process that makes them shares the cores. The large run is made once,
and the small one before and after it. The machine's free memory is enough to cache the state, so
this measures filters, merges and writes, and the suite `cold` measures reads.

The crowd's documents share a header of 144 words and have 30 of their own, so every pair has a
Jaccard similarity of 0.70.
"""

import shutil
from collections.abc import Iterator

import maybeset as ms
from benchmarks import states
from benchmarks.harness import Bench, Row, Usage, at_most
from maybeset.core.arguments import format_size

FEW, MANY = 1_000_000, 10_000_000
AMPLE_BYTES, SCARCE_BYTES = 2_000_000_000, 250_000_000
CROWD = 100_000


def crowd_row() -> Row:
    header = " ".join(f"header{word}" for word in range(144))
    texts = [" ".join([header, *(f"w{n}x{word}" for word in range(30))]) for n in range(CROWD)]
    removed = sum(ms.duplicates(texts, mode="near")["is_duplicate"].to_pylist())
    return at_most(f"a crowd of {CROWD:,} documents at 0.70", "", "", removed, 0, " removed")


def run(bench: Bench) -> Iterator[Row]:
    def job(count: int, memory_bytes: int) -> tuple[Usage, int]:
        options = "--mode", "near", "--state", (state := bench.scratch / "state")
        usage = states.piped(states.crawl("pages", 0, count), *options, "--memory", memory_bytes)
        size_bytes = states.size_bytes(state)
        shutil.rmtree(state)
        return usage._replace(seconds=usage.seconds / count), size_bytes

    (before, _), (large, size_bytes) = job(FEW, AMPLE_BYTES), job(MANY, SCARCE_BYTES)
    small = (before.seconds + job(FEW, AMPLE_BYTES)[0].seconds) / 2
    work = f"10M, a state of {format_size(size_bytes)}, `--memory {format_size(SCARCE_BYTES)}`"
    ours = f"{large.seconds * 1e6:.3g} µs each, {format_size(large.anonymous_bytes)}"
    beside = f"1M with {format_size(AMPLE_BYTES)}: {small * 1e6:.3g} µs each"
    yield at_most(work, ours, beside, large.seconds / small, 1.3, "x the time")
    yield crowd_row()
