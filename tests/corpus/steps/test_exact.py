import gzip
import json
import random
import subprocess

import pyarrow as pa
import pytest
from support import cli
from support.corpora import (
    contents,
    documents,
    kept_by,
    read_jsonl,
    results,
    write_jsonl,
    write_shards,
)

import maybeset as ms


@pytest.fixture(scope="module")
def urls():
    """Several blocks of lines, and those that a `set` keeps."""
    rng = random.Random(0)
    lines = [b"https://example.com/page/%d\n" % rng.randrange(250_000) for _ in range(400_000)]
    return b"".join(lines), b"".join(dict.fromkeys(lines))


@pytest.mark.parametrize(("workers", "memory"), [(1, "1GB"), (2, "1MB"), (7, "3MB")])
def test_lines_equal_a_set_loop_at_any_workers_and_memory(tmp_path, urls, workers, memory):
    (tmp_path / "urls.txt").write_bytes(urls[0])
    report = ms.dedup(tmp_path / "urls.txt", tmp_path / "out", workers=workers, memory=memory)
    assert (tmp_path / "out/urls.txt").read_bytes() == urls[1]
    assert (report["records"], report["kept"]) == (400_000, urls[1].count(b"\n"))
    assert (tmp_path / ".maybeset/out/removed.log").read_bytes() == b""


def test_a_pipe_gives_the_same(urls):
    done = cli.run("dedup", stdin=urls[0])
    assert done.stdout == urls[1]
    assert done.stderr.startswith(b"400,000 records in 1 file")


def test_records_and_evidence_are_the_same_at_any_workers_and_memory(tmp_path):
    rng = random.Random(1)
    texts = [f"text {rng.randrange(40_000)} " + "x" * 100 for _ in range(70_000)]
    corpus = write_shards(tmp_path / "in", texts, 2)
    ms.dedup(corpus, tmp_path / "a", workers=1)
    ms.dedup(corpus, tmp_path / "b", workers=5, memory="1MB")
    assert results(tmp_path / "a") == results(tmp_path / "b")

    first, removed = {}, []
    for path in sorted(corpus.iterdir()):
        kept = []
        for row, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
            record = json.loads(line)
            name = {"file": str(path), "row": row, "id": record["id"]}
            if (earlier := first.setdefault(record["text"], name)) is name:
                kept.append(line)
            else:
                removed.append({**name, "duplicate_of": earlier, "similarity": 1.0, "step": 1})
        assert (tmp_path / "a" / path.name).read_bytes() == b"".join(kept)
    assert read_jsonl(tmp_path / ".maybeset/a/removed.log") == removed


def test_the_report_is_returned_and_stored_and_adds_up(tmp_path):
    texts = documents(0, 200)
    report = ms.dedup(write_shards(tmp_path / "in", texts, 3), tmp_path / "out")
    assert report == json.loads((tmp_path / ".maybeset/out/report.json").read_bytes())
    assert (report["records"], report["kept"]) == (200, len(set(texts)))
    for name in ("records", "kept", "removed"):
        assert report[name] == sum(counts[name] for counts in report["files"]) > 0
    assert report["settings"]["mode"] == "exact"


@pytest.mark.parametrize("mode", ["exact", "near", "paragraph", "ngram"])
class TestEveryMode:
    def test_only_the_second_cat_goes(self, tmp_path, mode):
        texts = ["cat", "dog", "cat", "今天天气很好我们去公园", "明天下雨他们在家里看书"]
        assert kept_by(tmp_path, texts, mode=mode) == [*texts[:2], *texts[3:]]

    def test_input_without_duplicates_and_empty_input_are_copied(self, tmp_path, mode):
        write_jsonl(tmp_path / "in/a.jsonl", ["one", "two"])
        write_jsonl(tmp_path / "in/b.jsonl", [])
        assert ms.dedup(tmp_path / "in", tmp_path / "out", mode=mode)["removed"] == 0
        assert contents(tmp_path / "in").items() <= contents(tmp_path / "out").items()

    def test_empty_records_are_kept_and_counted(self, tmp_path, mode):
        path = write_jsonl(tmp_path / "in.jsonl", ["", None, "", None, "a"])
        report = ms.dedup(path, tmp_path / "out", mode=mode)
        assert (report["kept"], report["empty"]) == (5, 4)


