import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import sys
import zlib

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli
from support.reading import read, run, source_of

from maybeset.errors import InputError
from maybeset.records.contract import MOST_RECORD_BYTES, Purpose, Status

PACK = {
    "gz": gzip.compress,
    "xz": lambda plain: lzma.compress(plain, preset=0),
    "bz2": lambda plain: bz2.compress(plain, 1),
    "zst": lambda plain: pa.compress(plain, "zstd", asbytes=True),
}
URLS = [f"https://example.com/{n * 7919}/{'é' * 99}\n".encode() for n in range(30_000)]


def unpack(packed, suffix):
    if suffix in ("xz", "bz2"):
        return {"xz": lzma, "bz2": bz2}[suffix].decompress(packed)
    return pa.input_stream(pa.py_buffer(packed), {"gz": "gzip", "zst": "zstd"}[suffix]).read()


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be", "gb18030"])
def test_any_saved_form_reads_and_writes_alike(tmp_path, small_blocks, bom, ending, encoding):
    lines = ["cat", "", "\u0a0a\u0a00\u0100 日本", "a long line " * 9, " dog ", "last"]
    content = (bom + ending.join(lines)).encode(encoding)
    named = encoding[:6] if bom and encoding.startswith("utf") else encoding
    found = read(tmp_path / "a.txt", content, drop={0, 3}, edits={2: "é".encode()}, encoding=named)
    assert found.values == [line.encode() for line in lines]
    assert (found.lines, found.input_bytes) == (6, len(content))
    assert found.output == (bom + ending.join(["", "é", " dog ", "last"])).encode(encoding)


def test_bytes_that_do_not_survive_decoding_are_kept(tmp_path):
    twin = b"\x87\x90"
    assert twin.decode("cp932").encode("cp932") != twin
    content = twin + b"\nx\n\x81\ny\n"
    found = read(tmp_path / "a.txt", content, drop={1}, encoding="cp932")
    assert found.values == ["≒".encode(), b"x", Status.BAD, b"y"]
    assert "not valid cp932" in found.problems[3]
    assert found.output == twin + b"\n\x81\ny\n"


def test_utf8_is_judged_as_python_does(tmp_path):
    rng = random.Random(1)
    edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    lines = [
        b"x" * rng.randrange(90) + bytes(rng.choices(edges, k=rng.randint(1, 4)))
        for _ in range(40_000)
    ]
    lines += [chr(point).encode() for point in range(0xE000, 0x110000, 251)]
    valid = [line.decode(errors="ignore").encode() == line for line in lines]
    found = read(tmp_path / "a.txt", b"\n".join(lines))
    assert found.values == [
        line if ok else Status.BAD for line, ok in zip(lines, valid, strict=True)
    ]
    assert list(found.problems) == [at + 1 for at, ok in enumerate(valid) if not ok]
    assert found.output == b"\n".join(lines)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_an_empty_input_is_copied(tmp_path, name):
    found = read(tmp_path / name, b"")
    assert (found.values, found.output) == ([], b"")


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_a_bom_alone_is_no_record(tmp_path, name):
    found = read(tmp_path / name, "\ufeff")
    assert (found.values, found.output) == ([], "\ufeff".encode())


@pytest.mark.parametrize("suffix", ["gz", "zst", "xz"])
def test_compressed_lines_in_several_members(tmp_path, suffix):
    content = PACK[suffix](b"".join(URLS[:999])) + PACK[suffix](b"".join(URLS[999:]))
    path = tmp_path / f"a.txt.{suffix}"
    found = read(path, content, drop={1})
    assert found.blocks > 1 and found.input_bytes == len(content)
    assert found.values == [url[:-1] for url in URLS]
    assert unpack(found.output, suffix) == b"".join(URLS[:1] + URLS[2:])
    if suffix == "zst":
        assert found.output.count(b"\x28\xb5\x2f\xfd") == 1


