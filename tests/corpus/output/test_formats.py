"""Whole runs over each format and over S3. tests/records has the readers in detail."""

import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.corpora import contents, documents, read_jsonl, reference, sentence, write_shards
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms


@pytest.mark.parametrize("mode", ["exact", "ngram"])
def test_one_run_spans_formats(tmp_path, mode):
    texts = documents(7, 240)
    write_shards(tmp_path / "in", texts[:80], 1)
    table = pa.table({"id": range(80), "text": texts[80:160]}, metadata={"owner": "me"})
    pq.write_table(table, tmp_path / "in/1.parquet", compression="zstd")
    with open(tmp_path / "in/2.csv", "w", newline="", encoding="utf-8-sig") as file:
        rows = [["Export"], [], ["ID", "Text"], *enumerate(texts[160:])]
        csv.writer(file, delimiter=";").writerows(rows)
    ms.dedup(tmp_path / "in", tmp_path / "out", mode=mode)

    written = pq.read_table(tmp_path / "out/1.parquet")
    assert written.schema.equals(table.schema, check_metadata=True)
    with open(tmp_path / "out/2.csv", newline="", encoding="utf-8-sig") as file:
        left = list(csv.reader(file, delimiter=";"))
    assert left[:3] == rows[:3]
    kept = [record["text"] for record in read_jsonl(tmp_path / "out/00.jsonl")]
    kept += written["text"].to_pylist() + [text for _, text in left[3:]]
    assert kept == reference(texts, mode)


def test_chats_under_one_system_prompt_are_kept(tmp_path):
    rng = random.Random(0)
    system = {"role": "system", "content": sentence(rng, 600)}
    said = [sentence(rng, 25), sentence(rng, 25)]
    chats = [[system, {"role": "user", "content": text}] for text in (*said, said[0] + "!")]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"m": chat}) + "\n" for chat in chats))
    for field in ("m", "m[].content"):
        ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", mode="near", field=field)
        assert [record["m"] for record in read_jsonl(tmp_path / "out/in.jsonl")] == chats[:2]


def test_another_encoding_is_kept(tmp_path):
    (tmp_path / "in.txt").write_bytes("été\nhiver\nété\n".encode("latin-1"))
    assert "--encoding" in cli.error_of("dedup", tmp_path / "in.txt")
    done = cli.run("dedup", tmp_path / "in.txt", "--encoding", "latin-1")
    assert done.stdout == "été\nhiver\n".encode("latin-1")


def test_remote_inputs_and_output(tmp_path, bucket, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, data in contents(write_shards(tmp_path / "in", documents(8, 90), 3)).items():
        bucket.put(f"in/{name}", data)
    ms.dedup(tmp_path / "in", tmp_path / "out", mode="paragraph")
    with_password = bucket.url("out").replace("s3://", "s3://testing:hunter2@")
    for _ in range(2):
        done = cli.run("dedup", bucket.url("in"), "-o", with_password, "--mode", "paragraph")
    stored = {path.removeprefix("out/"): bucket.get(path) for path in bucket.paths()}
    for name, data in contents(tmp_path / "out").items():
        assert stored[name] == data
    assert b"hunter2" not in b"".join([done.stderr, *stored.values()])
    assert contents(tmp_path / "cache") == {}

    assert "within the input" in cli.error_of("dedup", bucket.url("in"), "-o", bucket.url("in/x"))
    bucket.put("mine/00.jsonl", b"mine")
    assert "exists" in cli.error_of("dedup", bucket.url("in"), "-o", bucket.url("mine"))
    assert bucket.get("mine/00.jsonl") == b"mine"
