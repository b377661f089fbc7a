"""The corpus in the forms in which corpora are kept: compressed, Parquet, chats and crumbs."""

import gzip
import json
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import copies
from benchmarks.harness import Bench

TURN_CHARACTERS = 600


def _gzip(lines: bytes, path: Path) -> None:
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(lines, 6))


def _zstd(lines: bytes, path: Path) -> None:
    with pa.CompressedOutputStream(path.with_suffix(".jsonl.zst"), "zstd") as file:
        file.write(lines)


def _parquet(lines: bytes, path: Path) -> None:
    table = pa.Table.from_pylist(list(map(json.loads, lines.splitlines())))
    pq.write_table(table, path.with_suffix(".parquet"), row_group_size=1000, compression="zstd")


def _chats(lines: bytes, path: Path) -> None:
    def chat(record: dict) -> str:
        text, starts = record["text"], range(0, len(record["text"]), TURN_CHARACTERS)
        turns = [
            {"role": ("user", "assistant")[turn % 2], "content": text[at : at + TURN_CHARACTERS]}
            for turn, at in enumerate(starts)
        ]
        return json.dumps({"id": record["id"], "messages": turns}, ensure_ascii=False) + "\n"

    path.write_text("".join(chat(json.loads(line)) for line in lines.splitlines()))


FORMS: dict[str, Callable[[bytes, Path], None]] = {
    "gzip": _gzip,
    "zstd": _zstd,
    "parquet": _parquet,
    "chats": _chats,
}


def _made_once(bench: Bench, name: str, fill: Callable[[Path], None]) -> Path:
    if not (folder := bench.data / name).exists():
        shutil.rmtree(draft := bench.scratch / name, ignore_errors=True)
        draft.mkdir()
        fill(draft)
        draft.rename(folder)
    return folder


def in_form(bench: Bench, form: str, times: int = 4) -> Path:
    """`copies.distinct_copies`, file by file in one of `FORMS`."""
    plain = copies.distinct_copies(bench, times)

    def fill(folder: Path) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda p: FORMS[form](p.read_bytes(), folder / p.name), plain.iterdir()))

    return _made_once(bench, f"{plain.name}-{form}", fill)


def one_record(bench: Bench, form: str) -> Path:
    line = b'{"id": 1, "text": "The only record."}\n'
    return _made_once(bench, f"one-{form}", lambda folder: FORMS[form](line, folder / "a.jsonl"))


def crumbs(bench: Bench, count: int) -> Path:
    """Files of one record, a thousand to a folder. A fifth are repeats."""

    def fill(folder: Path) -> None:
        for number in range(count):
            (inner := folder / f"{number // 1000:03}").mkdir(exist_ok=True)
            record = {"id": number, "text": f"Record {number % (count * 4 // 5)} of many. " * 15}
            (inner / f"{number % 1000:03}.jsonl").write_text(json.dumps(record) + "\n")

    return _made_once(bench, f"crumbs-{count}", fill)
