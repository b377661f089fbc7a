"""Clusters of one, two and four nodes, and nodes that die."""

import itertools
import os
import random
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from support.corpora import (
    results,
)
from support.engines import as_streamed
from support.pipelines import pages, save

import maybeset as ms
from maybeset.corpus.run.worker import Worker
from maybeset.execution.ray_team import RayTeam
from maybeset.steps import Exact, Near, Paragraph

PIPELINE = ms.Pipeline([Exact(field="url", keep="max:score"), Near(), Paragraph()])


@pytest.fixture
def corpus(tmp_path):
    records = pages(random.Random(0), 1200)
    for at in range(12):
        save(tmp_path / f"in/{at:02}.jsonl", records[100 * at : 100 * at + 100])
    return tmp_path / "in"


@pytest.mark.parametrize("nodes", [1, 4], indirect=True)
def test_any_size_gives_the_local_result(tmp_path, corpus, small_steps, nodes):
    report = as_streamed("ray", tmp_path, corpus, PIPELINE.run, count_field="copies")
    assert all(step["removed"] for step in report["steps"])


@pytest.mark.parametrize("nodes", [4], indirect=True)
@pytest.mark.parametrize("keeps_state", [False, True])
def test_a_run_outlives_a_node_that_dies_within_a_round(
    tmp_path, corpus, cluster, small_steps, monkeypatch, caplog, nodes, keeps_state
):
    rounds, call_each = itertools.count(), RayTeam.call_each

    def kill_a_node(team, method, arguments):
        """The other nodes then wait for this one in the middle of their exchanges."""
        if method is Worker.judge and len(cluster.worker_nodes) == 3 and next(rounds) == 4:
            cluster.remove_node(next(iter(cluster.worker_nodes)))
        return call_each(team, method, arguments)

    PIPELINE.run(corpus, tmp_path / "local")
    monkeypatch.setattr(RayTeam, "call_each", kill_a_node)
    PIPELINE.run(
        corpus, tmp_path / "ray", engine="ray", state=tmp_path / "s" if keeps_state else None
    )
    assert len(cluster.worker_nodes) == 2 and "going on from the last checkpoint" in caplog.text
    assert results(tmp_path / "ray") == results(tmp_path / "local")


@pytest.mark.parametrize("nodes", [4], indirect=True)
def test_a_run_resumes_and_a_state_goes_on_with_other_sizes(
    tmp_path, corpus, small_steps, resize, nodes
):
    def stop(now):
        if now.steps == range(1, 3) and now.records > 700:
            raise InterruptedError

    (later := tmp_path / "later").mkdir()
    for name in "10.jsonl", "11.jsonl":
        (corpus / name).rename(later / name)
    for source, out in (corpus, "local"), (later, "local-later"):
        PIPELINE.run(source, tmp_path / out, state=tmp_path / "local-state")

    run, seen = partial(PIPELINE.run, engine="ray", state=tmp_path / "state"), []
    with pytest.raises(InterruptedError):
        run(corpus, tmp_path / "ray", progress=stop)
    resize(2)
    run(corpus, tmp_path / "ray", progress=seen.append)
    assert seen[0].resumed_files and results(tmp_path / "ray") == results(tmp_path / "local")
    run(later, tmp_path / "undone")
    ms.undo_runs(tmp_path / "state")
    resize(1)
    run(later, tmp_path / "ray-later")
    assert results(tmp_path / "ray-later") == results(tmp_path / "local-later")
    assert results(tmp_path / "undone") == results(tmp_path / "local-later")


def test_a_killed_worker_changes_nothing(tmp_path, corpus, small_steps, caplog):
    def kill(now):
        # This process namespace holds nothing but the tests' own cluster.
        for process in (
            Path("/proc").glob("[0-9]*") if now.records > 500 and not caplog.text else ()
        ):
            with suppress(OSError):
                if (process / "cmdline").read_bytes().startswith(b"ray::_Actor"):
                    os.kill(int(process.name), signal.SIGKILL)

    ms.dedup(corpus, tmp_path / "local", mode="ngram")
    ms.dedup(corpus, tmp_path / "ray", mode="ngram", engine="ray", progress=kill)
    assert "Ray lost a worker" in caplog.text
    assert results(tmp_path / "ray") == results(tmp_path / "local")
