import bz2
import gzip
import io
import json
import lzma
import random
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pytest
from support.reading import read, run, source_of

import maybeset as ms
from maybeset.errors import InputError
from maybeset.records.formats.compression import zstd
from maybeset.records.formats.compression.codecs import CountingReader, DamagedError, Unpacked

PACK = {
    "gz": gzip.compress,
    "zst": lambda plain: pa.compress(plain, "zstd", asbytes=True),
    "xz": lzma.compress,
    "bz2": bz2.compress,
}
UNPACK = {
    "gz": gzip.decompress,
    "zst": lambda packed: pa.input_stream(pa.py_buffer(packed), "zstd").read(),
    "xz": lzma.decompress,
    "bz2": bz2.decompress,
}
WORDS = random.Random(1).choices([f"word{number}" for number in range(500)], k=30_000)
LINES = [json.dumps({"text": WORDS[at : at + 10]}).encode() + b"\n" for at in range(0, 30_000, 10)]
each_codec = pytest.mark.parametrize("suffix", PACK)


@each_codec
def test_written_back_alike_at_any_workers(tmp_path, suffix):
    (path := tmp_path / f"a.jsonl.{suffix}").write_bytes(PACK[suffix](b"".join(LINES)) * 2)
    for workers in 1, 4:
        ms.dedup(path, tmp_path / str(workers), workers=workers)
    packed = (tmp_path / "1" / path.name).read_bytes()
    assert UNPACK[suffix](packed) == b"".join(LINES)
    assert packed == (tmp_path / "4" / path.name).read_bytes()


@each_codec
def test_a_higher_level_gives_a_smaller_file(tmp_path, suffix):
    path, plain = tmp_path / f"a.txt.{suffix}", b"".join(LINES)
    low, high = (read(path, PACK[suffix](plain), compression_level=n).output for n in (1, 9))
    assert len(high) < len(low) and UNPACK[suffix](high) == plain
    with pytest.raises(ValueError, match="--compression-level must be from"):
        source_of(path, compression_level=23)


@each_codec
def test_a_damaged_second_member_is_not_the_end(tmp_path, suffix):
    member = PACK[suffix](b"a\n")
    with pytest.raises(InputError, match="cut or damaged"):
        read(tmp_path / f"a.{suffix}", member + b"?" + member[1:])
    assert read(tmp_path / f"a.{suffix}", member + bytes(8) + member).values == [b"a", b"a"]


@pytest.mark.parametrize("suffix", [*PACK, "parquet"])
def test_an_empty_file_is_a_cut_one(tmp_path, suffix):
    with pytest.raises(InputError, match=f"a.{suffix} is empty"):
        read(tmp_path / f"a.{suffix}", b"")


@each_codec
def test_an_empty_stream_is_a_cut_one(suffix):
    with pytest.raises(InputError, match="it is empty"):
        run(source_of("/dev/null", format=f"lines.{suffix}"))


def test_the_longest_zstd_window():
    found = run(source_of(Path(__file__).parent / "samples/long_window.jsonl.zst"))
    assert found.values and not found.problems
    assert UNPACK["zst"](found.output).count(b"\n") == len(found.values)


def test_another_reader_notices_any_flipped_bit_in_our_zstd(tmp_path):
    packed = read(tmp_path / "a.txt.zst", PACK["zst"](b"".join(LINES))).output
    for at in range(100, len(packed), len(packed) // 20):
        with pytest.raises(OSError):
            UNPACK["zst"](packed[:at] + bytes([packed[at] ^ 4]) + packed[at + 1 :])


@each_codec
def test_a_blocklist_reads_the_same_codecs(tmp_path, suffix):
    (tmp_path / f"list.txt.{suffix}").write_bytes(PACK[suffix](b"bad.example\n"))
    listed = ms.Blocklist.build(tmp_path)
    assert "bad.example" in listed and "good.example" not in listed


def test_a_small_file_makes_a_small_batch(tmp_path):
    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a\n"))
    batch = next(source_of(path).blocks()).parse()
    assert batch.values.data.base.nbytes <= batch.size_bytes < 1000


@pytest.mark.parametrize("piece_bytes", [1, 7, 1 << 20])
def test_zstd_is_whole_only_between_frames(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(zstd, "_PIECE_BYTES", piece_bytes)
    texts = [b"raw\n", b"", b"x" * 300_000 + b"\n", b"", b"", LINES[0]]
    frames = [PACK["zst"](text) for text in texts]
    frames[1] = b"\x5a\x2a\x4d\x18\x03\0\0\0abc"  # Skippable.
    frames[3] = b"\0"
    frames[5] = read(tmp_path / "a.txt.zst", frames[5]).output  # With a checksum.
    ends, stored = list(accumulate(map(len, frames))), b"".join(frames)
    for size in range(1, len(stored) + 1):
        unpacked = Unpacked(CountingReader(io.BytesIO(stored[:size]), None), "zstd")
        if size in ends:
            assert unpacked.readall() == b"".join(texts[: ends.index(size) + 1])
        else:
            with pytest.raises(DamagedError, match="ends too early"):
                unpacked.readall()


def test_a_zstd_file_does_not_depend_on_those_before_it(tmp_path):
    sizes = [3000, 1, 500, 3000]
    packed = [read(tmp_path / "a.txt.zst", PACK["zst"](b"".join(LINES[:n]))).output for n in sizes]
    assert packed[0] == packed[3]


def test_a_zstd_dictionary_is_named(tmp_path):
    import zstandard

    lines = [b'{"text": "line %d"}\n' % number for number in range(500)]
    packer = zstandard.ZstdCompressor(dict_data=zstandard.train_dictionary(1000, lines))
    with pytest.raises(InputError, match=r"a\.jsonl\.zst: .*zstd -d -D"):
        read(tmp_path / "a.jsonl.zst", packer.compress(b"".join(lines)))
