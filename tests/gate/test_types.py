"""What mypy tells a user about `Gate` and `load`."""

import subprocess
import sys

PROGRAM = """
import datetime
import sqlite3
from collections.abc import AsyncIterator
from typing import Any, assert_type

import maybeset as ms

def find(name: str) -> int | None: ...
async def afind(name: str) -> bytes | None: ...
async def names() -> AsyncIterator[str]:
    yield "cat"

db = sqlite3.connect(":memory:")
gate = ms.Gate(find, keys=db.execute("SELECT name FROM users"))
assert_type(gate, ms.Gate[str, int])
assert_type(gate.get("cat"), int | None)
assert_type(gate.get("cat", "none"), int | str)
assert_type(gate.get_many(["cat"], 0), list[int])
gate.get(7)  # type: ignore[call-overload]
gate.add(7)  # type: ignore[arg-type]

bare: ms.Gate = gate
table: dict[int, str] = {}
assert_type(ms.Gate(table.__getitem__, keys=table, lookup_many=list), ms.Gate[int, str])
assert_type(ms.Gate(table.get, keys=table).get(7), str | None)
assert_type(ms.Gate(find, filter=ms.BloomFilter(9), keys=lambda: ["cat"]), ms.Gate[str, int])
assert_type(ms.Gate.open("f", find, keys=lambda: db.execute("")), ms.Gate[str, int])

def by_day(day: datetime.date) -> float | None: ...
days = ms.Gate(by_day, keys=list, key=datetime.date.isoformat, refill="background", audit=None)
assert_type(days.get_many([datetime.date.today()]), list[float | None])
ms.Gate(find, keys=list, refill="later")  # type: ignore[call-overload]

async def serve() -> None:
    with ms.Gate.open("f", afind, keys=names) as gate:
        assert_type(await gate.aget("cat"), bytes | None)
        assert_type(await gate.aget_many(["cat"]), list[bytes | None])

assert_type(ms.load("f", kind=ms.BloomFilter, mmap=True), ms.BloomFilter)
assert_type(ms.from_bytes(b"", kind=ms.RateLimiter).retry_after("cat"), float)
assert_type(ms.load("f"), Any)
assert_type(ms.WindowFilter.open("f", 9, window=60), ms.WindowFilter)
"""


def test_a_users_program_is_typed(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    options = "--strict", "--follow-imports=silent", "--disable-error-code=empty-body"
    command = [sys.executable, "-m", "mypy", *options, "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
