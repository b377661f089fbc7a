"""The sharded engine on this machine's threads, beside the streaming one."""

import gzip
import json
import os
import threading
from contextlib import contextmanager

import pytest
import zstandard
from support import references
from support.corpora import contents, documents, texts_in, write_jsonl, write_shards
from support.engines import as_streamed, on_engine, write_mixed
from support.near import families

import maybeset as ms
from maybeset.corpus.output.drafts import Drafts
from maybeset.corpus.run import driver, file_tasks, launch
from maybeset.lsm import shards

MODES = ["exact", "paragraph", "ngram", "substring", "near"]


@pytest.fixture(params=["roomy", "cramped"])
def room(request, monkeypatch):
    """Cramped, each file is a task, its fingerprints wait on disk, and it is read twice."""
    if request.param == "cramped":
        monkeypatch.setattr(file_tasks, "task_bytes", lambda *given: 1)
        monkeypatch.setattr(file_tasks, "_TASK_FILES", 1)


@pytest.fixture
def split_index(monkeypatch):
    monkeypatch.setattr(shards, "SPLIT_DIGESTS", 200)
    monkeypatch.setattr(shards, "SPLIT_MEMORY_BYTES", 0)
    monkeypatch.setattr("maybeset.execution.threads.MANY_ITEMS", 10)
    monkeypatch.setattr("maybeset.corpus.steps.near_judge._SLICE_DOCUMENTS", 10)


@pytest.mark.parametrize("mode", MODES)
def test_every_file_is_as_streaming_writes_it(tmp_path, room, mode):
    against = write_jsonl(tmp_path / "reference.jsonl", documents(0, 1500)[100:160])
    options = {"mode": mode, "against": against, "workers": 3}
    report = as_streamed("sharded", tmp_path, write_mixed(tmp_path), ms.dedup, **options)
    assert 0 < report["in_reference"] < report["removed"] < report["records"]


def test_a_file_is_written_a_block_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(file_tasks, "task_bytes", lambda *given: 1)
    monkeypatch.setattr("maybeset.records.formats.text.chunks.BLOCK_BYTES", 1 << 14)
    written, held, write = [], [], file_tasks.OutputFile.write

    def noting(file, piece, rendered):
        held.extend(earlier for earlier in written if earlier.batches)
        written.append(piece)
        write(file, piece, rendered)

    monkeypatch.setattr(file_tasks.OutputFile, "write", noting)
    corpus = write_shards(tmp_path / "in", documents(1, 900), 1)
    on_engine("sharded", ms.dedup, corpus, tmp_path / "out", mode="paragraph", workers=1)
    assert len(written) > 3 and not held


def test_the_verdicts_of_an_earlier_pass_may_wait_on_disk(tmp_path, room):
    corpus = write_shards(tmp_path / "in", documents(1, 300) + families(20), 3)
    report = as_streamed("sharded", tmp_path, corpus, ms.dedup, mode="near", keep="longest")
    assert 0 < report["removed"] < report["records"]


@pytest.mark.parametrize("mode", MODES)
def test_shards_and_workers_change_nothing(tmp_path, request, mode):
    corpus = write_shards(tmp_path / "in", documents(1, 900) + families(60), 9)
    on_engine("streaming", ms.dedup, corpus, tmp_path / "out", mode=mode, workers=1)
    expected = contents(tmp_path / "out")
    request.getfixturevalue("split_index")
    for engine, workers in ("sharded", 32), ("streaming", 4):
        state = tmp_path / f"{engine}-state"
        out = tmp_path / engine / "out"
        on_engine(engine, ms.dedup, corpus, out, mode=mode, workers=workers, state=state)
        assert len(list(state.glob("exact/shard-*"))) == shards.SHARDS
        ours = contents(out)
        assert [name for name in expected if ours[name] != expected[name]] == [
            name for name in expected if name.endswith("report.json")
        ]


def test_decontamination_and_a_dry_run(tmp_path, room):
    corpus = write_mixed(tmp_path)
    against = write_jsonl(tmp_path / "benchmark.jsonl", documents(0, 1500)[::100])
    report = as_streamed("sharded", tmp_path, corpus, ms.decontaminate, against=against)
    assert report["benchmarks"][0]["leaked"] == 15
    options = {"mode": "paragraph", "dry_run": True}
    assert as_streamed("sharded", tmp_path, corpus, ms.dedup, **options)["edited"]


@pytest.mark.parametrize("mode", references.EXPECTED)
def test_matches_of_the_reference_are_counted_apart(tmp_path, mode):
    corpus, against = references.write_case(tmp_path)
    report = on_engine("sharded", ms.dedup, corpus, against=against, mode=mode, dry_run=True)
    assert references.counts_of(report) == references.EXPECTED[mode]


def test_bad_records_and_removed_files(tmp_path, room):
    (corpus := tmp_path / "in").mkdir()
    for name, text in enumerate(
        ['{"text": "a"}\n\noops\n' * 30, "{}\n", '{"text": "a"}\n', "{}\n"]
    ):
        (corpus / f"{name}.jsonl").write_text(text)
    assert as_streamed("sharded", tmp_path, corpus, ms.dedup, on_error="skip")["skipped"] == 32
    assert as_streamed("sharded", tmp_path, corpus, ms.dedup, whole_files=True)["removed"] == 1
    with pytest.raises(ms.MaybesetError, match=r"0\.jsonl, line 3: .*--on-error"):
        on_engine("sharded", ms.dedup, corpus, tmp_path / "out")


