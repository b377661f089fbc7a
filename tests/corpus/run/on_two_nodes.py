"""The Ray engine beside the local one. test_ray.py runs this file, with loopback alone."""

import errno
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from ray.cluster_utils import Cluster
from support import cli, references
from support.corpora import (
    contents,
    documents,
    evidence_of,
    read_jsonl,
    results,
    texts_in,
    write_jsonl,
    write_shards,
)
from support.engines import as_streamed, on_engine, write_mixed
from support.near import families, prose, records_in_parts, window
from support.s3_outage import Outage
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.corpus.run import driver, file_tasks
from maybeset.corpus.run.run_files import RunFiles
from maybeset.execution.ray_tasks import RayBackend
from maybeset.filter_files import building, on_ray
from maybeset.filter_files.key_reader import KeyReader
from maybeset.integrations.ray import drop_duplicates
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.inputs import discover

GOLDEN = Path(__file__).resolve().parents[2] / "golden/states"
MODES = ["exact", "near", "paragraph", "ngram", "substring"]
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


def as_locally(tmp_path, inputs, function=ms.dedup, **options):
    """The output is left in runs/out."""
    return as_streamed("ray", tmp_path, inputs, function, **options)


@pytest.fixture
def mixed(tmp_path):
    return write_mixed(tmp_path)


@pytest.fixture
def small_steps(monkeypatch):
    """Each file is a task, and a checkpoint follows as soon as it can."""
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", 0)
    monkeypatch.setattr(file_tasks, "_TASK_FILES", 1)


@pytest.mark.parametrize("mode", MODES)
def test_every_file_is_as_the_local_engine_writes_it(tmp_path, mixed, mode):
    against = write_jsonl(tmp_path / "reference.jsonl", documents(0, 1500)[100:160])
    report = as_locally(tmp_path, mixed, mode=mode, against=against, workers=4)
    assert 0 < report["removed"] < report["records"]


TWO_PASSES = [
    {"mode": "near", "keep": "longest", "annotate": True},
    {"mode": "paragraph", "count_field": "copies"},
]


@pytest.mark.parametrize("options", TWO_PASSES)
def test_copies_are_chosen_counted_and_marked_as_locally(tmp_path, mixed, options):
    (mixed / "f.txt").unlink()
    against = write_jsonl(tmp_path / "reference.jsonl", documents(0, 1500)[100:160])
    assert as_locally(tmp_path, mixed, against=against, workers=4, **options)["removed"]


def test_passages_are_cut_as_locally(tmp_path, mixed):
    assert as_locally(tmp_path, mixed, mode="substring", min_words=10, workers=4)["edited"]


@pytest.mark.parametrize("options", [{"normalize": "text"}, {"mode": "near"}])
def test_chats(tmp_path, options):
    chats = [{"messages": [{"role": "user", "content": text}]} for text in documents(1, 300)]
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, chats)))
    assert as_locally(tmp_path, path, field="messages", **options)["removed"]


def test_min_count_counts_across_nodes(tmp_path, mixed):
    assert as_locally(tmp_path, mixed, mode="paragraph", min_count=3)["cut_lines"]


@pytest.mark.parametrize("mode", ["ngram", "near"])
def test_little_memory(tmp_path, mixed, mode):
    assert as_locally(tmp_path, mixed, mode=mode, memory="1MB", workers=4)["removed"]


@pytest.mark.parametrize("mode", ["exact", "ngram"])
def test_an_approximate_run_makes_the_local_mistakes(tmp_path, mixed, mode):
    report = as_locally(tmp_path, mixed, mode=mode, approximate=0.1, workers=4)
    assert report["removed"] and report["expected_wrong_removals"] > 0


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


