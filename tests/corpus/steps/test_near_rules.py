"""What `near` takes for an operator, for the same short text, and for matching parts."""

import random
from contextlib import closing

import numpy as np
import pytest
from support.near import (
    StoredJudge,
    fingerprints,
    in_parts,
    jaccard,
    judged,
    prose,
    records_in_parts,
    signatures,
    window,
)

import maybeset as ms
from maybeset._native import words
from maybeset.corpus.steps import minhash

KEPT = -1


@pytest.fixture
def judge(tmp_path):
    with closing(StoredJudge(tmp_path, 10**8, threshold=0.8)) as opened:
        yield opened


def operators(text):
    """The first character of each."""
    data = text.encode()
    starts = np.frombuffer(words.operators(data), np.int64)
    return "".join(data[start:].decode()[0] for start in starts)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        *((f"a {sign} b", sign) for sign in "+-*/<=>^%&−×÷±≤≥≠≈∈→＋"),
        *((f"a{sign}b", sign) for sign in "+-*/<=>^%&−×÷≤＝"),
        ("-5", "-"),
        ("from -.5 to +3, or -$4", "-+-"),
        ("4 - cos(t)", "-"),
        ("4-cos(t)", "-"),
        ("f(x)-g(x)", "-"),
        ("3x-2y", "-"),
        ("x=-5", "=-"),
        ("x = -y", "=-"),
        ("a != b and c <= d", "!<"),
        ("2**10 * width*height", "***"),
        ("if (!done) return -value", "!-"),
        ("x<y and z>w", "<>"),
        ("√2 < ∞", "√<"),
        ("| -5 | <b>-6</b> | **-7** |", "---"),
        ("答えは3+4です", "+"),
    ],
)
def test_signs_and_operators_count(text, found):
    assert operators(text) == found


@pytest.mark.parametrize(
    "text",
    [
        "a well-known x-ray of COVID-19 and 5-fluorouracil",
        "wait - there, wait -- there, wait — there, Cancer - a review",
        "- one\n* two\n+ three\n  - 4 apples\n-five\n→ six\n∙ seven",
        "Title\n=====\n\n---\n\n* * *\n\nend ------ end",
        "== Heading ==\n## Heading\n> quoted\n>>> typed",
        "| a | b |\n|---|:-:|\n| 1 | - |\n+---+---+\n│ 1 │ 2 │",
        "some *emphasis* and **bold** and ***both***, ~~not~~ `code`",
        '<p>one<br>two<br />three</p> <a href="x">link</a> ![image](b.png)',
        "and/or /usr/share/doc https://example.org/page // comment",
        "Stop! Really!! 50% of it, use --force or \\-\\-force",
    ],
)
def test_hyphens_and_markup_do_not(text):
    assert operators(text) == ""


@pytest.mark.parametrize("filler", ["word ", "café ", "字"])
def test_an_operator_is_a_word_wherever_it_stands(filler):
    for length in range(40, 110):
        plus, spaced, minus, bare = (
            f"{filler * length} é{sign}2 {prose(0, 4)}" for sign in ("+", " ＋ ", "−", " ")
        )
        found = signatures([plus, spaced, minus, bare])
        assert (found[0] == found[1]).all()
        assert len(set(map(bytes, found))) == 3


def test_a_huge_text_read_in_pieces_loses_no_operator():
    terms = prose(0, 20).split()
    spread, close, bare = signatures(
        [gap.join(terms) for gap in (" " * 150_000 + "+" + " " * 150_000, "+", " ")]
    )
    assert (spread == close).all() and (spread != bare).any()


def test_operators_add_to_the_length():
    assert fingerprints([" + ".join("abcdefghijk"), " ".join("abcdefghijk")]).is_long.tolist() == [
        True,
        False,
    ]


def test_markup_does_not_hide_a_copy(judge):
    lines = [prose(line, 6) for line in range(6)]
    plain = "\n".join(lines)
    marked = [
        "\n".join(f"- **{line}**" for line in lines),
        "\n+---+\n".join("| " + line.replace(" ", " | ") + " |" for line in lines),
    ]
    assert judged(judge, [plain, *marked]) == ([KEPT, 0, 0], [1, 1, 1])


@pytest.mark.parametrize(
    "texts",
    [
        ["Barn swallows in summer", "barn-swallows, in summer.", "“Barn swallows” — in summer!"],
        ["Cancer: a review", "Cancer - a review", "Cancer--a review", "Cancer. A review ."],
        ["U.S.: one, two", "U.S. one,two", "u.s. one;two", "U.S. one...two?!"],
        ["Isn't it?", "isn’t it", "'Isn't it…'"],
        ["7+3", "7 + 3", "７＋３", "7 + 3."],
        ["x-y", "x - y", "x − y"],
        ["pages 10-12", "Pages 10–12."],
        ["café ﬁn", "CAFE\u0301 fin"],
        ["你好，世界。", "你好世界", "你好 世界！"],
        ["¿Qué tal?", "qué tal"],
    ],
)
def test_short_texts_go_if_only_their_punctuation_differs(judge, texts):
    assert judged(judge, texts)[0] == [KEPT] + [0] * (len(texts) - 1)


