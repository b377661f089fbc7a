"""Small files that are judged together come out as they do one by one."""

import gzip
import json

import pyarrow as pa
import pytest
from support.corpora import contents, documents, write_jsonl
from support.engines import as_streamed, on_engine

import maybeset as ms
from maybeset.corpus.run import file_tasks
from maybeset.records.formats.json import bundles as bundling

ODD = {
    b"": "empty",
    b'{"text": "blank line"}\n\n{"text": "blank line"}\n': "blank",
    b'{"text": "crlf"}\r\n{"text": "crlf"}\r\n': "crlf",
    b'{"text": "cr"}\r{"text": "cr"}\r': "cr",
    b'\xef\xbb\xbf{"text": "bom"}\n': "bom",
    b'{"text": "unended"}\n{"text": "unended"}': "unended",
    b'{"text": "unended"}\n{"text": "last"}': "unended-kept",
    b'{"text": null}\n{"text": ""}\n': "null",
    b'{\n "text": "pretty"\n}\n': "pretty",
    b'[{"text": "held"}, {"text": "held"}]\n': "array",
    b'[{"text": "listed"}, {"text": "listed"}]\n': "array",
    b'{"text": "cut\n': "bad",
    b'{"other": 1}\n': "absent",
}


@pytest.fixture
def corpus(tmp_path):
    (folder := tmp_path / "in").mkdir()
    texts = documents(0, 300)
    for at in range(0, len(texts), 3):
        records = [{"id": at, "text": texts[at]}, *({"text": t} for t in texts[at + 1 : at + 3])]
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        suffix, stored = [
            ("", lines),
            ("", lines[:-1]),
            (".gz", gzip.compress(lines)),
            (".zst", pa.compress(lines, "zstd", asbytes=True)),
        ][at % 4]
        (folder / f"{at:03}.jsonl{suffix}").write_bytes(stored)
    for at, (stored, name) in enumerate(ODD.items()):
        (folder / f"{20 * at + 10:03}-{name}.jsonl").write_bytes(stored)
    return folder


@pytest.fixture
def bundles(monkeypatch):
    """The number of files in each that is made."""
    sizes, parse = [], bundling.parse_together

    def counting(files):
        if parsed := parse(files):
            sizes.append(len(files))
        return parsed

    monkeypatch.setattr(bundling, "parse_together", counting)
    return sizes


@pytest.mark.parametrize("mode", ["exact", "near", "paragraph", "substring"])
def test_every_file_is_as_streaming_writes_it(tmp_path, corpus, bundles, mode):
    against = write_jsonl(tmp_path / "reference.jsonl", documents(0, 300)[100:120])
    options = {"mode": mode, "against": against, "on_error": "skip", "workers": 3}
    report = as_streamed("sharded", tmp_path, corpus, ms.dedup, **options)
    assert 0 < report["in_reference"] < report["removed"] and report["skipped"] == 2
    assert sum(bundles) > 90


def test_decontamination_and_a_dry_run_from_the_spool(tmp_path, corpus, bundles, monkeypatch):
    monkeypatch.setattr(file_tasks, "task_bytes", lambda *given: 1)
    options = {"against": write_jsonl(tmp_path / "items.jsonl", documents(0, 300)[::50])}
    report = as_streamed("sharded", tmp_path, corpus, ms.decontaminate, on_error="skip", **options)
    assert report["benchmarks"][0]["leaked"] == 6
    options = {"mode": "paragraph", "dry_run": True, "on_error": "keep"}
    assert as_streamed("sharded", tmp_path, corpus, ms.dedup, **options)["edited"] and bundles


def test_a_bad_record_is_named_by_its_own_file(tmp_path, corpus):
    with pytest.raises(ms.MaybesetError, match=r"230-bad\.jsonl, line 1: not valid JSON"):
        on_engine("sharded", ms.dedup, corpus, tmp_path / "out")


def test_a_state_knows_each_file_of_a_bundle(tmp_path, corpus, bundles):
    options = {"state": tmp_path / "state", "on_error": "keep", "mode": "paragraph"}
    first = on_engine("sharded", ms.dedup, corpus, tmp_path / "out", **options)
    written, made = contents(tmp_path / "out"), len(bundles)
    assert on_engine("sharded", ms.dedup, corpus, tmp_path / "out", **options) == first
    assert contents(tmp_path / "out") == written and len(bundles) == made > 0
