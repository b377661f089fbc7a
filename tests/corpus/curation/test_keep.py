import json
import random
from contextlib import ExitStack
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import error_of, run
from support.corpora import evidence_of, read_jsonl, scored, write_jsonl, write_records
from support.engines import as_streamed

import maybeset as ms
from maybeset.corpus.steps.ranks import Ranking

ORDERS = {
    "longest": lambda record: -len(record["text"] or ""),
    "max:score": lambda record: (record["score"] is None, -(record["score"] or 0)),
    "min:score": lambda record: (record["score"] is None, record["score"] or 0),
}
UNREADABLE_DATES = ["2024-13-01", "4. März 2024", "4 Mar", "3 days ago", "4 Mar 2024 10:00 IST"]


def kept(tmp_path, records, name="out", **options):
    ms.dedup(write_records(tmp_path / f"{name}-in", records, 3), tmp_path / name, **options)
    return [record for path in sorted((tmp_path / name).iterdir()) for record in read_jsonl(path)]


@pytest.mark.parametrize("keep", ORDERS)
@pytest.mark.parametrize(("mode", "memory"), [("exact", "1GB"), ("near", "1GB"), ("near", "1MB")])
def test_keep_equals_sorting_running_and_restoring_the_order(tmp_path, mode, memory, keep):
    records = scored(len(keep) + len(memory), 600)
    best_first = kept(tmp_path, sorted(records, key=ORDERS[keep]), "sorted", mode=mode)
    expected = sorted(best_first, key=lambda record: record["id"])
    assert kept(tmp_path, records, mode=mode, keep=keep, memory=memory) == expected
    if (mode, keep) != ("exact", "longest"):
        assert expected != kept(tmp_path, records, "plain", mode=mode)


def test_many_short_records_are_ranked_too(tmp_path):
    """More than are signed with their batch."""
    rng = random.Random(5)
    texts = [" ".join(f"w{rng.randrange(999)}" for _ in range(4)) for _ in range(9000)]
    records = [{"id": n, "text": text, "score": n} for n, text in enumerate(texts * 2)]
    ms.dedup(
        write_records(tmp_path / "in", records, 1),
        tmp_path / "out",
        mode="near",
        ngram=1,
        keep="max:score",
    )
    assert read_jsonl(tmp_path / "out/00.jsonl") == records[9000:]


@pytest.mark.parametrize("keep", ["first", "max:score"])
def test_the_evidence_names_only_survivors(tmp_path, keep):
    survivors = {record["id"] for record in kept(tmp_path, scored(3, 600), mode="near", keep=keep)}
    removals = read_jsonl(evidence_of(tmp_path / "out") / "removed.log")
    assert len(removals) == 600 - len(survivors)
    assert {removal["duplicate_of"]["id"] for removal in removals} <= survivors


def test_an_exact_copy_of_a_removed_document_names_the_survivor(tmp_path):
    text = " ".join(f"word{n}" for n in range(100))
    path = write_jsonl(tmp_path / "in.jsonl", [text, text + " more", text + " more"])
    ms.dedup(path, tmp_path / "out", mode="near")
    first, second = read_jsonl(evidence_of(tmp_path / "out") / "removed.log")
    assert second["duplicate_of"]["row"] == 1 and second["similarity"] == first["similarity"] < 1


@pytest.mark.parametrize(
    "rising",
    [
        [-1e300, -2, -0.5, 0, 1e-9, 2, 10, 2**63, 2**63 + 1, float("inf")],
        ["-3", "2", "10", "1e3"],
        ["2023-12-31", "2024-1-2", "2024-01-02T10:00:00+05:00", "2024-01-02T06:00:00Z"],
        ["Tue, 02 Jan 2024 10:00:00 GMT", "Mon, 01 Apr 2024 10:00:00 GMT"],
        ["CC-MAIN-2023-06", "CC-MAIN-2024-10", "CC-MAIN-2024-10b", "é"],
        [False, True],
        ["2024-01-02T10:00:00.000000001Z", "2024-01-02 10:00:00.00000002 UTC"],
        ["1700000000.000000001", "1700000000.000000002"],
        ["Mar 6 2024 10:00 GMT+0100 (Central European Time)", "2024-03-06 09:30:00 +0000 UTC"],
        ["6 Mar 2024 14:00 GMT", "6 Mar 2024 10:00 EST", "March 7th, 2024", "April 2024"],
        ["12/31/99", "03/04/24", "3/5/24 9:00 PM", "04/01/2024"],
        ["04/01/2024", "03/04/2024", "25/04/2024"],
        ["(3.5)", "-2", "980", "1,200", "1,200.25", "12,34,567"],
        ["0,5", "980", "1.234", "1 300,5"],
        ["-$1", "$9.50", "$10.25", "$1,000"],
        ["6.1.195", "6.9.1", "6.12.10"],
        ["a" * 40 + "9", "a" * 40 + "10", "a" * 1000, "a" * 40 + "b", "b"],
    ],
)
def test_values_rank_as_people_mean_them(tmp_path, rising):
    pairs = [(a, b) for a in range(len(rising)) for b in range(len(rising))]
    records = [
        {"text": str(pair), "meta": {"rank": value}}
        for pair in pairs
        for value in (None, rising[pair[0]], "", rising[pair[1]])
    ]
    for end in max, min:
        found = kept(tmp_path, records, end.__name__, keep=f"{end.__name__}:meta.rank")
        assert [record["meta"]["rank"] for record in found] == [rising[end(p)] for p in pairs]


