"""Looking rows up in Parquet files.

200 files hold 20 million random 64-bit ids and a 32-bit value, in one row group each, as pyarrow
writes them by default: with statistics and no Bloom filters. Both sides run in a warm process with
the files in the page cache, list the folder on every call, and return an Arrow table. Each call
asks for other ids, and the answers are compared. Times are medians.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Bench, Row, at_least, interleave, timed
from maybeset.core.arguments import format_size
from maybeset.integrations import parquet

FILES, FILE_ROWS = 200, 100_000


def write_files(folder: Path) -> list[int]:
    """Returns some of the ids, shuffled."""
    random = np.random.default_rng(0)
    known = []
    for number in range(FILES):
        ids = random.integers(0, 2**63, FILE_ROWS)
        table = pa.table({"id": ids, "value": np.arange(FILE_ROWS, dtype=np.int32)})
        pq.write_table(table, folder / f"part-{number:03}.parquet")
        known += random.choice(ids, 10, replace=False).tolist()
    return random.permutation(known).tolist()


def compare(folder: Path, asked: list[list[int]]) -> tuple[str, str, float]:
    database = duckdb.connect()
    answers: dict[str, list[pa.Table]] = {"ours": [], "duckdb": []}

    def ask_duckdb(ids: list[int]) -> pa.Table:
        query = f"SELECT * FROM '{folder}/*.parquet' WHERE id IN ({', '.join(map(str, ids))})"
        return database.sql(query).to_arrow_table()

    def contender(name: str, ask: Callable[[list[int]], pa.Table]) -> Callable[[], float]:
        found = answers[name]
        return lambda: timed(lambda: found.append(ask(asked[len(found)])))

    seconds = interleave(
        {
            "ours": contender("ours", lambda ids: parquet.find(folder, "id", ids)),
            "duckdb": contender("duckdb", ask_duckdb),
        },
        len(asked),
    )
    for ours, theirs in zip(*answers.values(), strict=True):
        assert ours.sort_by("id").to_pydict() == theirs.sort_by("id").to_pydict()
    ours, theirs = seconds["ours"], seconds["duckdb"]
    return f"{1e3 * ours:.3g} ms", f"DuckDB {1e3 * theirs:.3g} ms", theirs / ours


def run(bench: Bench) -> Iterator[Row]:
    def beside(work: str, asked: list[list[int]]) -> Row:
        ours, peer, ratio = compare(bench.scratch, asked)
        return Row(work, ours, peer, f"{ratio:.3g}x the speed")

    known = write_files(bench.scratch)
    yield beside("one id, no index", [[key] for key in known[:5]])
    reports = []
    seconds = timed(lambda: reports.append(parquet.index(bench.scratch, "id")))
    yield Row("building the index", f"{seconds:.3g} s, {format_size(reports[0].size_bytes)}")
    yield at_least("one id, indexed", *compare(bench.scratch, [[key] for key in known[:21]]), 10)
    yield beside("an absent id, indexed", [[key + 1] for key in known[:9]])
    yield beside("ten ids, indexed", [known[start : start + 10] for start in range(0, 50, 10)])
