"""The Ray engine beside the local one. test_ray.py runs this file, with loopback alone."""

import csv
import gzip
import json
import os
import random
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from maybeset.corpus.cluster import mesh
from ray.cluster_utils import Cluster
from support import cli, references
from support.corpora import (
    contents,
    documents,
    read_jsonl,
    results,
    texts_in,
    write_jsonl,
    write_shards,
)
from support.near import families, prose, records_in_parts, window
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.filter_files import building, parts
from maybeset.filter_files.reading import KeyReader
from maybeset.integrations.ray import drop_duplicates
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.inputs import discover

NODE = {"num_cpus": 1, "object_store_memory": 300 << 20}


@pytest.fixture(scope="module", autouse=True)
def cluster(s3_port):  # noqa: F811
    """Its workers inherit the settings for the S3 server."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run test_ray.py instead"
    started = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    started.add_node(**NODE)
    ray.init(started.address, log_to_driver=False)
    yield started
    ray.shutdown()
    started.shutdown()


def as_locally(tmp_path, inputs, function=ms.dedup, *, on_ray=None, **options):
    """Runs both engines, and requires the same report and the same bytes in every file."""
    expected = function(inputs, tmp_path / "local", **options)
    assert function(inputs, tmp_path / "ray", engine="ray", **options | (on_ray or {})) == expected
    ours, theirs = contents(tmp_path / "ray"), contents(tmp_path / "local")
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []
    return expected


@pytest.fixture
def mixed(tmp_path):
    """Every format, an empty file, and one large enough to be split."""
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


@pytest.mark.parametrize("mode", ["exact", "paragraph", "ngram", "near"])
def test_every_file_is_as_the_local_engine_writes_it(tmp_path, mixed, mode):
    against = write_jsonl(tmp_path / "reference.jsonl", documents(0, 1500)[100:160])
    report = as_locally(tmp_path, mixed, mode=mode, against=against, workers=4)
    assert 0 < report["removed"] < report["records"]


@pytest.mark.parametrize("mode", ["ngram", "near"])
def test_rows_that_take_several_hops_and_little_memory(tmp_path, mixed, monkeypatch, mode):
    monkeypatch.setattr(mesh, "FAN", 2)
    assert as_locally(tmp_path, mixed, mode=mode, memory="1MB", workers=4)["removed"]


@pytest.mark.parametrize("mode", references.EXPECTED)
def test_matches_of_the_reference_are_counted_apart(tmp_path, mode):
    corpus, against = references.write_case(tmp_path)
    report = ms.dedup(corpus, against=against, mode=mode, dry_run=True, engine="ray", workers=4)
    assert references.counts_of(report) == references.EXPECTED[mode]


def test_absent_fields_and_unreadable_records(tmp_path):
    (corpus := tmp_path / "in").mkdir()
    item = documents(3, 1)[0].replace("\n", " ")
    (corpus / "a.json").write_text(json.dumps([{"q": item}, *[{"q": "x"}] * 500], indent=1))
    (corpus / "b.jsonl").write_text(json.dumps({"q": "y", "hint": "z"}) + f'\n{{"q": "{item}\n')
    options = {"on_error": "keep", "workers": 4}
    assert as_locally(tmp_path / "1", corpus, field=["q", "hint"], **options)["removed"] == 499
    with pytest.raises(ms.MaybesetError, match="no record has the field 'hnit'"):
        ms.dedup(corpus, tmp_path / "typo", field=["q", "hnit"], engine="ray", **options)
    assert not list(tmp_path.glob("typo/*.json*"))
    against = write_jsonl(tmp_path / "items.jsonl", [item])
    report = as_locally(tmp_path / "2", corpus, ms.decontaminate, against=against, **options)
    assert (report["removed"], report["skipped"]) == (1, 1)


def test_objects_do_not_grow_with_the_square_of_the_lanes():
    shape = mesh.Mesh(50_000, 0)._shape
    assert shape.radix**shape.hops < 55_000 and shape.radix * shape.hops < 128


def test_a_split_parquet_file_keeps_its_rows(tmp_path):
    table = pa.table({"id": range(2000), "text": documents(1, 2000)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=100)
    for engine in "local", "ray":
        ms.dedup(tmp_path / "in.parquet", tmp_path / engine, mode="paragraph", engine=engine)
    assert pq.read_table(tmp_path / "ray/in.parquet") == pq.read_table(
        tmp_path / "local/in.parquet"
    )


def test_whole_files_that_go_leave_no_file(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in enumerate(["one", "two", "one"]):
        (tmp_path / f"in/{name}.md").write_text(text)
    assert as_locally(tmp_path, tmp_path / "in", whole_files=True)["removed"] == 1


def test_decontamination(tmp_path, mixed):
    against = write_jsonl(tmp_path / "benchmark.jsonl", documents(0, 1500)[::100])
    assert as_locally(tmp_path, mixed, ms.decontaminate, against=against)["benchmarks"][0]["hits"]
    with pytest.raises(ms.MaybesetError, match="no item of 8 words"):
        ms.decontaminate(mixed, dry_run=True, against=write_jsonl(against, ["a"]), engine="ray")


def test_chains_end_as_locally_at_any_worker_count(tmp_path):
    long = prose("chain", 5000)
    texts = families(40) + [window(long, start, 200) for start in range(0, 4800, 12)]
    random.Random(0).shuffle(texts)
    write_shards(tmp_path / "in", texts, 5)
    for workers in 1, 5:
        report = as_locally(tmp_path, tmp_path / "in", mode="near", workers=workers)
    assert 200 < report["removed"] < len(texts) - 200


def test_parts_match_on_their_own_as_locally(tmp_path):
    records = records_in_parts(600)
    table = pa.table(dict(zip("abc", zip(*records, strict=True), strict=True)))
    short = pa.table({name: ["x"] for name in "abc"})
    (tmp_path / "in").mkdir()
    for name, rows in enumerate([table[:300], table[300:], short]):
        pq.write_table(rows, tmp_path / f"in/{name}.parquet")
    report = as_locally(tmp_path, tmp_path / "in", mode="near", field=["a", "b", "c"], workers=3)
    assert 100 < report["removed"] < 500

    dataset = ray.data.from_arrow([table[:300], table[300:], short])
    blocks = drop_duplicates(dataset, ["a", "b", "c"], mode="near").to_arrow_refs()
    assert pa.concat_tables(ray.get(blocks)) == pq.read_table(tmp_path / "local")


def test_boilerplate_hides_no_duplicate(tmp_path):
    boilerplate = prose("boilerplate", 150)
    crowd = [f"{boilerplate} {prose(number, 30)}" for number in range(5000)]
    copies = [f"{window(text, 0, 168)} {prose(text, 12)}" for text in crowd[::10]]
    write_jsonl(tmp_path / "in.jsonl", crowd + copies)
    for workers in 1, 3:
        out = tmp_path / str(workers)
        ms.dedup(tmp_path / "in.jsonl", out, mode="near", engine="ray", workers=workers)
    assert results(tmp_path / "1") == results(out)
    kept = texts_in(out)
    assert kept[:5000] == crowd and len(kept) <= 5005


@pytest.mark.parametrize("on_error", ["keep", "skip"])
def test_bad_records_in_a_split_file_are_listed_by_line(tmp_path, on_error):
    (tmp_path / "in.jsonl").write_bytes(b'{"text": "a"}\n\noops\n' * 150)
    assert as_locally(tmp_path, tmp_path / "in.jsonl", on_error=on_error)["unreadable"] == 150


def test_the_first_bad_record_stops_the_run_and_the_last_output_stays(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["old"])
    ms.dedup(path, tmp_path / "out", engine="ray")
    before = contents(tmp_path / "out")
    path.write_bytes((b'{"text": "a"}\n' * 700 + b"{\n") * 2)
    with pytest.raises(ms.MaybesetError, match=r"in\.jsonl, line 701: .*--on-error"):
        ms.dedup(path, tmp_path / "out", engine="ray")
    assert contents(tmp_path / "out") == before


def test_an_input_that_changes_between_the_passes_is_an_error(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "a"])

    def change(progress):
        if progress.done_bytes:
            write_jsonl(path, ["a", "b"])

    with pytest.raises(ms.MaybesetError, match="changed while"):
        ms.dedup(path, tmp_path / "out", engine="ray", progress=change)
    assert contents(tmp_path / "out") == {}


def test_an_output_that_a_node_cannot_see_is_an_error(tmp_path):
    def hide(progress):
        (tmp_path / "out").rename(tmp_path / "elsewhere")

    path = write_jsonl(tmp_path / "in.jsonl", ["a"])
    with pytest.raises(ms.MaybesetError, match="storage that all nodes share"):
        ms.dedup(path, tmp_path / "out", engine="ray", progress=hide)


def test_a_dry_run_writes_the_evidence_alone(tmp_path, mixed):
    report = as_locally(tmp_path, mixed, dry_run=True)
    assert ms.dedup(mixed, dry_run=True, engine="ray") == report


def test_remote_input_and_output(tmp_path, bucket):  # noqa: F811
    texts = documents(2, 400)
    for name, own in ("a.jsonl", texts[:350]), ("b.jsonl", texts[350:]):
        bucket.put(f"in/{name}", write_jsonl(tmp_path / name, own).read_bytes())
    ms.dedup(bucket.url("in"), tmp_path / "local", mode="paragraph")
    for _ in range(2):
        ms.dedup(bucket.url("in"), bucket.url("out"), mode="paragraph", engine="ray")
    stored = [path for path in bucket.paths() if path.startswith("out/") and path[-1] != "/"]
    ours = {path[4:]: bucket.get(path) for path in stored if "outputs.json" not in path}
    assert ours == contents(tmp_path / "local")


def test_the_command_joins_a_cluster(tmp_path, cluster):
    write_jsonl(tmp_path / "in.jsonl", ["a", "b", "a"])
    arguments = "dedup", "in.jsonl", "-o", "out", "--engine", "ray"
    done = cli.run(*arguments, "--ray-address", cluster.address, cwd=tmp_path)
    assert done.stdout == b"" and done.stderr.startswith(b"3 records in 1 file")
    assert read_jsonl(tmp_path / ".maybeset/out/removed.log")[0]["duplicate_of"]["row"] == 1


def reader_of(path, **options):
    return KeyReader(discover([path], ReadOptions(Purpose.KEYS)), **options)


@pytest.mark.parametrize("kind", ["bloom", "classic", "counting", "cuckoo"])
def test_a_filter_built_in_parts_answers_as_one_built_whole(tmp_path, kind):
    keys = [f"key {n}" for n in range(20_000)]
    (tmp_path / "keys.txt").write_text("\n".join(keys))
    recipe, path = building.Recipe(kind, secret=b"0123456789abcdef"), str(tmp_path / "f.mset")
    whole = building.build_file(path, recipe, reader_of(tmp_path / "keys.txt"))
    parts.build_file(path, recipe, reader_of(tmp_path / "keys.txt"), None, 3)
    merged, others = ms.load(path, secret=recipe.secret), np.arange(20_000)
    assert merged.contains_many(keys).all()
    assert (merged.contains_many(others) == whole.contains_many(others)).all()


def test_a_build_tells_the_line_of_a_bad_key_and_a_full_filter(tmp_path):
    path, target = write_jsonl(tmp_path / "in.jsonl", [*range(900), 1.5]), str(tmp_path / "f")
    with pytest.raises(ms.MaybesetError, match="line 901: "):
        parts.build_file(target, building.Recipe(), reader_of(path), None, None)
    reader = reader_of(path, skips_bad=True)
    with pytest.raises(ms.FilterFullError, match="--capacity"):
        parts.build_file(target, building.Recipe(capacity=100), reader, None, None)
    assert not os.path.exists(target)
    parts.build_file(target, building.Recipe(), reader := reader_of(path, skips_bad=True), None, 2)
    assert (reader.keys, reader.skipped) == (900, 1) and "line 901" in reader.first_skipped


def test_a_dataset_loses_what_a_deduper_would_drop():
    texts = [*families(10), None, "", None, "", *families(10)[:9]]
    table = pa.table({"text": texts, "n": range(len(texts)), "few": np.arange(len(texts)) % 7})
    dataset = ray.data.from_arrow([table.slice(at, 20) for at in range(0, len(texts) + 20, 20)])

    def kept(*arguments, **options):
        blocks = drop_duplicates(dataset, *arguments, **options).to_arrow_refs()
        return pa.concat_tables(ray.get(blocks))["n"].to_pylist()

    for mode in "exact", "near":
        with ms.Deduper(mode) as deduper:
            assert kept("text", mode=mode) == np.flatnonzero(deduper.add_many(texts)).tolist()
    assert kept("few") == list(range(7))
    with pytest.raises(ValueError, match="no column 'body'"):
        kept("body")


def test_workers_killed_in_mid_task_change_nothing(tmp_path):
    write_shards(tmp_path / "in", documents(3, 3000) * 8, 6)
    waiting, ended = {b"ray::maybeset.read", b"ray::maybeset.write"}, threading.Event()

    def kill():
        # This process namespace holds nothing but the tests' own cluster.
        while waiting and not ended.wait(0.002):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if (title := (process / "cmdline").read_bytes().strip(b"\0 ")) in waiting:
                        os.kill(int(process.name), signal.SIGKILL)
                        waiting.remove(title)

    ms.dedup(tmp_path / "in", tmp_path / "local", mode="ngram")
    (killer := threading.Thread(target=kill)).start()
    try:
        ms.dedup(tmp_path / "in", tmp_path / "ray", mode="ngram", engine="ray")
    finally:
        ended.set()
        killer.join()
    assert not waiting
    assert results(tmp_path / "ray") == results(tmp_path / "local")


def test_a_lost_node_has_its_fingerprints_made_again(tmp_path, cluster):
    write_shards(tmp_path / "in", families(600), 4)
    size_bytes = sum(path.stat().st_size for path in (tmp_path / "in").iterdir())

    def after_the_first_pass(progress):
        if progress.done_bytes == size_bytes // 2 and cluster.worker_nodes:
            cluster.remove_node(*cluster.worker_nodes)

    as_locally(tmp_path, tmp_path / "in", mode="near", on_ray={"progress": after_the_first_pass})
    assert not cluster.worker_nodes
