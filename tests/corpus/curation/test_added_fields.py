"""Each format takes the new fields, and keeps every other byte."""

import csv
import gzip
import io
import json
import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

import maybeset as ms


def counted(tmp_path, name, data, **options):
    (tmp_path / name).write_bytes(data)
    ms.dedup(tmp_path / name, tmp_path / "out", **{"count_field": "n"} | options)
    return (tmp_path / "out" / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        (
            "a.jsonl",
            '\ufeff{ "text" : "é" , "x": 1.50 } \r\n\r\n{"text":"é"}\r\n{"text":"b","m":{"n":7}}',
            '\ufeff{ "text" : "é" , "x": 1.50,"n":2 } \r\n\r\n{"text":"b","m":{"n":7},"n":1}',
        ),
        (
            "a.jsonl",
            '{"n": 9, "text": "a"}\n{"text": "b", "n": null}\n{"text":"a"}\n{"n":2.0,"text":"b"}\n',
            '{"n": 10, "text": "a"}\n{"text": "b", "n": 3}\n',
        ),
        (
            "a.json",
            '[\n  {\n    "text": "a"\n  },\n  {\n    "text": "a"\n  },\n  {"text": "b"}\n]\n',
            '[\n  {\n    "text": "a","n":2\n  },\n  {"text": "b","n":1}\n]\n',
        ),
        (
            "a.csv",
            '\ufeffExport\r\n\r\nid;Text\r\n1;"é\r\n;"\r\n\r\n2;"é\r\n;"\r\n3;b',
            '\ufeffExport\r\n\r\nid;Text;n\r\n1;"é\r\n;";2\r\n\r\n3;b;1',
        ),
        (
            "a.csv",
            "\ufefftext,x,y\na\nb,1\nc,1,2,,\n",
            "\ufefftext,x,y,n\na,,,1\nb,1,,1\nc,1,2,1,,\n",
        ),
        ("a.csv", 'text,x,N\na\na,1,"4"\nb,1,\nc,,NA\n', "text,x,N\na,,5\nb,1,1\nc,,1\n"),
        ("a.csv", "id, text\n1, a\n2, a\n", "id, text, n\n1, a, 2\n"),
        ("a.csv", 'text\na, "b"\n"c,d"\ne\n', 'text,n\n"a, ""b""",1\n"c,d",1\ne,1\n'),
        ("a.csv", "id,text\r1,a\r2,a\r", "id,text,n\r1,a,2\r"),
        ("a.csv", "id,text", "id,text,n"),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb"c\n3\t"a\n', 'id\ttext\tn\n1\t"a\t2\n2\tb"c\t1\n'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_the_rest_of_a_text_file_stays(tmp_path, name, given, expected, encoding):
    written = counted(tmp_path, name, given.encode(encoding), encoding=encoding)
    assert written.decode(encoding) == expected


def test_an_empty_object_and_an_unreadable_record(tmp_path):
    given = b'{ }\n{"a": 1, "b": 2}\nbroken {\n'
    written = counted(tmp_path, "a.jsonl", given, field=["a", "b"], annotate=True, on_error="keep")
    empty, _, broken = written.splitlines()
    assert empty == b'{"is_duplicate":false,"cluster_id":0,"cluster_size":1,"n":1 }'
    assert broken == b"broken {"


def test_an_edit_and_a_count_go_together(tmp_path):
    line = "This line is long enough to be cut."
    given = f'id,text\n1,{line}\n2,"{line}\nB"\n'.encode()
    written = counted(tmp_path, "a.csv.gz", gzip.compress(given), mode="paragraph")
    assert gzip.decompress(written).decode() == f'id,text,n\n1,{line},1\n2,"B",1\n'
    given = f'text\n"{line}\nA, b"\n{line}\nC, d\n'.encode()
    written = counted(tmp_path, "b.csv", given, mode="substring", min_words=5).decode()
    assert written == f'text,n\n"{line}\nA, b",1\n"C, d",1\n'
    given = f"text\n{line}\n{line} C, d.\n".encode()
    written = counted(tmp_path, "c.csv", given, mode="substring", min_words=5).decode()
    assert written == f'text,n\n{line},1\n"C, d.",1\n'


@pytest.mark.parametrize("seed", range(10))
def test_any_csv_reads_back_with_its_new_columns(tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        [
            "x" + "".join(rng.choices('a,"\n é', k=rng.randrange(3)))
            for _ in range(rng.randint(1, 3))
        ]
        for _ in range(60)
    ]
    csv.writer(file := io.StringIO()).writerows([["text", "b", "c"], *rows])
    written = counted(tmp_path, "a.csv", file.getvalue().encode(), annotate=True, count_field=None)
    header, *found = csv.reader(io.StringIO(written.decode(), newline=""))
    texts = [row[0] for row in rows]
    assert header == ["text", "b", "c", "is_duplicate", "cluster_id", "cluster_size"]
    for at, (row, own) in enumerate(zip(rows, found, strict=True)):
        first = texts.index(row[0])
        marks = [json.dumps(first != at), str(first), str(texts.count(row[0]))]
        assert own == [*row, "", ""][:3] + marks


def test_wet_records_get_headers(tmp_path):
    page = b"WARC/1.0\r\nWARC-Type: conversion\r\n%bContent-Length: 2\r\n\r\n%b\n\r\n\r\n"
    given = page % (b"", b"a") + page % (b"n: 4\r\n", b"b") + page % (b"", b"b")
    found = ArchiveIterator(io.BytesIO(counted(tmp_path, "a.warc.wet", given)))
    pages = [(record.rec_headers["n"], record.content_stream().read()) for record in found]
    assert pages == [("1", b"a\n"), ("5", b"b\n")]


def test_parquet_keeps_its_types_and_codec_and_every_reader_sees_the_columns(tmp_path):
    moments = pd.date_range("2024-01-01", periods=3, tz="Europe/Paris")
    frame = pd.DataFrame({"text": list("aba"), "kind": pd.Categorical(list("xyx")), "at": moments})
    frame.to_parquet(tmp_path / "a.parquet", compression="zstd")
    ms.dedup(tmp_path / "a.parquet", tmp_path / "out", annotate=True)
    out, marks = (
        tmp_path / "out/a.parquet",
        {"is_duplicate": [False, False, True], "cluster_id": [0, 1, 0], "cluster_size": [2, 1, 2]},
    )
    pd.testing.assert_frame_equal(pd.read_parquet(out), frame.assign(**marks))
    assert pl.read_parquet(out).select(*marks).to_dict(as_series=False) == marks
    assert duckdb.read_parquet(str(out)).sum("cluster_size").fetchall() == [(5,)]
    assert pq.read_metadata(out).row_group(0).column(5).compression == "ZSTD"
    with pytest.raises(ms.InputError, match="it has 'is_duplicate' already"):
        ms.dedup(out, tmp_path / "again", annotate=True)


def test_sparks_own_schema_lists_the_new_column(tmp_path):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    about = {"type": "struct", "fields": [{"name": "text", "type": "string"}]}
    table = pa.table({"text": ["a"]}, metadata={key: json.dumps(about)})
    pq.write_table(table, tmp_path / "a.parquet")
    ms.dedup(tmp_path / "a.parquet", tmp_path / "out", count_field="n")
    listed = json.loads(pq.read_metadata(tmp_path / "out/a.parquet").metadata[key])["fields"]
    assert [(field["name"], field["type"]) for field in listed] == [
        ("text", "string"),
        ("n", "long"),
    ]


@pytest.mark.parametrize("kind", [pa.int32(), pa.float64(), pa.string()])
def test_a_column_of_counts_keeps_its_place_and_type(tmp_path, kind):
    table = pa.table({"n": pa.array([2, None, 3]).cast(kind), "text": list("aba")})
    pq.write_table(table, tmp_path / "a.parquet")
    ms.dedup(tmp_path / "a.parquet", tmp_path / "out", count_field="n")
    expected = pa.table({"n": pa.array([5, 1]).cast(kind), "text": list("ab")})
    assert pq.read_table(tmp_path / "out/a.parquet") == expected


def test_a_saved_data_set_loads_with_its_new_column(tmp_path):
    import datasets

    datasets.Dataset.from_dict({"text": list("aba")}).save_to_disk(tmp_path / "in")
    ms.dedup(tmp_path / "in", tmp_path / "out", count_field="n")
    assert datasets.load_from_disk(tmp_path / "out").to_dict() == {"text": ["a", "b"], "n": [2, 1]}


@pytest.mark.parametrize(
    ("name", "given", "options", "message"),
    [
        ("a.txt", b"a\n", {}, "read as plain lines, so it can take no field"),
        ("a.md", b"a\n", {"whole_files": True}, "read as a whole, so it can take no field"),
        ("a.csv", b"a\n", {"header": False}, "has no header"),
        ("a.csv", b"text,Cluster ID\n", {"annotate": True}, "it has 'cluster_id' already"),
        ("a.jsonl", b'["a"]\n', {"field": "[]"}, "not objects"),
    ],
)
def test_what_can_carry_no_field_is_refused(tmp_path, name, given, options, message):
    with pytest.raises(ms.InputError, match=message):
        counted(tmp_path, name, given, **options)
