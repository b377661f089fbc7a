import json
import random
import textwrap
from itertools import groupby

import pytest
from support import cli, words
from support.corpora import KANJI, read_jsonl, sentence, texts_in, write_jsonl

import maybeset as ms

QUESTION = (
    "A farmer has seventeen sheep and all but nine run away, so how many sheep are left there?"
)
NUMBERS = " ".join(map(str, range(1, 14)))


def write_items(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path


def clean(tmp_path, texts, items, **options):
    benchmark = write_items(tmp_path / "bench.jsonl", items)
    corpus = write_jsonl(tmp_path / "in.jsonl", texts)
    ms.decontaminate(corpus, tmp_path / "out", against=benchmark, **options)
    return texts_in(tmp_path / "out")


def removed_for(tmp_path, texts, items, **options):
    """For each text, the row of the item that it went for, or None."""
    clean(tmp_path, texts, items, **options)
    removals = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    rows = {removal["row"]: removal["duplicate_of"]["row"] for removal in removals}
    return [rows.get(row + 1) for row in range(len(texts))]


def fresh_words(rng, count):
    return ["".join(rng.choices("bcdfghjklmnpqrstvwz", k=7)) for _ in range(count)]


def by_shared_ngrams(texts, items, n):
    """The rule of `min_overlap=0`, for items of one field that share nothing."""
    grams = {g for item in items for g in words.shingles(item, n)}
    grams = {gram for gram in grams if not all(map(words.is_trivial, gram))}
    return [text for text in texts if grams.isdisjoint(words.shingles(text, n))]


@pytest.mark.parametrize("ngram", [1, 3, 8, 9, None])
def test_no_overlap_is_any_shared_ngram(tmp_path, ngram):
    rng = random.Random(ngram)

    def item():
        numbers = [str(rng.randrange(10**9)) for _ in range(rng.randint(0, 25))]
        return " ".join(fresh_words(rng, 14) + numbers + fresh_words(rng, rng.randint(0, 30)))

    def excerpt():
        found = rng.choice(items).split()
        start = rng.randrange(1, len(found))
        return " ".join(found[start : start + (ngram or 13) + rng.randint(-1, 1)])

    items = [item() for _ in range(60)]
    texts = [f"{sentence(rng, 9)}\n{excerpt().upper()}. {sentence(rng, 5)}" for _ in range(600)]
    expected = by_shared_ngrams(texts, items, ngram or 13)
    assert clean(tmp_path, texts, [{"q": i} for i in items], min_overlap=0, ngram=ngram) == expected
    assert 100 < len(expected) < 550


@pytest.mark.parametrize("min_overlap", [0.3, 0.7, 0.9, 1])
def test_overlap_is_the_share_of_words_in_shared_runs_of_four(tmp_path, min_overlap):
    rng = random.Random(1)
    questions = [fresh_words(rng, rng.randint(8, 29)) for _ in range(400)]
    texts, expected = [], {}
    for row, question in enumerate(questions, 1):
        rate = rng.random() / 4
        kept = [rng.random() > rate for _ in question]
        texts.append(" ".join(w if k else "other" for w, k in zip(question, kept, strict=True)))
        runs = [len(list(run)) for same, run in groupby(kept) if same]
        covered = sum(length for length in runs if length >= 4)
        least = 8 if all(kept) or len(question) >= 24 else 13
        if covered >= least and covered / len(question) >= min_overlap:
            expected[row] = round(covered / len(question), 3)
    clean(tmp_path, texts, [{"q": " ".join(q)} for q in questions], min_overlap=min_overlap)
    removals = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert {removal["row"]: removal["overlap"] for removal in removals} == expected
    assert 50 < len(expected) < 390


def test_parts_must_be_in_order_and_close_together(tmp_path):
    rng = random.Random(2)
    first, second, short, long = (" ".join(fresh_words(rng, n)) for n in (10, 10, 16, 17))
    texts = [f"{first} {short} {second}", f"{first} {long} {second}", f"{second} {first}"]
    assert removed_for(tmp_path, texts, [{"q": f"{first} {second}"}]) == [1, None, None]


def test_evidence_names_the_item_and_quotes_the_match(tmp_path):
    wrapped = textwrap.fill(QUESTION.upper().replace(",", " -"), 40)
    corpus = write_jsonl(
        tmp_path / "in.jsonl", ["clean", f"Quiz: {wrapped} Answer below.", "clean"]
    )
    other = write_items(tmp_path / "a.jsonl", [{"q": "some other words " * 5}, {"q": "too short"}])
    items = [{"id": "q1", "q": "x y z " * 9}, {"id": "q2", "q": QUESTION, "answer": "Nine"}]
    benchmark = write_items(tmp_path / "b.jsonl", items)
    done = cli.run(
        "decontaminate", corpus, "--against", other, "--against", benchmark, "-o", tmp_path / "out"
    )
    assert texts_in(tmp_path / "out") == ["clean", "clean"]
    [removed] = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    assert removed["duplicate_of"] == {"file": str(benchmark), "row": 2, "id": "q2"}
    assert (removed["row"], removed["overlap"], removed["item"]) == (2, 1, f"{QUESTION}\nNine")
    quoted = removed["before"], removed["match"], removed["after"]
    assert quoted == ("2\nQuiz: A ", wrapped[2:-1], "? Answer below.")
    summary = done.stderr.decode()
    assert f"{other}: 0 of 2 items leaked (0.0%), 0 documents removed; 1 too short" in summary
    assert f"{benchmark}: 1 of 2 items leaked (50.0%), 1 document removed\n" in summary


def test_every_item_that_a_document_holds_has_leaked(tmp_path):
    rng = random.Random(3)
    questions = [" ".join(fresh_words(rng, 12)) for _ in range(4)]
    first = write_items(tmp_path / "a.jsonl", [{"q": q} for q in questions])
    second = write_items(tmp_path / "b.jsonl", [{"q": questions[1], "answer": n} for n in (1, 2)])
    corpus = write_jsonl(tmp_path / "in.jsonl", ["\n".join(questions[:3]), questions[0]])
    report = ms.decontaminate(corpus, tmp_path / "out", against=[first, second])
    assert [(b["items"], b["leaked"], b["hits"]) for b in report["benchmarks"]] == [
        (4, 3, 2),
        (2, 2, 0),
    ]


SUNDIAL = "A sundial is an example of:"
CHOICES = ["a water clock", "a solar instrument", "an engine part", "a garden plant"]


@pytest.mark.parametrize(
    "item",
    [
        {"question": SUNDIAL, "choices": CHOICES, "answer": 1},
        {"answer": 1, "choices": CHOICES, "question": SUNDIAL, "subject": "history of science"},
        {"id": "x", "question": {"stem": SUNDIAL, "choices": [{"text": c} for c in CHOICES]}},
        {"Question": SUNDIAL, **dict(zip("ABCD", CHOICES, strict=True)), "Answer": "B"},
    ],
)
def test_a_short_question_needs_its_answer_or_options(tmp_path, item):
    def asked(labels):
        return "\n".join([SUNDIAL, *map("{} {}".format, labels.split(), CHOICES)])

    leaks = [*map(asked, ["A. B. C. D.", "(a) (b) (c) (d)", "1) 2) 3) 4)", "i. ii. iii. iv."])]
    leaks += [f"{SUNDIAL} {', '.join(reversed(CHOICES))}", f"{SUNDIAL} a solar instrument."]
    others = [SUNDIAL, f"{SUNDIAL} 1. an old timepiece, B. a dial", " ".join(CHOICES[:2])]
    assert clean(tmp_path, leaks + others, [item]) == others


def test_changed_numbers_hide_nothing(tmp_path):
    story = "Ann has {} pears and sells {} of them for ${} each. How much does she earn in all?"
    texts = [story.format("1,250", "3/4", "2.50"), story.format(9, 4, 7)]
    assert clean(tmp_path, texts, [{"question": story.format(12, 5, 3)}]) == []


def test_a_sum_needs_its_own_numbers_and_operators(tmp_path):
    items = [{"input": "((-1 + 2 + 9 * 5) - (-2 + -4)) =", "target": "52"}]
    items += [{"input": "48 * 37 + 12 =", "target": 1788}]
    texts = ["Q: ((-1+2+9×5) − (-2+-4)) = ?", "So 48*37+12 = 1788.", "1 2 9 5 2 4", "48*37+12"]
    texts += ["((-1 + 2 + 9 * 5) + (-2 + -4)) =", "((-1 + 2 + 8 * 5) - (-2 + -4)) ="]
    assert removed_for(tmp_path, texts, items) == [1, 2, None, None, None, None]


@pytest.mark.parametrize("name", ["question", "instruction", "column"])
@pytest.mark.parametrize("rows", [11, 500])
def test_a_question_that_many_rows_repeat_is_found(tmp_path, name, rows):
    items = [{name: QUESTION, "answer": f"attempt {n} gives 9"} for n in range(rows)]
    texts = [QUESTION, QUESTION.replace("sheep and", "goats and"), "attempt 3 gives 9"]
    assert removed_for(tmp_path, texts, items) == [1, 1, None]


def test_questions_that_differ_in_numbers_alone_are_told_apart(tmp_path):
    task = "Work out the following sum with care and give nothing but the result: {} + {}"
    items = [{"q": task.format(n, n * n)} for n in range(40)]
    texts = [task.format(7, 49), task.format(7, 50), task.format("", "")]
    assert removed_for(tmp_path, texts, items) == [8, None, None]


def test_a_question_about_a_shared_table_is_found_under_other_labels(tmp_path):
    rng = random.Random(4)
    table, names = " ".join(fresh_words(rng, 50)), fresh_words(rng, 30)
    items = [{"input": f"{table} How old is {name}? (A) young (B) old"} for name in names]
    texts = [f"{table} How old is {names[4]}? 1. young 2. old", f"{table} How old is Ann?"]
    assert removed_for(tmp_path, texts, items) == [5, None]


def test_a_long_run_of_any_field_removes(tmp_path):
    answer = fresh_words(random.Random(5), 200)
    items = [{"question": QUESTION, "answer": " ".join(answer)}]
    runs = {n: [" ".join(answer[at : at + n]) for at in range(201 - n)] for n in (29, 30)}
    assert clean(tmp_path, runs[29] + runs[30], items) == runs[29]


def test_common_code_is_no_leak(tmp_path):
    prompt = (
        'def is_prime(n):\n    """Tell whether a number has no divisor but one and itself."""\n'
    )
    body = "if n < 2:\n return False\nfor k in range(2, n - 1):\n if n % k == 0:\n  return False\n"
    items = [{"task_id": "t/1", "prompt": prompt, "canonical_solution": body + "return True"}]
    texts = [prompt, f"def is_prime(n):\n{body}return True"]
    assert removed_for(tmp_path, texts, items) == [1, None]


def test_chinese_with_a_character_changed(tmp_path):
    rng = random.Random(6)
    question = "".join(rng.choices(KANJI, k=40))
    texts = [f"問：{question[:20]}あ{question[21:]}。", question[:15]]
    assert removed_for(tmp_path, texts, [{"question": question}]) == [1, None]


@pytest.mark.parametrize("keys", [("role", "content"), ("content", "role")])
def test_a_chat_s_question_is_what_the_user_says(tmp_path, keys):
    system = "You are a patient teacher who explains every step to young pupils"
    turns = [{"role": "system", "content": system}, {"role": "user", "content": QUESTION}]
    items = [{"messages": [{key: turn[key] for key in keys} for turn in turns]}]
    assert removed_for(tmp_path, [system, QUESTION], items) == [None, 1]


def test_what_cannot_be_told_from_ordinary_text_is_counted(tmp_path):
    items = [{"q": QUESTION}, {"q": "2+2=", "answer": "4"}, {"q": "Why?"}, {"q": None}, {"id": 7}]
    corpus = write_jsonl(tmp_path / "in.jsonl", ["2+2=4", "Why?"])
    benchmark = write_items(tmp_path / "b.jsonl", items)
    report = ms.decontaminate(corpus, tmp_path / "out", against=benchmark)
    assert (report["removed"], report["benchmarks"][0]["too_short"]) == (0, 4)


def test_repetitive_text_is_matched(tmp_path):
    items = [{"q": "again and " * 3000 + "stop"}]
    texts = ["again and " * 100_000, "again and " * 10]
    assert removed_for(tmp_path, texts, items) == [1, None]


def test_a_list_of_numbers_in_an_item_removes_nothing_else(tmp_path):
    item = f"Which number follows {NUMBERS} in the sequence?"
    assert clean(tmp_path, [f"Pages: {NUMBERS}", item], [{"q": item}]) == [f"Pages: {NUMBERS}"]


def test_a_template_removes_only_with_a_whole_item(tmp_path):
    task = "Read the following question with care and then answer it with just one single letter"
    items = [{"task": task, "q": f"word{n}"} for n in range(11)]
    assert clean(tmp_path, [task, f"{task}: word3"], items) == [task]
    items = [{"instruction": task, "input": f"{n} + {n}"} for n in range(11)]
    assert clean(tmp_path, [task, f"{task}\n### Input:\n3 + 3"], items) == [task]


def test_short_fields_are_joined_whatever_labels_stand_beside_them(tmp_path):
    item = {
        "id": "7a",
        "topic": "maps",
        "q": "What is the capital of Peru?",
        "a": ["It is Lima"],
        "set": "dev",
    }
    texts = ["What is the capital of Peru? It is Lima.", "What is the capital of Peru? Ask me."]
    assert clean(tmp_path, texts, [item]) == texts[1:]


def test_against_field_chooses(tmp_path):
    context = " ".join(fresh_words(random.Random(7), 40))
    items = [{"context": context, "question": QUESTION}]
    assert clean(tmp_path, [context, QUESTION], items) == []
    assert clean(tmp_path, [context, QUESTION], items, against_field="question") == [context]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, [], "bench.jsonl"),
        ("", [], "no item long enough"),
        ('{"q": "too short"}\n', [], "no item long enough"),
        (json.dumps({"q": QUESTION}) + "\n{\n", ["--on-error", "skip"], "line 2"),
        (json.dumps({"q": QUESTION}), ["--against-field", "question"], "question"),
        (json.dumps({"q": QUESTION}), ["--min-overlap", "70"], "from 0 to 1"),
    ],
)
def test_an_unusable_benchmark_is_an_error(tmp_path, content, options, cause):
    if content is not None:
        (tmp_path / "bench.jsonl").write_text(content)
    corpus = write_jsonl(tmp_path / "in.jsonl", ["text"])
    arguments = corpus, "--against", tmp_path / "bench.jsonl", "-o", tmp_path / "out", *options
    assert cause in cli.error_of("decontaminate", *arguments)
    assert not (tmp_path / "out").exists()