@pytest.mark.parametrize("suffix", PACK)
def test_compressed_input_written_plain_or_emptied(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    emptied = read(path, PACK[suffix](b"a\n"), drop={0}).output
    assert emptied and unpack(emptied, suffix) == b""
    assert run(source_of(path), compress=False).output == b"a\n"
    assert read(path, emptied).values == []


@pytest.mark.parametrize("suffix", PACK)
def test_an_archive_cut_anywhere_is_refused(tmp_path, suffix):
    packed = PACK[suffix](b"".join(URLS[:9]))
    for size in range(1, len(packed)):
        with pytest.raises(InputError, match=rf"a\.{suffix}, line \d+: .* cut or damaged"):
            read(tmp_path / f"a.{suffix}", packed[:size])


def test_a_cut_archive_names_a_line_shortly_before_the_cut(tmp_path):
    cut = gzip.compress(b"".join(URLS), 1)[:-9000]
    whole_lines = zlib.decompressobj(31).decompress(cut).count(b"\n")
    with pytest.raises(InputError, match="here or further on") as caught:
        read(tmp_path / "a.gz", cut)
    line = int(str(caught.value).split("line ")[1].split(":")[0])
    assert 0 <= whole_lines + 1 - line < (4 << 20) / len(URLS[0])


def test_a_flipped_byte_in_gzip_is_refused(tmp_path):
    packed = bytearray(gzip.compress(b"".join(URLS[:99])))
    packed[200] ^= 1
    with pytest.raises(InputError, match="cut or damaged"):
        read(tmp_path / "a.gz", packed)


def test_a_bomb_is_refused_in_bounded_memory(tmp_path):
    path = tmp_path / "bomb.zst"
    path.write_bytes(PACK["zst"](b"ok\n") + PACK["zst"](b"x" * (1 << 24)) * 4000)
    program = f"""
from maybeset.records.inputs import ReadOptions, discover
try:
    list(discover([{str(path)!r}], ReadOptions())[0].blocks())
finally:
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "line 2: a record is longer than the limit of 128 MiB" in done.stderr
    assert int(done.stdout) * 1024 < 3 * MOST_RECORD_BYTES


def test_a_line_longer_than_a_block(tmp_path):
    lines = [b"a", b"b" * 9_000_000, b"c"]
    assert read(tmp_path / "a.txt", b"\n".join(lines)).values == lines


@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (gzip.compress(b"a\n"), r"\.gz"),
        (PACK["zst"](b"a\n"), r"\.zst"),
        (b"PAR1\x15\x04", "--format parquet"),
        (b"PK\x03\x04", "spreadsheet"),
        ("a\n".encode("utf-16"), "--encoding utf-16"),
        ("a\n".encode("utf-32"), "--encoding utf-32"),
        (b"\x7fELF\0\0\n", "NUL"),
    ],
)
def test_other_data_under_a_plain_name(tmp_path, content, cure):
    with pytest.raises(InputError, match=cure):
        read(tmp_path / "a.txt", content)


def test_a_stalled_pipe_yields_what_has_come():
    reading, writing = os.pipe()
    source = source_of(f"/dev/fd/{reading}")
    blocks = source.blocks()
    os.write(writing, b"a\nb\nunfin")
    assert source.size_bytes is None
    assert list(next(blocks).parse().values) == [b"a", b"b"]
    os.write(writing, b"ished")
    os.close(writing)
    assert [list(block.parse().values) for block in blocks] == [[b"unfinished"]]
    os.close(reading)


@given(st.lists(st.sampled_from(["a", "é" * 9, "\n", "\r\n", "\ufeff"])), st.integers(1, 30))
def test_parts_join_to_what_one_writer_gives(folder, pieces, target):
    path = folder / "a.txt"
    whole = read(path, "".join(pieces), Purpose.COMPARE)
    source, sink = source_of(path), io.BytesIO()
    parts = source.split(target)
    results = [run(part) for part in parts]
    source.join([io.BytesIO(result.output) for result in results], sink)
    assert [value for result in results for value in result.values] == whole.values
    assert sum(part.size_bytes for part in parts) == source.size_bytes
    assert all(part.size_bytes >= target for part in parts[:-1])
    assert len(parts) > 1 or b"\n" not in path.read_bytes()[target:-1]
    assert sink.getvalue() == whole.output


def test_whole_files(tmp_path, small_blocks):
    path, text = tmp_path / "a.md", "# Title\r\n\r\n" + "words\n" * 20
    found = read(path, "\ufeff" + text, whole_files=True)
    assert (found.texts, found.output) == ([text.encode()], path.read_bytes())
    assert found.values == [text.replace("\r", "").encode()]
    assert read(path, text, drop={0}, whole_files=True).output is None
    assert read(path, b"", whole_files=True).output == b""
    edited = read(
        path, text.encode("utf-16"), edits={0: b"new\n"}, whole_files=True, encoding="utf-16"
    )
    assert edited.output == "new\n".encode("utf-16")
    assert list(read(path, b"a\nb\n\xff\n", whole_files=True).problems) == [3]


@pytest.mark.parametrize(
    ("stdin", "options", "format"),
    [
        (b'id,text\n1,"Hello\nRegards\nAnn"\n2,"Other\nRegards\nBob"\n', (), "csv or tsv"),
        (b'\xef\xbb\xbf"id";"text"\r\n1;a\r\n2;"b\r\nc"\r\n', (), "csv or tsv"),
        ('id,título\n1,"Hola ""Ana""\nSaludos"\n'.encode(), (), "csv or tsv"),
        (b'\n[\n  {\n    "a": 1\n  },\n  {\n    "a": 2\n  }\n]\n', (), "json"),
        (b'[{"a": 1},\n{"a": 1},\n{"a": 2}]\n', (), "json"),
        (b'{"id": 1, "text": "a"}\n{"id": 2, "text": "a"}\n', (), "jsonl"),
        (b'{"body": "a"}\n', ("--mode", "substring"), "jsonl"),
    ],
)
def test_a_pipe_of_records_is_not_taken_for_lines(stdin, options, format):
    assert f"pass --format {format} to" in cli.error_of("dedup", *options, stdin=stdin)
    distinct = b"".join(dict.fromkeys(stdin.splitlines(keepends=True)))
    assert cli.run("dedup", *options, "--format", "lines", stdin=stdin).stdout == distinct


@pytest.mark.parametrize(
    "lines",
    [
        b'{"level": "info"}\n{"level": "warning"}\n',
        b'id,text\n1,"a, ""b"""\n',
        b'id,title\n1,Monitor 27" 4K\n',
        b'Good day\tGuten Tag\n"Go, he said\t"Geh, sagte er\n',
        b'Well, then\n"he said\n',
        b"[2024-01-01] started\n{braces}\n",
        b"\n",
    ],
)
def test_a_pipe_whose_lines_are_whole_records_needs_no_format(lines):
    assert cli.run("dedup", stdin=2 * lines).stdout == lines
