import shutil
import signal
import subprocess
import sys

import pytest
from support.corpora import contents, documents, texts_in, write_jsonl, write_shards

import maybeset as ms

# The command, which signals itself just before its Nth call that makes something durable.
STOPPED = """
import os, sys
from maybeset.cli.main import main
left, number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def counted(call):
    def wrapper(*arguments):
        global left
        left -= 1
        if left == 0:
            os.kill(os.getpid(), number)
        return call(*arguments)
    return wrapper
os.fsync, os.replace = counted(os.fsync), counted(os.replace)
main()
"""


def stopped_at(step, number, *arguments):
    command = [sys.executable, "-c", STOPPED, step, int(number), *arguments]
    return subprocess.run(list(map(str, command)), capture_output=True, timeout=120)


@pytest.fixture
def corpus(tmp_path):
    return write_shards(tmp_path / "in", documents(4, 240), 4)


@pytest.mark.parametrize(
    ("mode", "with_state", "number", "stride"),
    [
        ("exact", True, signal.SIGKILL, 5),
        ("near", False, signal.SIGKILL, 6),
        ("near", True, signal.SIGINT, 9),
        ("ngram", False, signal.SIGINT, 7),
    ],
)
def test_the_same_command_ends_as_an_unbroken_run(
    tmp_path, corpus, mode, with_state, number, stride
):
    ms.dedup(corpus, tmp_path / "unbroken", mode=mode)
    resumed = []
    for step in range(1, 500, stride):
        out, state = tmp_path / f"out-{step}", tmp_path / f"state-{step}" if with_state else None
        arguments = (
            "dedup",
            corpus,
            "-o",
            out,
            "--mode",
            mode,
            *(["--state", state] if state else []),
        )
        done = stopped_at(step, number, *arguments)
        if done.returncode == 0:
            break
        assert (done.returncode, done.stderr) in ((-signal.SIGKILL, b""), (130, b""))
        for path in out.glob("*.jsonl"):
            assert path.read_bytes() == (tmp_path / "unbroken" / path.name).read_bytes()
        ms.dedup(
            corpus,
            out,
            mode=mode,
            state=state,
            progress=lambda now: resumed.append(now.resumed_files),
        )
        assert contents(out) == contents(tmp_path / "unbroken")
    assert max(resumed) > 0


class Stop(Exception):
    pass


def interrupt(function, corpus, out, **options):
    """Stops a run once it is past its first input."""

    def progress(now):
        if now.records > 60:
            raise Stop

    with pytest.raises(Stop):
        function(corpus, out, progress=progress, **options)


def resumed_files(function, corpus, out, **options):
    seen = []
    function(corpus, out, progress=seen.append, **options)
    return seen[0].resumed_files


@pytest.mark.parametrize("change", ["nothing", "later input", "input", "mode", "draft", "work"])
def test_finished_work_is_used_only_if_it_still_holds(tmp_path, corpus, change):
    interrupt(ms.dedup, corpus, tmp_path / "out", mode="paragraph")
    mode, work = "ngram" if change == "mode" else "paragraph", tmp_path / "out/.maybeset/work"
    if change.endswith("input"):
        write_jsonl(corpus / ("00.jsonl" if change == "input" else "02.jsonl"), ["changed"])
    elif change == "draft":
        (work / "0.part").write_bytes(b"")
    elif change == "work":
        shutil.rmtree(work / "state")
    resumed = resumed_files(ms.dedup, corpus, tmp_path / "out", mode=mode)
    assert resumed == (change in ("nothing", "later input"))
    ms.dedup(corpus, tmp_path / "unbroken", mode=mode)
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_a_state_knows_only_of_delivered_records(tmp_path, corpus):
    interrupt(ms.dedup, corpus, tmp_path / "out", state=tmp_path / "state")
    copy = write_jsonl(tmp_path / "copy.jsonl", texts_in(corpus))
    ms.dedup(copy, tmp_path / "rest", state=tmp_path / "state")
    delivered = texts_in(tmp_path / "out") + texts_in(tmp_path / "rest")
    assert texts_in(tmp_path / "out") and delivered == list(dict.fromkeys(texts_in(corpus)))


@pytest.mark.parametrize("function", [ms.dedup, ms.decontaminate])
def test_a_run_against_references_resumes(tmp_path, corpus, function):
    against = write_jsonl(tmp_path / "reference.jsonl", texts_in(corpus)[::20])
    interrupt(function, corpus, tmp_path / "out", against=against)
    assert resumed_files(function, corpus, tmp_path / "out", against=against) == 1
    assert function(corpus, tmp_path / "unbroken", against=against)["removed"] >= 12
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")