@pytest.mark.parametrize("options", [{"mode": "paragraph"}, {"keep": "max:id", "annotate": True}])
def test_a_split_parquet_file_keeps_its_rows(tmp_path, options):
    table = pa.table({"id": range(2000), "text": documents(1, 2000)})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=100)
    for engine in "local", "ray":
        ms.dedup(tmp_path / "in.parquet", tmp_path / engine, engine=engine, **options)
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
    with pytest.raises(ms.MaybesetError, match="no item long enough"):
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
    assert pa.concat_tables(ray.get(blocks)) == pq.read_table(tmp_path / "runs/out")


def test_boilerplate_hides_no_duplicate(tmp_path):
    boilerplate = prose("boilerplate", 150)
    crowd = [f"{boilerplate} {prose(number, 30)}" for number in range(5000)]
    copies = [f"{window(text, 0, 168)} {prose(text, 12)}" for text in crowd[::10]]
    write_jsonl(tmp_path / "in.jsonl", crowd + copies)
    as_locally(tmp_path, tmp_path / "in.jsonl", mode="near", workers=3)
    kept = texts_in(tmp_path / "runs/out")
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
        if progress.records:
            write_jsonl(path, ["a", "b"])

    with pytest.raises(ms.MaybesetError, match="changed while"):
        ms.dedup(path, tmp_path / "out", engine="ray", workers=1, progress=change)
    assert contents(tmp_path / "out") == {}


def test_an_output_that_a_node_cannot_see_is_an_error(tmp_path):
    def hide(progress):
        for staging in tmp_path.glob(".maybeset/out/*/staging"):
            staging.rename(tmp_path / "elsewhere")

    path = write_jsonl(tmp_path / "in.jsonl", ["a"])
    with pytest.raises(ms.MaybesetError, match="storage that all nodes share"):
        ms.dedup(path, tmp_path / "out", engine="ray", progress=hide)


def test_a_dry_run_writes_the_evidence_alone(tmp_path, mixed):
    report = as_locally(tmp_path, mixed, mode="paragraph", dry_run=True)
    assert not (tmp_path / "runs/out").exists() and report["edited"]
    alone = ms.dedup(mixed, mode="paragraph", dry_run=True, engine="ray")
    del report["cluster_sizes"]  # They come with the evidence.
    assert alone == report | {"evidence": None}


class Output:
    """The folder `name`, in the bucket or else in `tmp_path`."""

    def __init__(self, tmp_path, name, store=None):
        self._folder, self._name, self._store = tmp_path / name, name, store
        self.location = store.url(name) if store else str(self._folder)

    def _under(self, name):
        if not self._store:
            return contents(self._folder.parent / name)
        paths = (path for path in self._store.paths() if path.startswith(f"{name}/"))
        return {path[len(name) + 1 :]: self._store.get(path) for path in paths if path[-1] != "/"}

    def files(self):
        return self._under(self._name)

    def require_as(self, out):
        """Also the lists of evidence, and that nothing is left in staging."""
        assert self.files() == contents(out)
        ours, theirs = self._under(f".maybeset/{self._name}"), contents(evidence_of(out))
        assert ours.keys() - {"outputs.json"} == theirs.keys()
        assert all(ours[name] == theirs[name] for name in theirs if name.endswith(".log"))
        everything = self._store.paths() if self._store else self._folder.parent.rglob("*")
        assert not [path for path in everything if f"{self._name}/.maybeset-work" in str(path)]


def test_remote_input_and_output(tmp_path, bucket):  # noqa: F811
    texts = documents(2, 400)
    for name, own in ("a.jsonl", texts[:350]), ("b.jsonl", texts[350:]):
        bucket.put(f"in/{name}", write_jsonl(tmp_path / name, own).read_bytes())
    ms.dedup(bucket.url("in"), tmp_path / "local", mode="paragraph")
    for _ in range(2):
        ms.dedup(bucket.url("in"), bucket.url("out"), mode="paragraph", engine="ray")
    Output(tmp_path, "out", bucket).require_as(tmp_path / "local")
    # With the evidence elsewhere, drafts are staged within the output.
    options = {"mode": "paragraph", "engine": "ray", "evidence": tmp_path / "evidence"}
    ms.dedup(bucket.url("in"), bucket.url("apart"), **options)
    assert Output(tmp_path, "apart", bucket).files() == contents(tmp_path / "local")


