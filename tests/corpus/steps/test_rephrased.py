import json
import pickle
import random

import numpy as np
import pytest
from support import cli
from support.corpora import read_jsonl, texts_in, write_jsonl

import maybeset as ms
from maybeset._native import rephrased as native
from maybeset.corpus.steps.rephrased import RephrasingFinder
from maybeset.corpus.steps.rephrased_index import Question
from maybeset.records.texts import Texts

QUESTION = (
    "Marisol keeps 14 beehives behind her orchard. Each hive yields 9 jars of honey in autumn, and "
    "she sells every jar at the harbour market for $1,250. How much does Marisol earn from honey?"
)
REPHRASED = (
    "Behind the orchard of Marisol stand fourteen beehives. In autumn, nine honey jars are yielded "
    "per hive. At the market by the harbour, a jar is sold for 1250 dollars. What are her earnings?"
)
SAME_SUBJECT = (
    "Honey is taken from the hive in autumn. A keeper with 30 colonies may fill 400 jars, most of "
    "which go to a local market."
)
CHOICE = {
    "question": "Durkheim argued that anomie arises from:",
    "choices": ["surplus value", "weakened moral regulation amid rapid upheaval", "bureaucracy"],
}
CHOICE_REPHRASED = "Moral regulation weakens amid rapid upheaval; for Durkheim, anomie follows."


def terms(text):
    return np.frombuffer(
        native.terms(Texts.from_list([text.encode()]), np.zeros(1, np.int64)), np.uint64
    ).tolist()


def found_in(texts, questions):
    find = RephrasingFinder(Question(question.encode()) for question in questions)
    return list(find(Texts.from_list([text.encode() for text in texts])))


def made_up(rng, count):
    return " ".join("".join(rng.choices("bcfhjkmnpqrtvwz", k=6)) for _ in range(count))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("bakes baked baking", "bake bake bake"),
        ("puppies carried running boxes classes", "puppy carry run box class"),
        ("calculation", "calculates"),
        ("sold children", "sells child"),
        ("The cat, which is on a mat", "CAT MAT"),
        ("parseHTTPHeader max_value2", "parse http header max value 2"),
        ("twelve, twice, seventeen, seventy", "12 2 17 70"),
        ("$1,200.50 3.0 19th", "1200.5 3 19"),
        ("[1,2,30,4000]", "1 2 30 4000"),
        ("Janet\u2019s \u201cducks\u201d cost 80,000\u20ac", "Janet's ducks cost 80000"),
        ("\uff14\uff12 \ufb01shes or\u00adchard", "42 fish orchard"),
        ("ЗАДАЧАМИ Straße", "задачах strasse"),
        ("東京に行く Tokyo", "tokyo"),
    ],
)
def test_spellings_that_give_the_same_terms(one, other):
    assert terms(one) == terms(other) != []


def test_spellings_that_give_different_terms():
    words = "1.5 15 150 1.05 123456789012 123456789013 theme note bus naïve native"
    assert len(set(terms(words))) == len(words.split())


def test_a_rephrasing_is_found_and_text_on_its_subject_is_not():
    (found,) = found_in([SAME_SUBJECT, REPHRASED, ""], ["Who wrote Middlemarch?", QUESTION])
    assert (found.document, found.item) == (1, 1)
    assert 0.8 < found.overlap < 1


def test_a_rephrasing_is_located_anywhere_in_a_long_page():
    rng = random.Random(0)
    pages = [f"{made_up(rng, before)} {REPHRASED} {made_up(rng, 300)}" for before in range(120)]
    found = found_in(pages, [QUESTION])
    assert [f.document for f in found] == list(range(len(pages)))
    assert {pages[f.document][f.start : f.end] for f in found} == {REPHRASED[:-1]}


def test_escapes_hide_nothing_on_either_side():
    def escaped(text):
        return json.dumps(json.dumps(text.replace(" ", "\n").replace("Marisol", "Marísol")))

    (plain,) = found_in([REPHRASED], [QUESTION])
    (found,) = found_in([text := escaped(REPHRASED)], [escaped(QUESTION)])
    assert found.overlap == plain.overlap
    assert text[found.start : found.end] == text[3:-4]


