"""The corpus in the forms in which corpora are kept: compressed, Parquet, chats and crumbs."""

import gzip
import itertools
import json
import random
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import copies, data
from benchmarks.harness import Bench

TURN_CHARACTERS, PAGE_CHARACTERS = 600, 2000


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


def web_pages(bench: Bench) -> Path:
    """The corpus cut into pages, as zstd shards. Each has a date and a URL, and one URL in ten is
    an earlier one in another spelling."""
    rng, numbers = random.Random(0), itertools.count()

    def page(text: str) -> str:
        number = next(numbers)
        url = data.urls([number])[0]
        if number % 10 == 9:
            url = data.urls([rng.randrange(number)])[0] + "?utm_source=feed"
        date = f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        record = {"id": number, "url": url, "date": date, "text": text}
        return json.dumps(record, ensure_ascii=False) + "\n"

    def fill(folder: Path) -> None:
        for path in sorted(bench.corpus.iterdir()):
            texts = (json.loads(line)["text"] for line in path.read_bytes().splitlines())
            pages = (
                page(text[start : start + PAGE_CHARACTERS])
                for text in texts
                for start in range(0, len(text), PAGE_CHARACTERS)
            )
            _zstd("".join(pages).encode(), folder / path.name)

    return _made_once(bench, f"{bench.corpus.name}-web-pages", fill)


def unleaked_items(bench: Bench) -> Path:
    """A benchmark of GSM8K's size and shape, in made-up words that no corpus has."""
    rng = random.Random(0)
    words = ["".join(rng.choices("bcdfghjklmnpqrstvwxz", k=rng.randint(3, 8))) for _ in range(5000)]

    def fill(folder: Path) -> None:
        items = (
            {name: " ".join(rng.choices(words, k=50)) for name in ("question", "answer")}
            for _ in range(1319)
        )
        (folder / "test.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))

    return _made_once(bench, "unleaked-items", fill)


def crumbs(bench: Bench, count: int) -> Path:
    """Files of one record, a thousand to a folder. A fifth are repeats."""

    def fill(folder: Path) -> None:
        for number in range(count):
            (inner := folder / f"{number // 1000:03}").mkdir(exist_ok=True)
            record = {"id": number, "text": f"Record {number % (count * 4 // 5)} of many. " * 15}
            (inner / f"{number % 1000:03}.jsonl").write_text(json.dumps(record) + "\n")

    return _made_once(bench, f"crumbs-{count}", fill)