@pytest.mark.parametrize(
    "texts",
    [
        ["7+3", "7-3", "7*3", "7/3", "7 3", "73", "7.3", "7,3", "7:3", "-7 3"],
        ["3.5", "35", "3 5", ".35", "-3.5", "3.5%", "$3.5", "€3.5"],
        ["C++", "C#", "C", "C--"],
        ["x = y", "x != y", "x == y", "x := y", "x ≠ y", "x y", "x = !y", "x = -y"],
        ["(a+b)*c", "a+b*c", "a+(b*c)", "[a+b]*c"],
        ["what is 5!", "what is 5", "what is 5'", 'what is 5"'],
        ["f(x)", "f'(x)", "f''(x)"],
        ["a[1:]", "a[:1]", "a[1]", "a[::1]", "a[1,]", "a[i:j]", "a[i,j]", "a[i.j]"],
        ['print("name")', "print(name)", ".NET", "NET"],
        ["x²", "x2", "x₂", "ℝ", "R"],
        ["HER2+ cells", "HER2- cells", "HER2 cells"],
        ["ls -a", "ls a", "ls --a"],
        ["fine :)", "fine :(", "fine 😀", "fine 😡", "fine"],
        ["the rapist", "therapist"],
        ["?", "!", "...", " ?", "??", "😀", "😀 ", "❤️", "❤️!", " ", "  "],
    ],
)
def test_short_texts_stay_if_a_sign_or_a_symbol_differs(judge, texts):
    assert set(judged(judge, texts)[0]) == {KEPT}


def test_short_is_four_times_the_ngram():
    titles = [prose(0, 11), prose(0, 11) + " revisited"]
    for ngram, kept in (5, [True, True]), (2, [True, False]):
        with ms.Deduper("near", ngram=ngram) as deduper:
            assert deduper.add_many(titles).tolist() == kept


def test_each_part_must_match(judge):
    passage, answer = prose("passage", 900), prose("answer", 60)
    records = [
        in_parts(passage, answer, "Yes."),
        in_parts(passage, prose("other", 60), "Yes."),
        in_parts(passage, answer, "No."),
        in_parts(passage, answer, ""),
        in_parts(answer, passage, "Yes."),
        in_parts(passage, "Yes.", answer),
        in_parts(f"{passage} {answer}", "", "Yes."),
        in_parts(passage + " more", answer + " and more", "yes"),
    ]
    causes, similarities = judged(judge, records)
    assert causes == [KEPT] * 7 + [0]
    assert similarities[7] == pytest.approx(jaccard(answer, answer + " and more"), abs=0.02)


def test_the_parts_must_match_one_and_the_same_record(judge):
    a, b, c, d = map(prose, "abcd")
    records = [in_parts(a, b), in_parts(c, d), in_parts(a, d), in_parts("a", "b")]
    records += [in_parts("c", "d"), in_parts("a", "d"), in_parts("a b", ""), in_parts("A.", "b")]
    assert judged(judge, records)[0] == [KEPT] * 7 + [3]


@pytest.mark.parametrize("batch", [7, 1000])
def test_records_in_parts_agree_with_exact_jaccard(judge, batch):
    records = records_in_parts(400)

    def alike(one, other):
        return min(
            jaccard(a, b) if min(len(a), len(b)) > 20 else float(a.lower() == b.lower())
            for a, b in zip(one, other, strict=True)
        )

    causes, estimates = judged(judge, [in_parts(*record) for record in records], batch=batch)
    for number, cause in enumerate(causes):
        if cause != KEPT:
            assert causes[cause] == KEPT
            exact = alike(records[number], records[cause])
            assert estimates[number] == pytest.approx(exact, abs=0.06)
    kept = [record for record, cause in zip(records, causes, strict=True) if cause == KEPT]
    pairs = ((a, b) for at, a in enumerate(kept[:60]) for b in kept[:at])
    assert max(alike(a, b) for a, b in pairs) < 0.85
    assert 50 < len(kept) < 350


@pytest.mark.parametrize("own_part", range(3))
@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_parts_that_all_records_share_hide_no_duplicate(tmp_path, threshold, own_part):
    def record(own):
        return in_parts(*(own if part == own_part else prose(part, 25) for part in range(3)))

    texts = [prose(f"own {number}", 60) for number in range(2000)]
    copies = [window(text, 0, 56) for text in texts[::10]]
    with closing(StoredJudge(tmp_path, 10**8, threshold=threshold)) as judge:
        causes, _ = judged(judge, list(map(record, texts + copies)), threshold)
    assert causes == [KEPT] * 2000 + list(range(0, 2000, 10))


def test_more_long_parts_than_fit_at_once(judge, monkeypatch):
    monkeypatch.setattr(minhash, "MOST_SIGNED", 1)
    parts = [prose(number, 20) for number in range(300)]
    records = [in_parts(*parts), "cat", in_parts(*parts[::-1]), in_parts(*parts) + b"."]
    assert judged(judge, records)[0] == [KEPT, KEPT, KEPT, 0]


def test_any_bytes_have_a_fingerprint_that_depends_on_them_alone():
    chance = random.Random(0)
    pieces = [bytes([byte]) for byte in b" \n-+<>/=!.'a1\xff\xe2\x88\x92\xc3"] + ["−字é".encode()]
    texts = [b"".join(chance.choices(pieces, k=chance.randrange(200))) for _ in range(500)]
    together, alone = fingerprints(texts), [fingerprints([text]) for text in texts]
    for at, whole in enumerate(together):
        assert list(map(bytes, whole)) == [bytes(own[at][0]) for own in alone]
