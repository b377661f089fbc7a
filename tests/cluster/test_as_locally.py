"""A run on Ray gives the output and the evidence of a local one."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from support import cli, references
from support.corpora import (
    contents,
    documents,
    read_jsonl,
    texts_in,
    write_jsonl,
    write_shards,
)
from support.engines import as_streamed, on_engine, write_mixed
from support.near import families, prose, records_in_parts, window
from support.pipelines import Case

import maybeset as ms
from maybeset.integrations.ray import drop_duplicates

GOLDEN = Path(__file__).resolve().parents[1] / "golden/states"
MODES = ["exact", "near", "paragraph", "ngram", "substring"]


def as_locally(tmp_path, inputs, function=ms.dedup, **options):
    """The output is left in runs/out."""
    return as_streamed("ray", tmp_path, inputs, function, **options)


@pytest.fixture
def mixed(tmp_path):
    return write_mixed(tmp_path)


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
        ms.dedup(path, tmp_path / "out", engine="ray", keep="longest", progress=change)
    assert contents(tmp_path / "out") == {}


def test_a_dry_run_writes_the_evidence_alone(tmp_path, mixed):
    report = as_locally(tmp_path, mixed, mode="paragraph", dry_run=True)
    assert not (tmp_path / "runs/out").exists() and report["edited"]
    alone = ms.dedup(mixed, mode="paragraph", dry_run=True, engine="ray")
    del report["cluster_sizes"], report["steps"][0]["cluster_sizes"]  # They come with the evidence.
    assert alone == report | {"evidence": None}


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


def test_the_command_joins_a_cluster(tmp_path, cluster):
    write_jsonl(tmp_path / "in.jsonl", ["a", "b", "a"])
    arguments = "dedup", "in.jsonl", "-o", "out", "--engine", "ray"
    done = cli.run(*arguments, "--ray-address", cluster.address, cwd=tmp_path)
    assert done.stdout == b"" and done.stderr.startswith(b"3 records in 1 file")
    assert read_jsonl(tmp_path / ".maybeset/out/removed.log")[0]["duplicate_of"]["row"] == 1


@pytest.mark.parametrize("seed", range(100, 106))
def test_a_pipeline_gives_the_records_of_its_commands_in_turn(tmp_path, seed):
    case = Case.random(random.Random(seed), tmp_path)
    for day in case.days:
        out = tmp_path / f"{day.name}-out"
        report = case.pipeline.run(day, out, engine="ray", **case.options(tmp_path))
        case.require_as_in_turn(day, out, report, tmp_path / "turns")