@pytest.mark.parametrize(
    "rising",
    [
        [9, 10],
        [9.5, 10.25],
        [1.234, 15.0],
        [-float("inf"), 1e20],
        [Decimal("9.5"), Decimal("10.5")],
        [date(999, 1, 1), date(2024, 1, 1)],
        [datetime(2024, 1, 1, 9, tzinfo=UTC), datetime(2024, 1, 1, 10, tzinfo=UTC)],
    ],
)
def test_parquet_columns_rank_by_their_values(tmp_path, rising):
    table = pa.table({"text": ["a"] * 3, "rank": [None, *rising]})
    pq.write_table(table, tmp_path / "in.parquet")
    ms.dedup(tmp_path / "in.parquet", tmp_path / "out", keep="max:rank")
    assert pq.read_table(tmp_path / "out/in.parquet") == table[2:]


def test_csv_cells_rank_as_numbers_and_its_missing_values_last(tmp_path):
    (tmp_path / "in.csv").write_text("Text;Score\na;NA\na;10\na;9\nb;\nb;-1\n")
    ms.dedup(tmp_path / "in.csv", tmp_path / "out", keep="max:score")
    assert (tmp_path / "out/in.csv").read_text() == "Text;Score\na;10\nb;-1\n"
    (tmp_path / "bare.csv").write_text("a,1\na,2\n")
    ms.dedup(tmp_path / "bare.csv", tmp_path / "bare", header=False, field="1", keep="max:2")
    assert (tmp_path / "bare/bare.csv").read_text() == "a,2\n"


SPELLINGS = Path(__file__).parents[2] / "cases/keep.csv"


@pytest.mark.parametrize("column", SPELLINGS.read_text().splitlines()[0].split(";")[2:])
def test_any_spelling_that_its_column_leaves_in_no_doubt_is_ordered(tmp_path, column):
    ms.dedup(SPELLINGS, tmp_path / "out", keep=f"max:{column}")
    assert [row[:5] for row in (tmp_path / "out/keep.csv").read_text().splitlines()[1:]] == [
        "high;"
    ]


def test_nanoseconds_count_in_tables(tmp_path):
    times = pa.array([10**18 + 1, 10**18 + 2, 10**18], pa.timestamp("ns", "Europe/Paris"))
    pq.write_table(table := pa.table({"text": ["a"] * 3, "at": times}), tmp_path / "in.parquet")
    ms.dedup(tmp_path / "in.parquet", tmp_path / "out", keep="max:at")
    assert pq.read_table(tmp_path / "out/in.parquet") == table[1:2]
    for given in table, table.to_pandas(), table.to_pandas().to_dict("records"):
        assert ms.duplicates(given, keep="max:at")["cluster_id"].to_pylist() == [1, 1, 1]


def test_one_long_value_does_not_widen_the_other_ranks(tmp_path):
    with ExitStack() as stack:
        ranking = Ranking("name", True, (), tmp_path, stack)
        ranking.add(["z" * 1000, *(f"a{n}" for n in range(999))])
        assert next(ranking.best_first(3)).tolist() == [0, 999, 998]
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 34_000


