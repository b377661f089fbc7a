import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.engines import on_engine
from support.reading import read, run, source_of
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.errors import InputError
from maybeset.records.contract import MOST_BLOCK_LINES, Status
from maybeset.records.formats import nested
from maybeset.records.formats.json import source as jsonl
from maybeset.records.formats.text import chunks
from maybeset.storage import system

CHANGED = "cut or changed while it was read"


@pytest.mark.parametrize("change", ["cut", "grown", "rewritten"])
def test_a_file_that_changes_while_it_is_read(tmp_path, small_blocks, change):
    (path := tmp_path / "a.txt").write_text("line\n" * 99)
    os.utime(path, (1, 1))
    blocks = source_of(path).blocks()
    next(blocks)
    path.write_text("LINE\n" * {"cut": 50, "grown": 100, "rewritten": 99}[change])
    with pytest.raises(InputError, match=CHANGED):
        list(blocks)


def test_a_file_that_changes_between_readings(tmp_path, bucket):  # noqa: F811
    pq.write_table(pa.table({"text": ["a"]}), tmp_path / "a.parquet")
    (tmp_path / "a.txt").write_text("a\nb\n")
    bucket.put("a.txt", b"a\nb\n")
    sources = [source_of(tmp_path / "a.parquet"), source_of(bucket.url("a.txt"))]
    sources += source_of(tmp_path / "a.txt").split(1)
    assert [len(run(source).values) for source in sources] == [1, 2, 1, 1]
    pq.write_table(pa.table({"text": ["a", "b"]}), tmp_path / "a.parquet")
    os.truncate(tmp_path / "a.txt", 2)
    bucket.put("a.txt", b"a\n")
    for source in sources:
        with pytest.raises(InputError, match=CHANGED):
            run(source)


# Runs the command, and changes its input just after the first bytes or rows have been read.
MEDDLER = """
import os, sys
from maybeset.cli.main import main
from maybeset.records.formats.compression.codecs import CountingReader
from maybeset.records.formats.parquet.reader import ParquetReader
from maybeset.records.streams import InputStream

def meddling(read):
    def meddle(*arguments, **options):
        result = read(*arguments, **options)
        if os.stat(path).st_mtime == 1:
            os.truncate(path, 10) if change == "cut" else os.utime(path)
        return result
    return meddle

path, change = sys.argv.pop(1), sys.argv.pop(1)
ParquetReader.batches = meddling(ParquetReader.batches)
CountingReader.readinto = meddling(CountingReader.readinto)
InputStream.readinto = meddling(InputStream.readinto)
main()
"""


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("find a.parquet -c text -k a.example -o new.parquet", "touched"),
        ("find a.parquet -c text -k a.example", "cut"),
        ("find a.parquet -c text < a.txt", "cut"),
        ("index a.parquet -c text --index-dir new", "touched"),
        ("build a.parquet -o new.mset", "touched"),
        ("check filter.mset --input a.parquet --count", "cut"),
        ("top a.parquet", "touched"),
        ("blocklist build a.txt -o new.mset", "cut"),
        ("blocklist check list.mset < a.txt", "cut"),
    ],
)
def test_no_command_succeeds_on_a_file_that_changes(tmp_path, command, change):
    pq.write_table(pa.table({"text": ["a.example"] * 9}), tmp_path / "a.parquet")
    (tmp_path / "a.txt").write_text("a.example\n" * 9)
    ms.BloomFilter(10).save(tmp_path / "filter.mset")
    ms.Blocklist.build(tmp_path / "a.txt").save(tmp_path / "list.mset")
    os.utime(path := tmp_path / ("a.txt" if "a.txt" in command else "a.parquet"), (1, 1))
    meddler = [sys.executable, "-c", MEDDLER, path, change, *command.partition("<")[0].split()]
    with open(tmp_path / "a.txt") as lines:
        done = subprocess.run(meddler, cwd=tmp_path, stdin=lines, capture_output=True, text=True)
    assert done.returncode == 2 and CHANGED in done.stderr, done.stderr
    assert not [*tmp_path.glob("new.*"), *tmp_path.glob("new/*")]