def test_ten_seconds_of_503_change_nothing(tmp_path, bucket, cluster):  # noqa: F811
    bucket.put("in.jsonl", write_jsonl(tmp_path / "in.jsonl", documents(2, 50)).read_bytes())
    ms.dedup(bucket.url("in.jsonl"), tmp_path / "local")
    joining = ["--engine", "ray", "--ray-address", cluster.address]
    in_drivers = [
        ([], r"GET \S+/in\.jsonl "),
        ([], r"PUT \S+/in\.jsonl\?partNumber"),
        ([], r"POST \S+/in\.jsonl\?uploadId"),
        (joining, r"PUT \S+/in\.jsonl "),
    ]
    # These start later, as each holds one of the cluster's two cores while it waits.
    in_tasks = [
        (joining, r"PUT \S+/\.maybeset-work/\w+\?partNumber"),
        (joining, r"GET \S+/in\.jsonl "),
    ]
    runs = []
    # Each is a process: pyarrow's clients wait for each other with the GIL, which the servers need.
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        for cases in in_drivers, in_tasks:
            for options, request in cases:
                outage = stack.enter_context(Outage(bucket.port, request, seconds=10))
                behind = replace(bucket, port=outage.port)
                places = behind.url("in.jsonl"), "-o", behind.url(f"out{len(runs)}")
                runs.append(
                    (pool.submit(cli.run, "dedup", *places, "--workers", "1", *options), outage)
                )
            assert all(outage.begun.wait(120) for _, outage in runs)
        for number, (run, outage) in enumerate(runs):
            assert run.result().returncode == 0 and outage.refused > 3
            Output(tmp_path, f"out{number}", bucket).require_as(tmp_path / "local")


@pytest.mark.parametrize("mode", MODES)
def test_a_state_moves_between_the_engines(tmp_path, mode):
    texts, state = documents(2, 600), tmp_path / "state"
    days = [write_shards(tmp_path / f"day{n}", texts[200 * n : 200 * n + 200], 2) for n in range(3)]
    # With four workers, Ray splits each file.
    for day, engine, workers in (
        *((0, "ray", 4), (1, "streaming", 1), (2, "ray", 1)),
        *((0, "sharded", 2), (1, "ray", 1), (2, "ray", 4)),
    ):
        out = tmp_path / f"out{day}"
        on_engine(engine, ms.dedup, days[day], out, mode=mode, state=state, workers=workers)
    ms.dedup(write_jsonl(tmp_path / "all.jsonl", texts), tmp_path / "whole", mode=mode)
    kept = [text for day in range(3) for text in texts_in(tmp_path / f"out{day}")]
    assert kept == texts_in(tmp_path / "whole")


@pytest.mark.parametrize("name", ["near", "near-shards-2"])
def test_a_stored_state_judges_by_its_own_rules(tmp_path, name):
    texts, kept = documents(5, 30), []
    path = write_jsonl(tmp_path / "in.jsonl", [text.replace("\n", "\n\n", 1) for text in texts])
    for engine in "local", "ray":
        shutil.unpack_archive(GOLDEN / f"{name}.tar.gz", state := tmp_path / engine, filter="data")
        out = tmp_path / f"{engine}-out"
        ms.dedup(path, out, mode="near", threshold=0.5, state=state, engine=engine)
        kept.append(texts_in(out))
    assert kept[0] == kept[1] and 0 < len(kept[1]) <= 18


def resume(corpus, output, expected, **options):
    seen = []
    ms.dedup(corpus, output.location, mode="paragraph", progress=seen.append, **options)
    assert seen[0].resumed_files >= 1
    output.require_as(expected)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("engines", ["ray ray", "ray local", "local ray"])