def test_longest_counts_characters(tmp_path):
    text = " ".join(f"word{n}" for n in range(200))
    records = [{"text": f"{text} {tail}"} for tail in ("ééé", "abcd", "abc")]
    assert kept(tmp_path, records, mode="near", keep="longest") == [records[1]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, "high"], "row 2: 'score' is 'high', which is text, but an earlier one is a number"),
        (["03/04/2024", "04/03/2024"], "no sure order: '03/04/2024' can be read with the month"),
        (["1,200", "15"], "no sure order"),
        (["13/04/2024", "04/13/2024"], "month first, but an earlier one is a time with the day"),
        (["1.5", "1,5"], "decimal comma, but an earlier one is a number with a decimal point"),
        (["$5", "€6"], "an amount in €, but an earlier one is an amount in [$]"),
        (["900 kB", "1 MB"], "an amount in MB"),
        (["$1,2,3"], "cannot be read as an amount"),
        *[([date], "cannot be read as a date") for date in UNREADABLE_DATES],
        ([[1]], "needs a number, a time or text"),
        (["x" * 2000], "at most 1,024 bytes"),
        ([None, None], "no record has a value in 'score'"),
    ],
)
def test_what_has_no_order_is_refused_before_any_output(tmp_path, values, message):
    path = write_records(tmp_path / "in", [{"text": "a", "score": v} for v in values], 1)
    with pytest.raises(ms.InputError, match=message):
        ms.dedup(path, tmp_path / "out", keep="max:score")
    assert not list((tmp_path / "out").iterdir())


def test_a_reference_and_a_state_still_win(tmp_path):
    records = [{"text": text, "score": n} for n, text in enumerate("abcabc")]
    options = {"keep": "max:score", "state": tmp_path / "state"}
    options["against"] = write_jsonl(tmp_path / "reference.jsonl", ["a"])
    assert kept(tmp_path, records[:2], "monday", **options) == [records[1]]
    assert kept(tmp_path, records, "tuesday", **options) == [records[5]]
    assert kept(tmp_path, records, "tuesday", **options) == [records[5]]


def test_a_pipe_is_spooled(tmp_path):
    lines = [json.dumps({"text": "a", "n": n}).encode() + b"\n" for n in (1, 3, 2)]
    done = run("dedup", "--format", "jsonl", "--keep", "max:n", stdin=b"".join(lines))
    assert done.stdout == lines[1]
    assert "pass --format" in error_of("dedup", "--keep", "max:n", stdin=b"".join(lines))


def test_both_local_engines_agree(tmp_path):
    corpus = write_records(tmp_path / "in", scored(8, 400), 5)
    options = {"mode": "near", "keep": "max:score", "annotate": True, "count_field": "n"}
    assert as_streamed("sharded", tmp_path, corpus, ms.dedup, **options)["removed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "newest"}, "keep must be first, longest, max:FIELD or min:FIELD"),
        (
            {"keep": "longest", "mode": "paragraph"},
            "--keep is not for mode paragraph, but for exact, near",
        ),
        ({"annotate": True, "mode": "ngram"}, "edits texts"),
        ({"annotate": True, "approximate": 0.01}, "--approximate does not"),
        ({"count_field": "n", "state": "state"}, "later runs would change the counts"),
        ({"count_field": "text"}, "'text' is in use"),
        ({"count_field": "=1+1"}, "takes a name of letters"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        ms.dedup(tmp_path / "in.jsonl", tmp_path / "out", **options)


@pytest.mark.parametrize(("then", "now"), [("first", "max:score"), ("max:score", "first")])
def test_a_state_does_not_pass_off_its_old_choice_as_a_new_one(tmp_path, then, now):
    records = [{"text": "a", "score": 1}, {"text": "a", "score": 2}]
    source, state = write_records(tmp_path / "in", records, 1), tmp_path / "state"

    def scores(keep):
        ms.dedup(source, tmp_path / "out", keep=keep, state=state)
        return [row["score"] for path in (tmp_path / "out").iterdir() for row in read_jsonl(path)]

    expected = {"first": [1], "max:score": [2]}
    assert scores(then) == scores(then) == expected[then]
    with pytest.raises(ms.IncompatibleError, match=f"with --keep {then}, .* state undo"):
        scores(now)
    ms.undo_runs(state)
    assert scores(now) == expected[now]


def test_longest_does_not_pass_for_the_longest_page_of_a_url(tmp_path):
    records = [{"url": "a.example", "text": "short"}, {"url": "a.example", "text": "much longer"}]
    source = write_records(tmp_path / "in", records, 1)
    for normalize in "url", None:
        options = {"field": "url", "keep": "longest", "normalize": normalize}
        with pytest.raises(ValueError, match="the longest page of a URL"):
            ms.dedup(source, tmp_path / "out", **options)
        with pytest.raises(ValueError, match="the longest page of a URL"):
            ms.duplicates(records, **options)
