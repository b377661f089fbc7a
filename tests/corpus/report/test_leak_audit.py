"""leaked.log, `--annotate`, and what the summary and the page say of each benchmark."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import cli
from support.corpora import read_jsonl

import maybeset as ms

CASES = Path(__file__).parents[2] / "cases/benchmarks"
NESTED, CANARY, OTHER = (CASES / name for name in ("nested.json", "canary.json", "solution.jsonl"))
LEAKS = [row["text"] for row in read_jsonl(CASES / "leaks.jsonl")]
MARKS = ["is_contaminated", "benchmark", "item", "overlap"]


@pytest.mark.parametrize(("files", "workers"), [(1, 1), (3, 2), (40, 2)])
def test_leaked_log_has_each_item_with_its_first_document(tmp_path, files, workers):
    (tmp_path / "in").mkdir()
    texts = ["clean", LEAKS[2], f"{LEAKS[0]} {LEAKS[2]}"]
    for file in range(files):
        lines = (json.dumps({"id": f"{file}-{n}", "text": t}) + "\n" for n, t in enumerate(texts))
        (tmp_path / f"in/{file:02}.jsonl").write_text("".join(lines))
    ms.decontaminate(tmp_path / "in", tmp_path / "out", against=[OTHER, NESTED], workers=workers)
    assert read_jsonl(log := tmp_path / ".maybeset/out/leaked.log") == [
        {
            "benchmark": str(NESTED),
            "row": 1,
            "id": str(item),
            "path": f"paragraphs[0].qas[{item}].question",
            "overlap": 1,
            "first_document": {"file": f"{tmp_path}/in/00.jsonl", "row": row, "id": f"0-{row - 1}"},
            "step": 1,
        }
        for item, row in [(0, 3), (2, 2)]
    ]
    ms.dedup(tmp_path / "in", tmp_path / "out")
    assert not log.exists()


@pytest.mark.parametrize("files", [1, 40])
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet", "feather"])
def test_annotate_marks_what_would_go(tmp_path, suffix, files):
    canary = read_jsonl(CASES / "canary_corpus.jsonl")[0]["text"]
    frame = pd.DataFrame({"text": ["a clean page", LEAKS[1], canary], "n": [1, 2, 3]})
    options = {"jsonl": {"orient": "records", "lines": True}, "json": {"orient": "records"}}
    kind, own = suffix.removesuffix("l"), options.get(suffix, {})
    (tmp_path / "in").mkdir()
    for file in range(files):
        index = {"index": False} if suffix == "csv" else {}
        getattr(frame, f"to_{kind}")(tmp_path / f"in/{file}.{suffix}", **own, **index)
    (benchmark := tmp_path / 'a,"b".json').write_bytes(CANARY.read_bytes())
    report = ms.decontaminate(tmp_path / "in", tmp_path / "out", against=benchmark, annotate=True)
    marked = getattr(pd, f"read_{kind}")(tmp_path / f"out/{files - 1}.{suffix}", **own)
    assert marked[["text", "n"]].equals(frame) and report["removed"] == 2 * files
    rows = marked[MARKS].astype(object).where(marked[MARKS].notna(), None).to_numpy().tolist()
    name = str(benchmark)
    assert rows == [[False, None, None, None], [True, name, 1, 1], [True, name, None, 1]]


def test_annotate_works_in_a_pipe_and_overwrites_nothing():
    arguments = "decontaminate", "--against", NESTED, "--annotate", "--format", "jsonl"
    done = cli.run(*arguments, stdin=(CASES / "leaks.jsonl").read_bytes())
    assert [json.loads(line)["is_contaminated"] for line in done.stdout.splitlines()] == [True] * 3
    assert "3 documents marked" in done.stderr.decode()
    assert "'item' already" in cli.error_of(*arguments, stdin=b'{"text": "a", "item": 1}\n')


def test_the_summary_and_the_page_say_how_benchmarks_were_read(tmp_path):
    against = "--against", OTHER, "--against", NESTED
    done = cli.run("decontaminate", CASES / "leaks.jsonl", *against, "-o", tmp_path / "out")
    read = "question: paragraphs[].qas[].question; answer: paragraphs[].qas[].answers[].text"
    assert f"3 of 3 items leaked (100.0%), 3 documents removed\n  {read}\n" in done.stderr.decode()
    page = (tmp_path / ".maybeset/out/report.html").read_text()
    before, _, folded = page.partition("<details>")
    assert read in before and OTHER.name not in before
    assert OTHER.name in folded.partition("</details>")[0]