def test_a_run_resumes_after_an_error(tmp_path, bucket, small_steps, is_remote, engines):  # noqa: F811
    corpus, (first, second) = write_shards(tmp_path / "in", documents(3, 200), 4), engines.split()
    ms.dedup(corpus, tmp_path / "whole", mode="paragraph")
    output = Output(tmp_path, "out", bucket if is_remote else None)
    whole = (last := corpus / "03.jsonl").read_bytes()
    last.write_bytes(whole + b"{\n")
    with pytest.raises(ms.MaybesetError, match=r"03\.jsonl"):
        ms.dedup(corpus, output.location, mode="paragraph", engine=first)
    assert output.files() == {}
    last.write_bytes(whole)
    resume(corpus, output, tmp_path / "whole", engine=second)


@pytest.mark.parametrize("engines", ["ray local", "local ray"])
def test_a_second_pass_resumes_on_the_other_engine(tmp_path, small_steps, engines):
    corpus, (first, second) = write_shards(tmp_path / "in", documents(3, 200), 3), engines.split()
    options = {"mode": "near", "keep": "longest", "count_field": "copies", "workers": 6}
    ms.dedup(corpus, tmp_path / "whole", **options)
    commit, seen = RunFiles.commit_checkpoint, []

    def commit_and_fail(*given):
        commit(*given)
        raise OSError("the disk is gone")

    with (
        patch.object(RunFiles, "commit_checkpoint", commit_and_fail),
        pytest.raises(OSError, match="gone"),
    ):
        ms.dedup(corpus, tmp_path / "out", engine=first, **options)
    ms.dedup(corpus, tmp_path / "out", engine=second, progress=seen.append, **options)
    assert seen[0].resumed_files == 1
    Output(tmp_path, "out").require_as(tmp_path / "whole")


KILLED_DRIVER = """
import json, os, signal, sys, threading
import ray
import maybeset
from maybeset.corpus.run import driver, file_tasks
from maybeset.corpus.run.run_files import RunFiles

driver.CHECKPOINT_RATIO, file_tasks._TASK_FILES = 0, 1
address, corpus, runs = json.loads(sys.argv[1])
all_committed = threading.Barrier(len(runs), lambda: os.kill(os.getpid(), signal.SIGKILL), 120)
commit = RunFiles.commit_checkpoint
RunFiles.commit_checkpoint = lambda *given: (commit(*given), all_committed.wait())
ray.init(address, log_to_driver=False)
for output, state in runs:
    options = {"mode": "paragraph", "engine": "ray", "state": state}
    threading.Thread(target=maybeset.dedup, args=(corpus, output), kwargs=options).start()
for thread in threading.enumerate():
    if thread.name.endswith("(dedup)"):
        thread.join()
"""


def test_a_run_resumes_after_a_kill_of_the_driver(tmp_path, bucket, cluster):  # noqa: F811
    corpus = write_shards(tmp_path / "in", documents(3, 200), 4)
    ms.dedup(corpus, tmp_path / "whole", mode="paragraph")
    runs = [
        (Output(tmp_path, name, store), str(tmp_path / f"{name}-state") if keeps_state else None)
        for store, keeps_state, name in zip(
            [None, None, bucket, bucket], [False, True] * 2, "abcd", strict=True
        )
    ]
    given = [cluster.address, str(corpus), [(output.location, state) for output, state in runs]]
    killed = subprocess.run([sys.executable, "-c", KILLED_DRIVER, json.dumps(given)])
    assert killed.returncode == -signal.SIGKILL
    first = {"00.jsonl": (tmp_path / "whole/00.jsonl").read_bytes()}
    for output, state in runs:
        # A state knows only of what has been delivered.
        assert output.files() == (first if state else {})
        resume(corpus, output, tmp_path / "whole", engine="ray", state=state)