def test_standard_input_is_not_both_the_corpus_and_the_benchmark(tmp_path):
    with pytest.raises(ValueError, match="both an input and --against"):
        ms.decontaminate("-", tmp_path / "out", against="-", format="jsonl")


def test_a_match_is_quoted_wherever_it_stands_in_a_long_text(tmp_path):
    rng = random.Random(0)
    fillers = [*fresh_words(rng, 20), "größer", "½", "=\u0338", "\n", "漢字の文", "漢字の文" * 200]
    texts = [
        " ".join(rng.choices(fillers, k=before)) + f" {QUESTION} " + "filler " * rng.randrange(999)
        for before in range(0, 600, 3)
    ]
    assert not clean(tmp_path, texts, [{"question": QUESTION}], field="text")
    removals = read_jsonl(tmp_path / ".maybeset/out/removed.log")
    for text, removal in zip(texts, removals, strict=True):
        assert QUESTION.rstrip("?").endswith(removal["match"])
        assert removal["match"].endswith(QUESTION[2:-1])
        assert removal["before"] + removal["match"] + removal["after"] in text


def test_a_benchmark_of_over_a_million_words_loses_no_item(tmp_path):
    rng = random.Random(0)
    vocabulary = fresh_words(rng, 5000)
    questions = [" ".join(rng.choices(vocabulary, k=100)) for _ in range(12_200)]
    items = [{"question": question} for question in questions[:12_000]]
    rows = removed_for(tmp_path, questions[-400:], items)
    assert rows == [*range(11_801, 12_001), *[None] * 200]
