import json
import random
import re
from html.parser import HTMLParser

import pytest
from support.corpora import sentence, write_jsonl

import maybeset as ms

ATTACK = "<script>alert(1)</script><img src=x onerror=alert(1)> one two three & four five six"


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.attributes, self.text, self.marked = [], set(), "", []
        self.feed((folder.parent / ".maybeset" / folder.name / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["mark"]:
            self.marked.append(data)

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")


@pytest.mark.parametrize(
    "mode", ["exact", "near", "paragraph", "ngram", "substring", "decontaminate"]
)
def test_the_page_stands_alone_and_text_stays_text(tmp_path, mode):
    body = f"{ATTACK}\n{sentence(random.Random(0), 200)}"
    records = [{"id": ATTACK, "text": text} for text in (body, body, f"{body}\n<img>")]
    path = tmp_path / "<img src=x>.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in [*records, {"<img>": 1}]))
    if mode == "decontaminate":
        against = write_jsonl(tmp_path / "<script>.jsonl", [ATTACK])
        ms.decontaminate(path, tmp_path / "out", against=against, on_error="keep")
    else:
        ms.dedup(path, tmp_path / "out", mode=mode, on_error="keep")
    page = Page(tmp_path / "out")
    assert ATTACK in page.text and path.name in page.text
    assert not {"script", "img", "link", "a"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes


def test_pairs_come_least_similar_first_with_their_differences_marked(tmp_path):
    rng = random.Random(1)
    first, second = sentence(rng, 300), sentence(rng, 300)
    texts = [
        first,
        second,
        first,
        f"{first} slightly",
        f"{second} {'rather more ' * 9}{sentence(rng, 30)}",
    ]
    ms.dedup(write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out", mode="near")
    page = Page(tmp_path / "out")
    similarities = re.findall(r"Similarity (\d\.\d+)", page.text)
    assert similarities == sorted(similarities) and len(similarities) == 3
    assert page.marked[1].startswith("rather more") and page.marked[2:] == ["slightly"]
    assert "Removals by similarity" in page.text and "Largest clusters" in page.text


def test_an_item_stands_beside_its_document_with_the_match_marked(tmp_path):
    question = "Ann has twelve pears and sells five of them, so how many pears are left to her?"
    items = write_jsonl(tmp_path / "items.jsonl", [question, sentence(random.Random(2), 20)])
    texts = [question, f"Quiz: {question.replace('five', 'six')} Think first."]
    ms.decontaminate(write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out", against=items)
    page = Page(tmp_path / "out")
    assert re.findall(r"Overlap (\d+)%", page.text) == ["94", "100"] and "50.0%" in page.text
    parts = ["Ann has twelve pears and sells", "of them, so how many pears are left to her"]
    assert page.marked[1:5] == parts * 2 and texts[1] in page.text


def roles(folder):
    page = (folder.parent / ".maybeset" / folder.name / "report.html").read_text()
    return re.findall(r'<div class="name"><b>(\w+)</b> \S*/(\w+\.jsonl, row \d)', page)


@pytest.mark.parametrize(
    ("annotate", "kept", "gone"), [(False, "Kept", "Removed"), (True, "Unmarked", "Marked")]
)
def test_each_side_of_a_pair_is_called_what_it_is(tmp_path, annotate, kept, gone):
    source = write_jsonl(tmp_path / "in.jsonl", ["one two", "One, two.", "three"])
    against = write_jsonl(tmp_path / "ref.jsonl", ["three"])
    options = {"normalize": "text", "keep": "longest", "annotate": annotate}
    ms.dedup(source, tmp_path / "out", against=against, **options)
    assert roles(tmp_path / "out") == [
        (kept, "in.jsonl, row 2"),
        (gone, "in.jsonl, row 1"),
        ("Reference", "ref.jsonl, row 1"),
        (gone, "in.jsonl, row 3"),
    ]
    assert ("remov" in Page(tmp_path / "out").text.lower().partition("records")[2]) != annotate


@pytest.mark.parametrize("field", [(), "text"])
def test_the_settings_say_when_all_of_a_record_is_checked(tmp_path, field):
    items = write_jsonl(tmp_path / "items.jsonl", [sentence(random.Random(2), 20)])
    source = write_jsonl(tmp_path / "in.jsonl", ["one"])
    report = ms.decontaminate(source, tmp_path / "out", against=items, field=field)
    assert report["settings"]["fields"] == ([field] if field else [])
    assert f"fields: {field or 'all'}" in Page(tmp_path / "out").text