def test_a_cut_input_commits_nothing(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text(whole := "".join(f"{n}\n" for n in range(1000)))
    fill = chunks.ChunkReader.fill
    with monkeypatch.context() as patch, pytest.raises(InputError, match=CHANGED):
        patch.setattr(chunks.ChunkReader, "fill", lambda self: os.truncate(path, 20) or fill(self))
        ms.dedup(path, tmp_path / "out", state=tmp_path / "state")
    assert not (tmp_path / "out/a.txt").exists()
    path.write_text(whole)
    assert ms.dedup(path, tmp_path / "out", state=tmp_path / "state")["kept"] == 1000


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.txt", "\n" * 400_000, "utf-8"),
        ("a.txt", "\r" * 400_000, "utf-8"),
        ("a.txt", "\u0a0a\n" * 400_000, "utf-16"),
        ("a.csv", "text\n" + 'a\n"b\nc"\n' * 200_000, "utf-8"),
        ("a.json", "[" + ",".join(['{"text":""}'] * 400_000) + "]", "utf-8"),
    ],
    ids=["LF", "CR", "UTF-16", "CSV", "JSON"],
)
def test_short_records_come_in_bounded_batches(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content.encode(encoding))
    batches = [block.parse() for block in source_of(tmp_path / name, encoding=encoding).blocks()]
    counts = [len(batch.status) for batch in batches]
    assert sum(counts) == 400_000 and max(counts) <= MOST_BLOCK_LINES + 3
    assert not any(batch.problems for batch in batches)
    assert all(17 * len(batch.status) <= batch.size_bytes < 20 << 20 for batch in batches)


def test_a_wrong_field_is_found_by_one_record(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_text('{"a": {"b": "x"}}\n' + '{"text": "x"}\n' * 1000)
    examined, find = [], nested.of_json
    monkeypatch.setattr(
        nested, "of_json", lambda *given: examined.append(find(*given)) or examined[-1]
    )
    with pytest.raises(InputError, match=r"line 2: .*'a\.b'"):
        ms.dedup(tmp_path / "a.jsonl", tmp_path / "out", field="a.b")
    assert [len(results.reasons) for results in examined] == [1]


def test_a_wrong_field_is_found_in_few_blocks_by_many_workers(tmp_path, monkeypatch, small_blocks):
    for number in range(64):
        (tmp_path / f"{number:02}.jsonl").write_text('{"text": "x"}\n' * 1000)
    parsed, parse = [], jsonl.JsonLines.parse
    monkeypatch.setattr(jsonl.JsonLines, "parse", lambda *given: parsed.append(1) or parse(*given))
    monkeypatch.setattr(system, "usable_cores", lambda: 2)
    monkeypatch.setattr("maybeset.corpus.run.file_tasks._TASK_FILES", 1)
    inputs = sorted(tmp_path.glob("*.jsonl"))
    with pytest.raises(InputError, match=r"00\.jsonl, line 1: no field 'body'"):
        on_engine("sharded", ms.dedup, inputs, tmp_path / "out", field="body", workers=32)
    assert 1 <= len(parsed) <= 8


def test_a_record_is_read_after_many_that_lack_the_field(tmp_path):
    lacking, having = [b'{"a": 1}'] * 100, [b'{"text": ["x"]}']
    found = read(tmp_path / "a.jsonl", b"\n".join(lacking + having).decode())
    assert found.values == [Status.BAD] * 100 + [b'\xfe["x"]']


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.txt", "a\0b\nc\n", 1),
        ("a.jsonl", '{"text": "a\0b"}\n{"text": "c"}\n', 1),
        ("a.csv", "id,text\n1,a\0b\n2,c\n", 2),
    ],
)
def test_one_nul_spoils_one_record(tmp_path, name, content, line):
    found = read(tmp_path / name, content)
    assert found.values == [Status.BAD, b"c"] and "NUL" in found.problems[line]


def test_whole_files_that_are_binary_are_copied_and_counted(tmp_path):
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 20_000
    files = {"a.png": picture, "b.png": picture, "c.tar.gz": gzip.compress(bytes(9999))}
    files |= {"d.pdf": b"%PDF-1.4\n\xe2\xe3", "e.txt": b"text"}
    (tmp_path / "in").mkdir()
    for name, content in (files | {"f.txt": b"text"}).items():
        (tmp_path / "in" / name).write_bytes(content)
    report = ms.dedup(tmp_path / "in", tmp_path / "out", whole_files=True)
    assert {path.name: path.read_bytes() for path in tmp_path.glob("out/?.*")} == files
    assert (report["records"], report["removed"], report["binary"]) == (6, 1, 4)
