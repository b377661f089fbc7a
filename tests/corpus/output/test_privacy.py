"""Nobody can read in what we write, or in what we print, what they could not read before."""

import os
import stat

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli
from support.corpora import evidence_of, write_jsonl
from support.s3_server import bucket, s3_port  # noqa: F401

import maybeset as ms
from maybeset.errors import printable
from maybeset.storage.permissions import Access


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_in(*folders):
    return {mode_of(path) for folder in folders for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    ("given", "written"),
    [(0o600, {0o600, 0o700}), (0o640, {0o640, 0o750}), (0o444, {0o644, 0o755})],
    ids=["owner", "group", "read-only"],
)
def test_all_that_a_run_writes_is_as_private_as_its_input(tmp_path, given, written):
    write_jsonl(tmp_path / "in/sub/a.jsonl", ["a", "a"]).chmod(given)
    work = set()

    def look(now):
        work.add(mode_of(tmp_path / ".maybeset/out/.maybeset-work"))

    ms.dedup(
        tmp_path / "in", tmp_path / "out", state=tmp_path / "state", mode="near", progress=look
    )
    assert modes_in(tmp_path / "out", tmp_path / ".maybeset/out", tmp_path / "state") == written
    assert work == {0o700}


def test_each_file_follows_its_own_input_and_the_evidence_the_narrowest(tmp_path):
    write_jsonl(tmp_path / "in/open.jsonl", ["a"])
    write_jsonl(tmp_path / "in/private.jsonl", ["b"]).chmod(0o600)
    ms.dedup(f"file://{tmp_path}/in", out := tmp_path / "out")
    assert [mode_of(out / name) for name in ("open.jsonl", "private.jsonl")] == [0o644, 0o600]
    assert modes_in(evidence_of(out)) == {0o600, 0o700}


def test_a_private_folder_gives_private_folders(tmp_path):
    write_jsonl(tmp_path / "in/a.jsonl", ["a"]).parent.chmod(0o700)
    ms.dedup(tmp_path / "in", out := tmp_path / "out")
    assert mode_of(out) == mode_of(evidence_of(out)) == 0o700


def test_a_rerun_undoes_no_chmod(tmp_path):
    source, out = write_jsonl(tmp_path / "a.jsonl", ["a", "a"]), tmp_path / "out"
    ms.dedup(source, out, state=tmp_path / "state")
    names = "removed.log", "report.html", "report.json", "outputs.json"
    paths = [out / "a.jsonl", tmp_path / "state/state.json", *(evidence_of(out) / n for n in names)]
    for path in paths:
        path.chmod(0o600)
    ms.dedup(source, out, state=tmp_path / "state")
    assert set(map(mode_of, paths)) == {0o600}
    out.chmod(0o700)
    ms.dedup(source, out, state=tmp_path / "state")
    assert mode_of(evidence_of(out) / "edited.log") == 0o600


def test_a_state_and_later_evidence_close_once_a_private_input_is_seen(tmp_path):
    for day, mode in enumerate((0o644, 0o600, 0o644)):
        (path := write_jsonl(tmp_path / f"{day}.jsonl", [str(min(day, 1))])).chmod(mode)
        ms.dedup(path, tmp_path / f"out{day}", state=tmp_path / "state")
    assert mode_of(tmp_path / "state") == 0o700
    assert modes_in(tmp_path / ".maybeset/out2") == {0o600, 0o700}


def test_one_groups_right_does_not_pass_to_another(tmp_path):
    (path := tmp_path / "file").touch(0o640)
    Access(0o640, other := os.getegid() + 1).narrow(path)
    # Only some users may give a file to that group.
    assert (path.stat().st_gid, mode_of(path)) in {(other, 0o640), (os.getegid(), 0o600)}
    assert (Access(0o640, 1) & Access(0o640, 2)).mode == 0o600


@pytest.mark.parametrize(
    "command",
    [
        "build keys.txt -o made.mset",
        "add made.mset keys.txt",
        "merge open.mset private.mset -o made.mset",
        "blocklist build keys.txt -o made.mset",
        "find keys.parquet -c key -k a -o made.parquet",
    ],
)
def test_other_commands_write_as_privately_as_their_inputs(tmp_path, command):
    (tmp_path / "keys.txt").write_text("a.example\n")
    pq.write_table(pa.table({"key": ["a"]}), tmp_path / "keys.parquet")
    for name in ("open", "private", "made"):
        ms.BloomFilter(100).save(tmp_path / f"{name}.mset")
    for name in ("keys.txt", "keys.parquet", "private.mset"):
        (tmp_path / name).chmod(0o600)
    cli.run(*command.split(), cwd=tmp_path)
    [made] = (word for word in command.split() if word.startswith("made"))
    assert mode_of(tmp_path / made) == 0o600


