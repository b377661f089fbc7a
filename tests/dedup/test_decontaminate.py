import json
import random
import textwrap
from collections import defaultdict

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


def reference(texts, items):
    """For items of one field."""
    holders, wholes = defaultdict(set), set()
    for number, item in enumerate(items):
        if sum(weight for _, weight in words.tokens(item)) >= 16:
            wholes.add(" ".join(["", *(word for word, _ in words.tokens(item)), ""]))
        for gram in words.shingles(item, 13):
            holders[gram].add(number)
    grams = {
        g for g, held in holders.items() if len(held) <= 10 and not all(map(words.is_trivial, g))
    }

    def is_clean(text):
        flat = " ".join(["", *(word for word, _ in words.tokens(text)), ""])
        return grams.isdisjoint(words.shingles(text, 13)) and not any(w in flat for w in wholes)

    return list(filter(is_clean, texts))


@pytest.mark.parametrize("seed", range(3))
def test_output_equals_the_reference(tmp_path, seed):
    rng = random.Random(seed)
    openings = [sentence(rng, 15), sentence(rng, 14), NUMBERS, *[""] * 5]
    items = [f"{rng.choice(openings)} {sentence(rng, rng.randint(0, 20))}" for _ in range(85)]
    items += [" ".join(rng.choices(KANJI, k=rng.randint(10, 40))) for _ in range(15)]

    def excerpt():
        found = rng.choice(items).split()
        return " ".join(found[rng.choice([0, 0, 1, 4]) : rng.choice([None, None, -1, 13])])

    texts = [f"{sentence(rng, 9)}\n{excerpt().upper()}. {sentence(rng, 5)}" for _ in range(400)]
    expected = reference(texts, items)
    assert clean(tmp_path, texts, [{"q": item} for item in items]) == expected
    assert 50 < len(expected) < 350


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
    [removed] = read_jsonl(tmp_path / "out/.maybeset/removed.jsonl")
    assert removed["duplicate_of"] == {"file": str(benchmark), "row": 2, "id": "q2"}
    assert (removed["row"], removed["match"]) == (2, wrapped.removesuffix("?"))
    assert f"{other}: 0 hits (2 items, 1 too short to match)" in done.stderr.decode()
    assert f"{benchmark}: 1 hit (2 items)" in done.stderr.decode()


def test_a_list_of_numbers_in_an_item_removes_nothing_else(tmp_path):
    item = f"Which number follows {NUMBERS} in the sequence?"
    assert clean(tmp_path, [f"Pages: {NUMBERS}", item], [{"q": item}]) == [f"Pages: {NUMBERS}"]


def test_a_template_removes_only_with_a_whole_item(tmp_path):
    task = "Read the following question with care and then answer it with just one single letter"
    items = [{"task": task, "q": f"word{n}"} for n in range(11)]
    assert clean(tmp_path, [task, f"{task}: word3"], items) == [task]
    assert clean(tmp_path, [task], items[:10]) == []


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
    context = "this paragraph of context comes from an encyclopedia and may well stay in"
    items = [{"context": context, "question": QUESTION}]
    assert clean(tmp_path, [context, QUESTION], items) == []
    assert clean(tmp_path, [context, QUESTION], items, against_field="question") == [context]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (None, [], "bench.jsonl"),
        ("", [], "no item of 8 words"),
        ('{"q": "too short"}\n', [], "no item of 8 words"),
        (json.dumps({"q": QUESTION}) + "\n{\n", ["--on-error", "skip"], "line 2"),
        (json.dumps({"q": QUESTION}), ["--against-field", "question"], "question"),
    ],
)
def test_an_unusable_benchmark_is_an_error(tmp_path, content, options, cause):
    if content is not None:
        (tmp_path / "bench.jsonl").write_text(content)
    corpus = write_jsonl(tmp_path / "in.jsonl", ["text"])
    arguments = corpus, "--against", tmp_path / "bench.jsonl", "-o", tmp_path / "out", *options
    assert cause in cli.error_of("decontaminate", *arguments)
    assert not (tmp_path / "out").exists()
