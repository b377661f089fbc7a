"""A step that is written as docs/architecture.md says works on Ray."""

import pytest
from support.engines import as_streamed
from support.own_step import crawl, ids, ids_in, per_host, survivors  # noqa: F401

import maybeset as ms
from maybeset.steps import Exact

pytestmark = pytest.mark.usefixtures("small_steps")


def test_it_runs_with_keep_beside_a_built_in_step(tmp_path, per_host):  # noqa: F811
    pages = crawl(tmp_path / "in", 0)
    pipeline = ms.Pipeline([Exact(field="url"), per_host(field="url", most=2, keep="max:score")])
    as_streamed("ray", tmp_path, tmp_path / "in", pipeline.run)
    assert ids_in(tmp_path / "runs/out") == ids(survivors(pages, 2, best=True))


def test_its_state_moves_between_one_machine_and_ray(tmp_path, per_host):  # noqa: F811
    days = [crawl(tmp_path / f"day{day}", day, 45) for day in range(3)]
    pipeline = ms.Pipeline([per_host(field="url", most=2)])

    def run(day, engine):
        out = tmp_path / f"out{day}"
        pipeline.run(tmp_path / f"day{day}", out, state=tmp_path / "state", engine=engine)
        return ids_in(out)

    run(0, "local")
    assert run(1, "ray") == ids(survivors(days[1], 2, earlier=days[0]))
    ms.undo_runs(tmp_path / "state")
    assert run(2, "ray") == ids(survivors(days[2], 2, earlier=days[0]))
