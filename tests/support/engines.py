"""Runs one job on two engines, and requires the same report and the same bytes in every file."""

import csv
import gzip
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maybeset.corpus.run import launch
from support.corpora import documents, results, write_jsonl


def on_engine(name, function, *arguments, **options):
    """`name` is streaming, sharded or ray."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "streams", lambda job: name == "streaming")
        return function(*arguments, engine="ray" if name == "ray" else "local", **options)


def as_streamed(name, tmp_path, inputs, function, *, only_there=None, **options):
    """Both write to one path, since the report names it."""
    outcomes = []
    for engine, more in ("streaming", {}), (name, only_there or {}):
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        report = on_engine(engine, function, inputs, tmp_path / "runs/out", **options | more)
        outcomes.append((report, results(tmp_path / "runs/out")))
    (expected, theirs), (report, ours) = outcomes
    assert report == expected and ours.keys() == theirs.keys()
    assert [file for file in ours if ours[file] != theirs[file]] == []
    return report


def write_mixed(tmp_path):
    """Every format, an empty file, and one large enough for Ray to split."""
    texts, folder = documents(0, 1500), tmp_path / "in"
    write_jsonl(folder / "a.jsonl", [*texts[:900], "", None])
    write_jsonl(folder / "b/empty.jsonl", [])
    packed = write_jsonl(tmp_path / "c.jsonl", texts[900:1100], "c").read_bytes()
    (folder / "c.jsonl.gz").write_bytes(gzip.compress(packed))
    with open(folder / "d.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts[1100:1300])])
    pq.write_table(pa.table({"text": texts[1300:]}), folder / "e.parquet")
    (folder / "f.txt").write_text("\n".join(texts[:50]))
    return folder
