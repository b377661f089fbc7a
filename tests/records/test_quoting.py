import csv
import io
from pathlib import Path

import pytest
from support.reading import read, run, source_of

import maybeset
from maybeset.errors import InputError

SAMPLE = Path(__file__).parent / "samples/quotes.tsv"
DOOR = b"The door was open."
LINES = [b'"Come in, she said.', DOOR, DOOR, b'He never came back."', DOOR]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\n\n", b"\n\t\t\n"])
@pytest.mark.parametrize("quoting", ["auto", "none"])
def test_stray_quotes_swallow_no_rows(tmp_path, small_blocks, quoting, ending):
    content = SAMPLE.read_bytes().replace(b"\n", ending)
    found = read(tmp_path / "a.tsv", content, quoting=quoting)
    assert (found.values, found.output) == (LINES, content)


def test_stray_quotes_without_a_header_or_within_one_row(tmp_path):
    body = SAMPLE.read_bytes().partition(b"\n")[2]
    assert read(tmp_path / "a.tsv", body, header=False, fields=("2",)).values == LINES
    assert read(tmp_path / "a.tsv", 'text\tnext\n"So\tit goes"\n').values == [b'"So']


def test_one_stray_quote_does_not_hold_up_the_rest(tmp_path, small_blocks):
    found = read(tmp_path / "a.tsv", 'id\ttext\n1\t"a\n' + "2\tb\n" * 500)
    assert found.values == [b'"a'] + [b"b"] * 500 and found.blocks > 50


def test_cells_that_a_writer_quoted_stay_whole(tmp_path):
    texts = ["a\nb", "a\tb", "def f():\n\treturn 1", 'a\n"b"\tc\nd\te', "k\tv\nk\tv", "a\n\nb\n"]
    sink = io.StringIO()
    csv.writer(sink, delimiter="\t").writerows([("id", "text"), *enumerate(texts)])
    assert read(tmp_path / "a.tsv", sink.getvalue()).values == [text.encode() for text in texts]


def test_the_option_settles_what_is_ambiguous(tmp_path):
    path, content = tmp_path / "a.tsv", 'id\ttext\n1\t"a\n2\tb"\n'
    assert "--quoting none" in read(path, content).problems[2]
    assert read(path, content, quoting="none").values == [b'"a', b'b"']
    assert read(path, content, quoting="csv").values == [b"a\n2\tb"]
    assert len(run(source_of(SAMPLE, quoting="csv")).values) == 2
    ragged = SAMPLE.read_bytes().replace(b"\tbob", b"")
    assert "--quoting none" in read(path, ragged).problems[2]


@pytest.mark.parametrize("header", [b"text\n", b""])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_stray_quotes_in_a_single_column_are_not_taken_for_one_cell(tmp_path, header, ending):
    path, content = tmp_path / "a.tsv", header + ending.join(LINES) + ending
    (problem,) = read(path, content, header=bool(header)).problems.values()
    assert "--quoting none" in problem
    assert read(path, content, header=bool(header), quoting="none").values == LINES
    assert len(read(path, content, header=bool(header), quoting="csv").values) == 2


@pytest.mark.parametrize("texts", [["a\nb", 'say "c"', "d"], ["a\nb"] * 8, ['a\n"b"'], ["a\tb"]])
def test_a_single_column_that_a_writer_quoted_stays_whole(tmp_path, texts):
    sink = io.StringIO()
    csv.writer(sink, delimiter="\t").writerows([text] for text in ["text", *texts])
    assert read(tmp_path / "a.tsv", sink.getvalue()).values == [text.encode() for text in texts]


def test_a_single_column_with_a_stray_quote_and_a_tab_takes_a_new_column(tmp_path):
    (path := tmp_path / "a.tsv").write_bytes(b'text\n"So" he\tsaid\n')
    maybeset.dedup([path], output=tmp_path / "out", count_field="n")
    assert (tmp_path / "out/a.tsv").read_bytes() == b'text\tn\n"""So"" he\tsaid"\t1\n'


def test_without_quoting_an_edit_gains_no_quotes(tmp_path):
    found = read(tmp_path / "a.csv", 'id,text\n1,"a" b\n', quoting="none", edits={0: b'"a"'})
    assert (found.values, found.output) == ([b'"a" b'], b'id,text\n1,"a"\n')


@pytest.mark.parametrize("order", [1, -1])
def test_a_header_over_the_limit_is_refused(tmp_path, order):
    names = ["text", *(f"column{number}" for number in range(100_000))][::order]
    with pytest.raises(InputError, match=r"header does not end within .* 1 MiB"):
        read(tmp_path / "a.csv", ",".join(names) + "\n" + "x," * 100_000 + "x\n")
