"""Errors, kills and full disks."""

import errno
import json
import signal
import subprocess
import sys
from unittest.mock import patch

import pytest
from support.corpora import (
    contents,
    documents,
    write_jsonl,
    write_shards,
)
from support.near import families, prose
from support.outputs import Output

import maybeset as ms
from maybeset.corpus.run.run_files import RunFiles
from maybeset.execution.ray_team import RayTeam


def resume(corpus, output, expected, **options):
    seen = []
    ms.dedup(corpus, output.location, mode="paragraph", progress=seen.append, **options)
    assert seen[0].resumed_files >= 1
    output.require_as(expected)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("engines", ["ray ray", "ray local", "local ray"])
def test_a_run_resumes_after_an_error(tmp_path, bucket, small_steps, is_remote, engines):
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

    def commit_and_fail(files, snapshots):
        commit(files, snapshots)
        if files.tally.files:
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
from maybeset.corpus.run import driver, plan
from maybeset.corpus.run.run_files import RunFiles

driver.CHECKPOINT_RATIO, plan._UNIT_FILES = 0, 1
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


def test_a_run_resumes_after_a_kill_of_the_driver(tmp_path, bucket, cluster):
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
    assert not list(disk.rglob("2*.part")), "the draft that filled the disk is gone"
    assert output.files().items() <= contents(tmp_path / "whole").items()
    subprocess.run(["mount", "-o", "remount,size=8m", disk], check=True)
    resume(corpus, output, tmp_path / "whole", **options)


def test_an_output_that_a_node_cannot_see_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(RayTeam, "visibility", lambda *_: [[True, True], [False, False]])
    path = write_jsonl(tmp_path / "in.jsonl", ["a"])
    with pytest.raises(ms.MaybesetError, match="storage that all nodes share"):
        ms.dedup(path, tmp_path / "out", engine="ray")


@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_node_needs_only_the_bucket(tmp_path, bucket, monkeypatch, keeps_state):
    """The second node is told that it sees none of the driver's folders."""
    monkeypatch.setattr(RayTeam, "visibility", lambda *_: [[True, True], [False, False]])
    corpus = write_shards(tmp_path / "in", documents(3, 200) + families(20), 4)
    ms.dedup(corpus, tmp_path / "whole", mode="near")
    output, state = Output(tmp_path, "out", bucket), tmp_path / "state" if keeps_state else None
    ms.dedup(corpus, output.location, mode="near", engine="ray", state=state)
    output.require_as(tmp_path / "whole")
