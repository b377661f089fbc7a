import io
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import read, run, source_of
from support.s3_server import bucket, s3_port  # noqa: F401

from maybeset.errors import InputError
from maybeset.integrations import parquet
from maybeset.records.contract import ReadOptions
from maybeset.records.inputs import discover

LOGS = {"Delta": "_delta_log/0.json", "Iceberg": "metadata/1-a.metadata.json"}


def names(*inputs):
    return [source.output_name for source in discover(inputs, ReadOptions())]


def test_every_command_finds_the_same_files(tmp_path):
    for name in "a.parq", "metadata/b.pq":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"text": ["x"], "name": [name]}), tmp_path / name)
    (tmp_path / "metadata/again").symlink_to(tmp_path)
    found = parquet.find(tmp_path, "text", ["x"])["name"].to_pylist()
    assert names(tmp_path) == found == ["a.parq", "metadata/b.pq"]
    assert run(source_of(tmp_path / "a.parq")).values == [b"x"]


@pytest.mark.parametrize("kind", LOGS)
def test_a_table_with_a_log_is_refused(tmp_path, bucket, kind):  # noqa: F811
    for name in LOGS[kind], "data/a.parquet":
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        pq.write_table(pa.table({"text": ["x"]}), tmp_path / "t" / name)
        bucket.put(f"in/t/{name}", b"x")
    for part in "", "t", "t/data", "t/**/*.parquet", "t/data/*.parquet":
        for given in f"{tmp_path}/{part}", bucket.url(f"in/{part}"):
            with pytest.raises(InputError, match=f"/t is an? {kind} table"):
                names(given)
    with pytest.raises(InputError, match=kind):
        parquet.find(tmp_path, "text", ["x"])
    assert names(tmp_path / "t/data/a.parquet") == ["a.parquet"]


@pytest.mark.parametrize(
    ("name", "way_out"),
    [("a.tar.gz", "tar -xf"), ("a.tgz", "tar -xf"), ("a.zip", "unpack"), ("a.warc.gz", ".wet")],
)
def test_what_is_not_read_is_refused_by_its_name(tmp_path, name, way_out):
    (tmp_path / name).write_text("x")
    (tmp_path / "b.jsonl").write_text("{}")
    for given in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match=f"{name} is a .*{way_out}"):
            names(given)


def test_what_is_not_read_is_refused_by_its_content(tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.jsonl"))
    with pytest.raises(InputError, match="is a tar archive"):
        read(tmp_path / "a.jsonl.gz", packed.getvalue())
    with pytest.raises(InputError, match="--format wet"):
        read(tmp_path / "a", "WARC/1.0\r\nWARC-Type: conversion\r\n")


@pytest.mark.parametrize("name", ["a b", "été", "12%3A30", "part[1-3]", "a+b#c", "50%"])
def test_remote_names(bucket, name):  # noqa: F811
    bucket.put(f"{name}/{name}.txt", b"x\n")
    for given in name, f"{name}/", f"{name}/{name}.txt":
        source = source_of(bucket.url(given))
        assert source.name == f"s3://{bucket.name}/{name}/{name}.txt"
        assert run(source_of(source.location)).values == [b"x"]


def test_escapes_and_globs_count_where_nothing_has_that_name(bucket, tmp_path):  # noqa: F811
    for key in "a b/1.txt", "a b/2.txt", "a b/4.txt":
        bucket.put(key, b"x\n")
    assert names(bucket.url("a%20b/[1-3].txt")) == ["1.txt", "2.txt"]
    (tmp_path / "é b.txt").write_text("x")
    assert names(tmp_path.as_uri()) == names((tmp_path / "é b.txt").as_uri()) == ["é b.txt"]


def test_folder_markers_hide_no_files(bucket):  # noqa: F811
    for marker in "in", "in_$folder$", "in/day", "in/day_$folder$", "in/day/", "empty.txt":
        bucket.put(marker, b"")
    bucket.put("in/day/a.jsonl", b"{}\n")
    assert names(bucket.url("in")) == names(bucket.url("in/")) == ["day/a.jsonl"]
    assert names(bucket.url("empty.txt")) == ["empty.txt"]


@pytest.mark.parametrize(
    ("given", "count"), [("", 4), ("*", 4), ("**", 4), ("**/*.py", 2), ("sub", 1), (".git", 0)]
)
def test_whole_files_says_how_many_hidden_ones_it_left_out(tmp_path, caplog, given, count):
    for name in "a.py", ".env", ".git/config", ".git/hooks/b.py", "sub/c.py", "sub/.d.py":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    for path in f"{tmp_path}/{given}", f"file://{tmp_path}/{given}":
        caplog.clear()
        discover([path], ReadOptions(whole_files=True))
        assert f"hidden files left out: {count}." in caplog.text if count else not caplog.text
