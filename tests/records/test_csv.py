import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reading import read

from maybeset.errors import InputError
from maybeset.records.contract import Purpose, Status
from maybeset.records.formats.text import chunks

CELLS = st.text('ab é,;\t"\n\r', max_size=20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.csv"


@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([64, 4096]),
    CELLS,
)
def test_what_the_csv_module_writes(folder, pairs, separator, quoting, encoding, block, new):
    def saved(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, quoting=quoting).writerows(
            [["id", "text", "z"], *rows]
        )
        return text.getvalue().encode(encoding)

    rows = [[f'"{at}', text, other] for at, (text, other) in enumerate(pairs)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "BLOCK_BYTES", block)
        found = read(folder / "a.csv", saved(rows), drop={1}, encoding=encoding)
        edited = read(folder / "a.csv", saved(rows), edits={2: new.encode()}, encoding=encoding)
    assert found.values == [text.encode() or Status.EMPTY for text, _ in pairs]
    assert found.ids == [row[0] for row in rows]
    assert found.output == saved(rows[:1] + rows[2:])
    if len(rows) > 2:
        rows[2][1] = new
    assert (
        list(csv.reader(io.StringIO(edited.output.decode(encoding), ""), delimiter=separator))[1:]
        == rows
    )


def test_random_text_reads_as_in_the_csv_module_or_is_a_problem(path, monkeypatch):
    rng, clean = random.Random(3), 0
    for _ in range(300):
        body = "".join(rng.choices(["a", "bc", ",", '"', '""', "\n", "\r\n"], k=rng.randrange(16)))
        content = "text,b,c,d,e,f,g,h\n" + body
        monkeypatch.setattr(chunks, "BLOCK_BYTES", 4096)
        found = read(path, content)
        monkeypatch.setattr(chunks, "BLOCK_BYTES", 8)
        again = read(path, content)
        assert (again.values, again.problems) == (found.values, found.problems)
        assert found.output == again.output == content.encode()
        try:
            rows = list(csv.reader(io.StringIO(body, ""), strict=True))
        except csv.Error:
            assert found.problems
        else:
            clean += 1
            assert found.values == [row[0].encode() or Status.EMPTY for row in rows if any(row)]
    assert clean > 100


@pytest.mark.parametrize(
    "top",
    [
        "id,text\n",
        "\ufeff ID , Text \r\n",
        "\n,\nid,text\n,\n",
        "Export of May, 2024\n\nid,text\n",
        "Text,\nid,text\n",
        "Text\nid,text\n",
        "sep=,\nid,text\n",
        "id,text,,\n",
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_as_users_save_it(path, top, separator):
    body = '1,007\n\n2,"a\nb"\n , \n3,text\n4,NA\n'
    found = read(path, (top + body).replace(",", separator), drop=range(4))
    assert found.values == [b"007", b"a\nb", b"text", Status.EMPTY]
    assert found.ids == ["1", "2", "3", "4"]
    assert found.output == (top + "\n , \n").replace(",", separator).encode()


def test_rows_that_end_in_cr_with_lf_in_a_cell(path):
    found = read(path, 'id,text\r1,"a\nb"\r2,c\r3,d', drop={1})
    assert (found.values, found.output) == ([b"a\nb", b"c", b"d"], b'id,text\r1,"a\nb"\r3,d')


def test_a_space_after_each_separator(path):
    assert read(path, 'id, "text"\n1, a\n2, "b, c"\n').values == [b"a", b"b, c"]
    assert read(path, "id,text\n1, a\n").values == [b" a"]


def test_one_column_needs_no_quotes(path):
    assert read(path, 'text\na, b\nc, d\n"e,\nf"\n').values == [b"a, b", b"c, d", b"e,\nf"]


def test_malformed_rows_spoil_only_themselves(path):
    content = b'id,text\n1,"a\nb"\n2,"open\n3,x,y\n4\n5,\xff\n6,fine,\n'
    found = read(path, content)
    assert found.values == [b"a\nb", *[Status.BAD] * 4, b"fine"]
    for line, cause in enumerate(["quote", "more cells", "ends before", "--encoding"], 4):
        assert cause in found.problems[line]
    assert found.output == content


def test_tsv_without_quoting(tmp_path):
    found = read(tmp_path / "a.tsv", 'text\tn\n"Hi" she said\t1\n"open\t2\nHi she said\t3\n')
    assert found.values == [b'"Hi" she said', b'"open', b"Hi she said"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Title\nid;body\n1;a\n", "no column 'text': the columns are 'id', 'body'"),
        ("text,text\na,b\n", "several columns"),
    ],
)
def test_a_header_without_the_one_column(path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(path, content)


def test_missing_values(path):
    content = "a,b\nNA,\\N\nNULL,?\nNA,x\n"
    found = read(path, content, fields=("a", "b"), missing=("?",))
    assert found.texts == [Status.EMPTY, Status.EMPTY, b"NA\nx"]
    assert read(path, content, Purpose.KEYS, fields=("a",)).texts == [b"NA", b"NULL", b"NA"]
