"""A step that is written as docs/architecture.md says works wherever a built-in one does."""

import pytest
from support.own_step import crawl, ids, ids_in, per_host, survivors  # noqa: F401

import maybeset as ms
from maybeset.steps import Exact

pytestmark = pytest.mark.usefixtures("per_host")
TWO = {"mode": "per-host", "field": "url", "most": 2}


@pytest.mark.parametrize("keep", ["first", "max:score"])
def test_it_keeps_the_first_or_the_best(tmp_path, keep):
    pages = crawl(tmp_path / "in", 0)
    expected = ids(survivors(pages, 2, best=keep != "first"))
    ms.dedup(tmp_path / "in", tmp_path / "out", keep=keep, **TWO)
    assert ids_in(tmp_path / "out") == expected != ids(pages)
    marks = ms.duplicates(pages, keep=keep, **TWO)["is_duplicate"].to_pylist()
    assert [page["id"] for page, gone in zip(pages, marks, strict=True) if not gone] == expected


def test_it_takes_references(tmp_path):
    pages, earlier = crawl(tmp_path / "in", 0), crawl(tmp_path / "known", 1, 30)
    report = ms.dedup(tmp_path / "in", tmp_path / "out", against=tmp_path / "known", **TWO)
    assert ids_in(tmp_path / "out") == ids(survivors(pages, 2, earlier=earlier))
    assert 0 < report["in_reference"] < report["removed"]


def test_a_state_remembers_and_forgets(tmp_path):
    days = [crawl(tmp_path / f"day{day}", day, 45) for day in range(3)]

    def run(day):
        ms.dedup(tmp_path / f"day{day}", tmp_path / f"out{day}", state=tmp_path / "state", **TWO)
        return ids_in(tmp_path / f"out{day}")

    assert run(0) == ids(survivors(days[0], 2))
    assert run(1) == ids(survivors(days[1], 2, earlier=days[0]))
    ms.undo_runs(tmp_path / "state")
    expected = ids(survivors(days[2], 2, earlier=days[0]))
    assert run(2) == expected != ids(survivors(days[2], 2, earlier=days[0] + days[1]))


def test_it_runs_between_built_in_steps_also_from_toml(tmp_path, request):
    pages = crawl(tmp_path / "in", 0)
    firsts = {page["text"]: page for page in reversed(pages)}
    expected = survivors([page for page in pages if firsts[page["text"]] is page], 2, best=True)
    (tmp_path / "steps.toml").write_text(
        '[[step]]\nmode = "exact"\n'
        '[[step]]\nmode = "per-host"\nfield = "url"\nmost = 2\nkeep = "max:score"\n'
        '[[step]]\nmode = "exact"\nfield = "url"\n'
    )
    own = request.getfixturevalue("per_host")(field="url", most=2, keep="max:score")
    pipeline = ms.Pipeline.load(tmp_path / "steps.toml")
    assert pipeline.steps == (Exact(), own, Exact(field="url"))
    report = pipeline.run(tmp_path / "in", tmp_path / "out")
    assert ids_in(tmp_path / "out") == ids(expected)
    assert [step["kept"] for step in report["steps"]] == [len(firsts), *[len(expected)] * 2]


def test_an_option_that_is_on_by_default_can_be_turned_off(tmp_path):
    urls = ["https://a.example/", "https://www.a.example/"]
    for ignores in True, False:
        marks = ms.duplicates(urls, mode="per-host", ignore_www=ignores)
        assert marks["is_duplicate"].to_pylist() == [False, ignores]
    (tmp_path / "steps.toml").write_text('[[step]]\nmode = "per-host"\nignore_www = false\n')
    assert ms.Pipeline.load(tmp_path / "steps.toml").steps[0].ignore_www is False


def test_a_state_accepts_its_own_tuple_again(tmp_path):
    pages = crawl(tmp_path / "in", 0, 45)
    for out in "first", "second":
        ms.dedup(tmp_path / "in", tmp_path / out, state=tmp_path / "state", prefixes=("m.",), **TWO)
        assert ids_in(tmp_path / out) == ids(survivors(pages, 2))
