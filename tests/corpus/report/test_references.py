"""Matches of `--against` are counted apart from the input's own repeats."""

import pytest
from support import cli
from support.references import EXPECTED, counts_of, write_case

import maybeset as ms

RULES = [{"mode": mode} for mode in EXPECTED]
RULES += [{"mode": mode, "approximate": 1e-9} for mode in ("exact", "paragraph")]


class Stop(Exception):
    pass


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_in_a_run_and_its_replay(tmp_path, rules):
    corpus, reference = write_case(tmp_path)
    for options in {"dry_run": True}, *[{"output": tmp_path / "o", "state": tmp_path / "s"}] * 2:
        report = ms.dedup(corpus, against=reference, **rules, **options)
        assert counts_of(report) == EXPECTED[rules["mode"]]


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_after_an_interruption(tmp_path, monkeypatch, rules):
    monkeypatch.setattr("maybeset.corpus.run.driver.CHECKPOINT_SECONDS", 0)
    corpus, reference = write_case(tmp_path)

    def stop(now):
        if now.records > 7:
            raise Stop

    with pytest.raises(Stop):
        ms.dedup(corpus, tmp_path / "out", against=reference, progress=stop, **rules)
    seen = []
    report = ms.dedup(corpus, tmp_path / "out", against=reference, progress=seen.append, **rules)
    assert (seen[0].resumed_files, counts_of(report)) == (1, EXPECTED[rules["mode"]])


def test_a_states_earlier_inputs_are_no_reference(tmp_path):
    corpus, reference = write_case(tmp_path)
    for name, expected in zip("ab", EXPECTED["near"], strict=True):
        options = {"against": reference, "state": tmp_path / "state", "mode": "near"}
        report = ms.dedup(corpus / f"{name}.jsonl", tmp_path / name, **options)
        assert counts_of(report) == [expected]


def test_the_summary_of_plain_lines_on_standard_output(tmp_path):
    (reference := tmp_path / "known.txt").write_text("a\n")
    done = cli.run("dedup", "--against", reference, stdin=b"a\nb\na\nb\nc\n")
    assert done.stdout == b"b\nc\n"
    assert b"Removed: 2 in the reference, 1 as repeats of the input" in done.stderr