def test_terms_that_are_far_apart_or_in_different_documents_do_not_match():
    rng = random.Random(0)
    scattered = " ".join(f"{word} {made_up(rng, 6)}" for word in REPHRASED.split())
    assert found_in([scattered, *REPHRASED.split()], [QUESTION]) == []


def test_a_few_words_match_only_in_a_short_record():
    question = "Which treaty ceded Oregon to Polk's negotiators?"
    text = "By what treaty was Oregon ceded to the negotiators of Polk?"
    found = found_in([text, f"{text} {made_up(random.Random(0), 80)}"], [question])
    assert [f.document for f in found] == [0]


def test_everyday_words_do_not_match_a_small_benchmark():
    question = "How many days does it take to buy a new car with the money left each week?"
    assert found_in(["Each day I take money to buy it."], [question]) == []


def test_a_template_is_not_looked_for():
    rng = random.Random(0)
    template = made_up(rng, 40)
    asked = [made_up(rng, 10) for _ in range(11)]
    others = [made_up(rng, 10) for _ in range(3000)]
    texts = [f"{template} {made_up(rng, 10)}", " and ".join(asked[3].split())]
    found = found_in(texts, [f"{template} {question}" for question in asked] + others)
    assert [(f.document, f.item) for f in found] == [(1, 3)]


def test_a_template_with_other_numbers_is_not_looked_for():
    rng = random.Random(0)
    words = made_up(rng, 30).split()
    *questions, text = (" ".join(f"{w} {rng.randrange(9)}" for w in words) for _ in range(12))
    assert found_in([text], questions + [made_up(rng, 10) for _ in range(3000)]) == []


def test_a_question_that_many_rows_repeat_is_no_template():
    assert [f.item for f in found_in([REPHRASED], [QUESTION] * 50)] == [0]


def test_a_text_names_each_item_once_and_the_best_first():
    other = made_up(random.Random(0), 40)
    text = f"{REPHRASED} {made_up(random.Random(1), 200)} {REPHRASED} {other}"
    assert [f.item for f in found_in([text], [QUESTION, other])] == [1, 0]


@pytest.mark.parametrize("questions", [[], [""], ["2 + 2"], ["東京はどこですか"]])
def test_questions_without_terms_match_nothing(questions):
    assert found_in([*questions, QUESTION], questions) == []


def test_the_finder_can_be_sent_to_another_process():
    find = pickle.loads(pickle.dumps(RephrasingFinder([Question(QUESTION.encode())])))
    assert len(list(find(Texts.from_list([REPHRASED.encode()])))) == 1


def test_only_the_option_removes_rephrasings_and_the_evidence_marks_them(tmp_path):
    benchmark = tmp_path / "bench.jsonl"
    benchmark.write_text(json.dumps({"question": QUESTION, "answer": "157500"}) + "\n")
    corpus = write_jsonl(tmp_path / "in.jsonl", [SAME_SUBJECT, REPHRASED, QUESTION])
    ms.decontaminate(corpus, tmp_path / "plain", against=benchmark)
    assert texts_in(tmp_path / "plain") == [SAME_SUBJECT, REPHRASED]

    cli.run("decontaminate", corpus, "--against", benchmark, "--rephrased", "-o", tmp_path / "out")
    assert texts_in(tmp_path / "out") == [SAME_SUBJECT]
    evidence = tmp_path / ".maybeset/out"
    rephrased, quoted = read_jsonl(evidence / "removed.log")
    assert rephrased["rephrased"] is True
    assert rephrased["before"] + rephrased["match"] + rephrased["after"] == f"2\n{REPHRASED}"
    assert "rephrased" not in quoted
    assert (evidence / "report.html").read_text().count("<h3>Rephrased") == 1


@pytest.mark.parametrize("answer", [1, "B", "1", CHOICE["choices"][1]])
def test_the_right_option_counts_however_the_answer_names_it(answer):
    wrong = "Durkheim thought that anomie comes of bureaucracy and surplus value."
    against = [CHOICE | {"answer": answer}]
    marked = ms.contaminated([CHOICE_REPHRASED, wrong], against, rephrased=True)
    assert marked["is_contaminated"].to_pylist() == [True, False]
    assert marked["rephrased"].to_pylist() == [True, False]
    assert not any(ms.contaminated([CHOICE_REPHRASED], against)["is_contaminated"].to_pylist())