@pytest.mark.parametrize("mode", MODES)
def test_a_state_moves_between_the_engines(tmp_path, mode):
    texts, state = documents(2, 600), tmp_path / "state"
    days = [write_shards(tmp_path / f"day{n}", texts[200 * n : 200 * n + 200], 2) for n in range(3)]
    for day, engine in (0, "streaming"), (1, "sharded"), (2, "streaming"), (0, "sharded"):
        on_engine(engine, ms.dedup, days[day], tmp_path / f"out{day}", mode=mode, state=state)
    ms.dedup(write_jsonl(tmp_path / "all.jsonl", texts), tmp_path / "whole", mode=mode)
    kept = [text for day in range(3) for text in texts_in(tmp_path / f"out{day}")]
    assert kept == texts_in(tmp_path / "whole")


def test_two_links_to_a_file_that_the_state_knows_once(tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl", ["cat"])
    options = {"state": tmp_path / "state"}
    on_engine("sharded", ms.dedup, tmp_path / "in", tmp_path / "out", **options)
    os.symlink("a.jsonl", tmp_path / "in/b.jsonl")
    report = on_engine("sharded", ms.dedup, tmp_path / "in", tmp_path / "out", **options)
    assert [counts["kept"] for counts in report["files"]] == [1, 0]


@pytest.mark.parametrize(("first", "second"), [("sharded", "streaming"), ("streaming", "sharded")])
def test_a_run_resumes_on_the_other_engine(tmp_path, monkeypatch, room, first, second):
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", 0)
    corpus = write_shards(tmp_path / "in", documents(3, 400), 8)
    whole = (last := corpus / "07.jsonl").read_bytes()
    last.write_bytes(whole + b"{\n")
    with pytest.raises(ms.MaybesetError, match=r"07\.jsonl"):
        on_engine(first, ms.dedup, corpus, tmp_path / "out", mode="paragraph")
    last.write_bytes(whole)
    seen = []
    on_engine(second, ms.dedup, corpus, tmp_path / "out", mode="paragraph", progress=seen.append)
    resumed = contents(tmp_path / "out")
    ms.dedup(corpus, tmp_path / "out", mode="paragraph")
    assert seen[0].resumed_files >= 1 and resumed == contents(tmp_path / "out")


def test_a_state_knows_nothing_of_a_file_that_is_still_being_written(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "CHECKPOINT_RATIO", 0)
    monkeypatch.setattr(file_tasks, "_TASK_FILES", 1)
    corpus, writing = write_shards(tmp_path / "in", documents(4, 80), 4), Drafts.writing
    last_is_written = threading.Event()

    @contextmanager
    def failing_second(self, source, *given):
        if source.output_name == "01.jsonl":
            last_is_written.wait(30)
            raise OSError("the disk is gone")
        with writing(self, source, *given) as writer:
            yield writer
        if source.output_name == "03.jsonl":
            last_is_written.set()

    monkeypatch.setattr(Drafts, "writing", failing_second)
    with pytest.raises(OSError, match="disk is gone"):
        on_engine("sharded", ms.dedup, corpus, tmp_path / "out", state=tmp_path / "s", workers=4)
    ledger = json.loads((tmp_path / "s/state.json").read_bytes())["parts"]["ledger"]
    assert last_is_written.is_set() and len(ledger["inputs"]) == 1
    assert os.listdir(tmp_path / "out") == ["00.jsonl"]


def test_an_input_that_changes_between_the_passes_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(file_tasks, "task_bytes", lambda *given: 1)
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "a"])

    def change(progress):
        if progress.records:
            write_jsonl(path, ["a", "b", "c"])

    with pytest.raises(ms.MaybesetError, match="changed while"):
        on_engine("sharded", ms.dedup, path, tmp_path / "out", progress=change)
    assert texts_in(tmp_path / "out") == []


@pytest.mark.parametrize(
    ("names", "workers", "expected"),
    [
        (["a.jsonl.gz"], 32, False),
        (["a.jsonl.gz", "b.jsonl.gz"], 1, False),
        (["a.jsonl.gz", "b.jsonl.gz"], 2, False),
        ([f"{n}.jsonl.gz" for n in range(8)], 8, True),
        (["a.jsonl.zst", "b.jsonl.zst"], 2, True),
        ([f"{n}.jsonl" for n in range(8)], 2, False),
        ([f"{n}.jsonl" for n in range(8)], 8, True),
        ([f"{n}.jsonl" for n in range(40)], 1, True),
    ],
)
def test_the_engine_is_chosen_by_the_files_and_the_cores(
    tmp_path, monkeypatch, names, workers, expected
):
    (tmp_path / "in").mkdir()
    for name in names:
        pack = {"gz": gzip.compress, "zst": zstandard.compress}.get(name.split(".")[-1], bytes)
        (tmp_path / "in" / name).write_bytes(pack(b'{"text": "a"}\n'))
    choices, choose = [], launch.streams
    monkeypatch.setattr(launch, "streams", lambda job: choices.append(choose(job)) or choices[0])
    assert ms.dedup(tmp_path / "in", tmp_path / "out", workers=workers)["kept"] == 1
    assert choices == [not expected]