@pytest.mark.parametrize(
    ("command", "private"),
    [
        ("build lists -o made/a.mset", "lists"),
        ("blocklist build lists -o made/a.mset", "lists"),
        ("find tables -c key -k a -o made/a.parquet", "tables"),
        ("index tables -c key --index-dir made", "tables"),
        ("index tables -c key --index-dir made", "tables/a.parquet"),
    ],
)
def test_an_index_and_what_comes_of_a_private_folder_are_private(tmp_path, command, private):
    for name in ("lists", "tables", "made"):
        (tmp_path / name).mkdir()
    (tmp_path / "lists/a.txt").write_text("a.example\n")
    pq.write_table(pa.table({"key": ["a"]}), tmp_path / "tables/a.parquet")
    (tmp_path / private).chmod(0o700)
    cli.run(*command.split(), cwd=tmp_path)
    assert list(map(mode_of, (tmp_path / "made").iterdir())) == [0o600]


def test_a_save_keeps_the_mode(tmp_path):
    (path := tmp_path / "a.mset").touch()
    for mode in (0o600, 0o664):
        path.chmod(mode)
        ms.BloomFilter(100).save(path)
        assert mode_of(path) == mode


def test_the_page_shows_no_field_that_was_not_compared(tmp_path):
    (tmp_path / "old.txt").write_text('{"text": "hello there", "ssn": "078-05-1120"}\n')
    ms.dedup(tmp_path / "old.txt", tmp_path / "a", format="jsonl", state=tmp_path / "state")
    new = tmp_path / "new.jsonl"
    new.write_text('{"text": "hello there", "ssn": "219-09-9999"}\n')
    assert ms.dedup(new, tmp_path / "b", state=tmp_path / "state")["removed"] == 1
    page = (tmp_path / ".maybeset/b/report.html").read_text()
    assert "hello there" in page and "078-05" not in page and "219-09" not in page


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("s3://KEY:SECRET@b/a: gone", "s3://b/a: gone"),
        ("'s3:/KEY:12/SE+C?R@b/a@c'", "'s3:/b/a@c'"),
        ("redis://:p@ss@host:6379/0", "redis://host:6379/0"),
        ("gs://b/a b?token=SECRET&x=1: gone", "gs://b/a b: gone"),
        ("s3://k:s@a and s3://k:s@b", "s3://a and s3://b"),
        ("hdfs://host:8020/ann@home", "hdfs://host:8020/ann@home"),
        ("write to ann@example.com: why?", "write to ann@example.com: why?"),
        ("é\x1b[2J\n\u202e.jsonl", r"é\x1b[2J\n\u202e.jsonl"),
    ],
)
def test_what_a_message_shows(message, shown):
    assert printable(message) == printable(shown) == str(ms.InputError(message)) == shown


@pytest.mark.parametrize(
    "command",
    [
        "dedup URL",
        "dedup a.txt --state URL",
        "dedup a.txt -o URL --evidence URL",
        "info a.txt URL",
        "build a.txt -o URL",
        "info URL",
        "add URL a.txt",
        "find URL -c id -k 1",
        "blocklist build URL -o b.mset",
    ],
)
def test_no_command_prints_a_secret(tmp_path, bucket, command):  # noqa: F811
    (tmp_path / "a.txt").write_text("a\n")
    url = bucket.url("x").replace("s3://", "s3://testing:hunter/2@")
    message = cli.error_of(*command.replace("URL", url).split(), cwd=tmp_path)
    assert bucket.name in message and "hunter" not in message and "endpoint_" not in message
    assert os.listdir(tmp_path) == ["a.txt"]


@pytest.mark.parametrize(
    "call",
    [
        ms.load,
        ms.SeenSet,
        ms.BloomFilter(10).save,
        lambda url: ms.SeenSet(url, read_only=True),
        lambda url: ms.BloomFilter.open(url, 10),
        lambda url: ms.dedup(__file__, state=url),
    ],
)
def test_no_exception_holds_a_secret(tmp_path, monkeypatch, call):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"^s3:/+bucket/x is a URL"):
        call("s3://KEY:hunter2@bucket/x")
    assert os.listdir() == []


def test_a_name_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "a\x1b[2J\n.jsonl").write_text('{"text": "a"}\noops\n')
    assert r"a\x1b[2J\n.jsonl, line 2" in cli.error_of("dedup", tmp_path)
    assert rb"a\x1b[2J\n.jsonl, line 2" in cli.run("dedup", tmp_path, "--on-error", "skip").stderr