@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_full_disk_loses_nothing(tmp_path, small_steps, keeps_state):
    corpus = write_shards(tmp_path / "in", documents(3, 60), 2)
    write_jsonl(corpus / "02.jsonl", [prose(number, 300) for number in range(600)])
    ms.dedup(corpus, tmp_path / "whole", mode="paragraph")
    (disk := tmp_path / "disk").mkdir()
    # The cluster's processes are in this mount namespace too.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", disk], check=True)
    output = Output(disk, "out")
    options = {"engine": "ray", "workers": 1, "state": tmp_path / "state" if keeps_state else None}

    with pytest.raises(OSError, match=r"of \S*02\.jsonl on.*disk/out/02\.jsonl") as raised:
        ms.dedup(corpus, output.location, mode="paragraph", **options)
    assert raised.value.errno == errno.ENOSPC
    assert shutil.disk_usage(disk).used < 200_000
    assert output.files().items() <= contents(tmp_path / "whole").items()
    subprocess.run(["mount", "-o", "remount,size=8m", disk], check=True)
    resume(corpus, output, tmp_path / "whole", **options)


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
    recipe, path = (
        building.FilterOptions(kind, secret=b"0123456789abcdef"),
        str(tmp_path / "f.mset"),
    )
    whole = building.build_file(path, recipe, reader_of(tmp_path / "keys.txt"))
    on_ray.build_file(path, recipe, reader_of(tmp_path / "keys.txt"), None, 3)
    merged, others = ms.load(path, secret=recipe.secret), np.arange(20_000)
    assert merged.contains_many(keys).all()
    assert (merged.contains_many(others) == whole.contains_many(others)).all()


def test_a_build_tells_the_line_of_a_bad_key_and_a_full_filter(tmp_path):
    path, target = write_jsonl(tmp_path / "in.jsonl", [*range(900), 1.5]), str(tmp_path / "f")
    with pytest.raises(ms.MaybesetError, match="line 901: "):
        on_ray.build_file(target, building.FilterOptions(), reader_of(path), None, None)
    reader = reader_of(path, skips_bad=True)
    with pytest.raises(ms.FilterFullError, match="--capacity"):
        on_ray.build_file(target, building.FilterOptions(capacity=100), reader, None, None)
    assert not os.path.exists(target)
    on_ray.build_file(
        target, building.FilterOptions(), reader := reader_of(path, skips_bad=True), None, 2
    )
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


def dying_once(marker, on_retry):
    """A task of three parcels, whose worker dies when the driver has taken two."""

    def task():
        is_retry = os.path.exists(marker)
        if is_retry and on_retry == "fail":
            raise OSError("the disk is gone")
        for number in range(2500):
            yield SimpleNamespace(number=number, is_retry=is_retry, size_bytes=0)
        if not is_retry:
            while not os.path.exists(marker):
                threading.Event().wait(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    with RayBackend(2) as backend:
        started = backend.start(task)
        taken = started.take() + started.take()
        Path(marker).touch()
        return taken + [result for parcel in iter(started.take, []) for result in parcel]


def test_a_retry_goes_on_where_the_driver_was_or_is_an_error(tmp_path):
    taken = dying_once(str(tmp_path / "first"), "succeed")
    assert [result.number for result in taken] == list(range(2500))
    assert [result.is_retry for result in taken] == [False] * 2048 + [True] * 452
    with pytest.raises((ms.MaybesetError, OSError), match=r"its retry failed|the disk is gone"):
        dying_once(str(tmp_path / "second"), "fail")


def test_a_lost_node_changes_nothing(tmp_path, cluster, small_steps):
    write_shards(tmp_path / "in", families(600), 8)

    def lose_a_node(progress):
        if progress.done_bytes > progress.total_bytes / 3 and cluster.worker_nodes:
            cluster.remove_node(*cluster.worker_nodes)

    ms.dedup(tmp_path / "in", tmp_path / "local", mode="near")
    ms.dedup(tmp_path / "in", tmp_path / "ray", mode="near", engine="ray", progress=lose_a_node)
    assert not cluster.worker_nodes
    assert results(tmp_path / "ray") == results(tmp_path / "local")