def test_unknown_values_in_a_csv_column_do_not_merge_rows(tmp_path):
    rows = b"name,email\r\nann,NA\r\nbo,NA\r\ncy,c@example.com\r\n"
    (tmp_path / "people.csv").write_bytes(rows + b"di,c@example.com\r\n")
    assert cli.run("dedup", tmp_path / "people.csv", "--field", "email").stdout == rows


def test_names_and_compression_are_mirrored(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/a.txt.gz").write_bytes(gzip.compress(b"a\nb\na\n"))
    (tmp_path / "in/deep/b.txt.zst").write_bytes(pa.compress(b"b\nc\n", "zstd", asbytes=True))
    cli.run("dedup", tmp_path / "in", "-o", tmp_path / "out")
    assert gzip.decompress((tmp_path / "out/a.txt.gz").read_bytes()) == b"a\nb\n"
    assert pa.input_stream(tmp_path / "out/deep/b.txt.zst").read() == b"c\n"


def test_files_share_standard_output_without_merging_lines(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"a\nb")
    (tmp_path / "b.txt").write_bytes(b"\xef\xbb\xbfb\r\nc\n")
    assert cli.run("dedup", tmp_path / "a.txt", tmp_path / "b.txt").stdout == b"a\nb\nc\n"


def test_lines_come_out_while_the_pipe_is_open():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*cli.COMMAND, "dedup"], bufsize=0, **pipes) as process:
        for sent, expected in ((b"a\n", b"a\n"), (b"a\nb\n", b"b\n")):
            process.stdin.write(sent)
            assert process.stdout.readline() == expected
        assert process.communicate()[0] == b""


def test_a_closed_reader_ends_the_run_quietly(tmp_path, urls):
    (tmp_path / "urls.txt").write_bytes(urls[0])
    command = [*cli.COMMAND, "dedup", tmp_path / "urls.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_dry_run_writes_the_report_alone(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["a", "a"])
    assert json.loads(cli.run("dedup", path, "--dry-run").stdout)["removed"] == 1
    ms.dedup(path, tmp_path / "out", dry_run=True, state=tmp_path / "state")
    assert not (tmp_path / "out").exists()
    assert len(read_jsonl(tmp_path / ".maybeset/out/dry-run/removed.log")) == 1
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("mode", ["exact", "near", "paragraph", "ngram"])
def test_a_reference_removes_and_is_not_written(tmp_path, mode):
    old = write_jsonl(tmp_path / "old.jsonl", ["a", "b", "b"], "old-")
    assert kept_by(tmp_path, ["c", "b"], against=old, mode=mode) == ["c"]
    [removed] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert removed["duplicate_of"] == {"file": str(old), "row": 2, "id": "old-2"}


def test_approximate_reports_what_it_costs(tmp_path):
    # Far more lines than their size suggests, so the filter must grow.
    (tmp_path / "in.txt").write_text("".join(f"{n}\n" for n in range(600_000)))
    reports = [
        ms.dedup(tmp_path / "in.txt", tmp_path / name, approximate=0.01, workers=workers)
        for name, workers in (("a", 1), ("b", 3))
    ]
    wrong, expected = reports[0]["removed"], reports[0]["expected_wrong_removals"]
    assert 100 < wrong < 0.01 * 600_000
    assert abs(wrong - expected) < 5 * expected**0.5 + 0.05 * expected
    assert results(tmp_path / "a") == results(tmp_path / "b")


def test_approximate_names_no_original(tmp_path):
    assert kept_by(tmp_path, ["a", "a"], approximate=1e-6) == ["a"]
    assert read_jsonl(tmp_path / ".maybeset/out/removed.log")[0]["duplicate_of"] is None


def test_whole_files_are_documents(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"a.md": "one\ntwo\n", "b.md": "one\n", "c.txt": "one\ntwo\n"}.items():
        (tmp_path / "in" / name).write_text(text)
    cli.run("dedup", tmp_path / "in", "--whole-files", "-o", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["a.md", "b.md"]
    [removed] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert removed["duplicate_of"]["file"] == str(tmp_path / "in/a.md")
