"""Tables without a header, and benchmarks that may or may not have one."""

import pytest
from support import cli
from support.reading import read

import maybeset as ms
from maybeset.errors import IncompatibleError, InputError
from maybeset.records.contract import Purpose

ROWS = [
    "Which bird builds its nest from mud?,swallow,crow,owl,wren,A",
    '"Which tree, of these, keeps its needles?",oak,spruce,ash,elm,B',
    "Statement 1 | Ice floats; so does oak. Statement 2 | Lead floats.,1,2,both,none,A",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.csv"


def first_cells(path, rows, **options):
    texts = read(path, "\n".join(rows), Purpose.FIELDS, **options).texts
    return [text.split(b"\xff")[0].replace(b"\xfe", b"=").decode()[:16] for text in texts]


@pytest.mark.parametrize(
    "first",
    [
        "Question time is held in:,text,answer,label,input,C",
        "Socrates,Athens,Rome,Sparta,Thebes,A",
        "Text mining,sorts,counts,reads,writes,B",
        "2+2,3,4,5,6,B",
        "A quiz",
    ],
)
def test_a_first_row_in_doubt_is_an_item(path, first):
    found = first_cells(path, [first, *ROWS])
    assert found[:2] == [f"1={first.split(',')[0]}"[:16], "1=Which bird bui"]
    assert len(found) == 4


@pytest.mark.parametrize("above", [[], ["A quiz"], ["A quiz,,,,,", ",,,,,"], ["Quiz,2024", ""]])
@pytest.mark.parametrize("header", ["question,A,B,C,D,answer", "Aufgabe,a,b,c,d,richtig"])
def test_a_real_header_is_known(path, above, header):
    found = first_cells(path, [*above, header, *ROWS])
    assert len(found) == 3
    assert found[0] == f"{header.split(',')[0]}=Which bird"[:16]


def test_a_benchmark_of_one_column_or_one_row(path):
    questions = ["Why is the sky blue?", "If so, why?", "What is ice?"]
    assert first_cells(path, questions)[1] == "1=If so, why?"
    assert first_cells(path, ["question", *questions])[1] == "question=If so, "
    assert first_cells(path, ROWS[:1]) == ["1=Which bird bui"]


def test_a_benchmarks_columns_by_number(path):
    assert first_cells(path, ROWS, fields=("2",)) == ["2=swallow", "2=oak", "2=1"]
    assert first_cells(path, ["question,A,B,C,D,answer", *ROWS], fields=("2",))[0] == "2=swallow"


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
def test_fields_by_number(path, separator):
    content = "1,cat\n2,dog,more\n3,cat\n".replace(",", separator)
    found = read(path, content, fields=("2",), header=False, drop={0})
    assert found.values == [b"cat", b"dog", b"cat"]
    assert found.output.decode() == content.partition("\n")[2]


def test_without_a_number_there_must_be_one_column(path):
    assert read(path, "cat\na, b\ndog\n", header=False).values == [b"cat", b"a, b", b"dog"]
    for fields in (), ("text",), ("0",):
        with pytest.raises(InputError, match="a column's number, from 1"):
            read(path, "1,cat\n", header=False, fields=fields)
    with pytest.raises(InputError, match="--no-header"):
        read(path, "1,cat\n")


def test_commands(path, tmp_path):
    path.write_text("1,cat\n2,dog\n3,cat\n")
    options = "--no-header", "--field", "2"
    assert cli.run("dedup", path, *options).stdout == b"1,cat\n2,dog\n"
    cli.run("build", path, "-o", tmp_path / "f.mset", *options)
    assert cli.run("check", tmp_path / "f.mset", "-i", path, "-c", *options).stdout == b"3\n"


def test_a_state_knows_how_a_file_was_read(path, tmp_path):
    path.write_text("1,2\n3,4\n")
    options = {"field": "2", "state": tmp_path / "state"}
    assert ms.dedup(path, tmp_path / "out", header=False, **options)["records"] == 2
    with pytest.raises(IncompatibleError, match="without a header"):
        ms.dedup(path, tmp_path / "out", **options)
