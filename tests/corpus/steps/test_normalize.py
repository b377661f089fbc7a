import itertools
import json
import random
import tarfile
from pathlib import Path

import ada_url
import pytest
from support import cli
from support.corpora import documents, kept_by, read_jsonl, texts_in, write_jsonl, write_shards
from support.engines import as_streamed, write_mixed

import maybeset as ms

# The spellings on one line name one page, and no two lines do.
PAGES = [
    [
        "http://example.com/a",
        "HTTPS://WWW.Example.COM:443/a/",
        "http://example.com:80/a#top",
        "http://example.com:/a?",
        "http://example.com/./a",
        "http://example.com/b/../a",
        "http://example.com/../b/c/%2E%2e/.%2e/a/.",
        "https://example.com/a/?utm_source=x&UTM_medium=y&fbclid=1#/",
    ],
    ["http://example.com", "https://example.com/", "http://www.example.com?gclid", "http://example.com#a/b?c"],
    ["http://example.com/A"],
    ["http://example.com/a//"],
    ["http://example.com/%61"],
    ["http://example.com/%C3%A9?q=%2F", "http://example.com/%c3%a9?q=%2f", "http://example.com/./é?q=%2f"],
    ["http://example.com/é?q=/"],
    ["http://example.com/.a/{b}\\%zz%", "http://example.com/c/../.a/{b}\\%zz%"],
    ["http://example.com/b/..%2Fa"],
    ["http://example.com/b/.../a"],
    ["http://example.com/a?p=/./"],
    ["http://example.com/a?p=/"],
    ["http://example.com/a/index.html"],
    ["http://example.com:443/a"],
    ["https://example.com:80/a"],
    ["http://example.com:8080/a", "https://example.com:8080/a/"],
    ["http://m.example.com/a"],
    ["http://www2.example.com/a"],
    ["http://example.com/a?p=1&q=2", "http://example.com/a?gclid=x&p=1&utm_id=3&q=2&_ga=4"],
    ["http://example.com/a?q=2&p=1"],
    ["http://example.com/a?p=1/"],
    ["http://example.com/a?p=1"],
    ["http://example.com/a?P=1"],
    ["http://example.com/a?ref=main"],
    ["http://example.com/a?source=x"],
    ["http://example.com/a?utm=33"],
    ["http://example.com/a?gclid2=1"],
    ["http://example.com/a?utm_id=1;page=2"],
    ["http://example.com/a?next=utm_id"],
    ["http://example.com/a#/inbox", "https://example.com/a/#/inbox"],
    ["http://example.com/a#/sent"],
    ["http://example.com/a#!sent"],
    ["http://Ann@example.com/a", "https://Ann@WWW.example.com/a"],
    ["http://ann@example.com/a"],
    ["http://www.com/", "http://WWW.com"],
    ["http://com/"],
    ["http://[2001:DB8::80]:80/", "https://[2001:db8::80]"],
    ["http://[2001:db8::80]:81/"],
    ["http://BÜCHER.example/", "http://bücher.example"],
    ["http://faß.example"],
    ["http://fass.example"],
]  # fmt: skip
NO_URLS = [
    "example.com/a",
    "Example.com/a",
    "ftp://example.com/a",
    "ftp://example.com/a/",
    "http://",
    "https://",
    "http://example.com/a#one is good",
    "http://example.com/a#one is bad",
    "http://example.com:x/a",
    "http://example.com:x/a/",
    "http://example.com\\A",
    "http://example.com\\a",
]
TEXTS = [
    ["Hello, world!", "hello   world", "HELLO\nWORLD.", "“Hello” — world"],
    ["Straße", "STRASSE."],
    ["7+3", "7 + 3?"],
    *([text] for text in ("helloworld", "7-3", "C++", "C#", "3.5", "35")),
    *([text] for text in ("...", "..", "ok 👍", "ok")),
]  # fmt: skip


@pytest.mark.parametrize(
    ("normalize", "groups"), [("url", [*PAGES, *([text] for text in NO_URLS)]), ("text", TEXTS)]
)
def test_the_first_of_each_group_stays_as_it_was(tmp_path, normalize, groups):
    texts, firsts = list(itertools.chain(*groups)), [group[0] for group in groups]
    assert kept_by(tmp_path, texts * 2, normalize=normalize) == firsts
    with ms.Deduper(normalize=normalize) as deduper:
        assert list(itertools.compress(texts, deduper.add_many(texts))) == firsts


def test_text_is_the_rule_that_near_has_for_short_texts():
    rng, marks = random.Random(0), [*"aAbé1 .,-+!'\n", "  ", "²", "…"]
    texts = ["".join(rng.choices(marks, k=rng.randint(1, 6))) for _ in range(20_000)]
    with ms.Deduper("near") as near, ms.Deduper(normalize="text") as exact:
        kept = exact.add_many(texts)
        assert (kept == near.add_many(texts)).all() and kept.sum() < len(set(texts)) - 1000


def test_text_applies_at_any_length_and_every_word_counts(tmp_path):
    long = " ".join(f"word{n}" for n in range(3000))
    texts = [long, long.upper().replace(" ", ",\n"), long.replace("word1500", "other")]
    assert kept_by(tmp_path, texts, normalize="text") == [texts[0], texts[2]]


def test_each_field_and_each_voice_of_a_chat_is_normalized_by_itself():
    def chat(asked, answered):
        turns = ("user", asked), ("assistant", answered)
        return {"messages": [{"role": role, "content": said} for role, said in turns]}

    with ms.Deduper(normalize="text", field="messages") as deduper:
        chats = [chat("Hi there", "Yes."), chat("hi, there!", "yes"), chat("Hi", "there yes")]
        assert deduper.add_many(chats).tolist() == [True, False, True]
    with ms.Deduper(normalize="url", field=["url", "n"]) as deduper:
        pairs = (
            ("http://a.b/#x", 1),
            ("https://a.b", 1),
            ("http://a.b/#x", 2),
            ("http://a.b", "1"),
        )
        records = [{"url": url, "n": n} for url, n in pairs]
        assert deduper.add_many(records).tolist() == [True, False, True, True]


@pytest.mark.parametrize("approximate", [None, 1e-9])
def test_a_reference_is_normalized_too(tmp_path, approximate):
    reference = write_jsonl(tmp_path / "ref.jsonl", ["https://www.a.example/x/"])
    path = write_jsonl(tmp_path / "in.jsonl", ["http://a.example/x", "http://b.c", "http://B.c"])
    options = {"normalize": "url", "against": reference, "approximate": approximate}
    report = ms.dedup(path, tmp_path / "out", **options)
    assert (report["kept"], report["removed"], report["in_reference"]) == (1, 2, 1)


@pytest.mark.parametrize("normalize", ["text", "url"])
def test_both_engines_agree(tmp_path, normalize):
    folder = write_mixed(tmp_path)
    more = [text.upper() for text in documents(0, 50)] + list(itertools.chain(*PAGES))
    write_shards(folder / "more", more, 2)
    report = as_streamed("sharded", tmp_path, folder, ms.dedup, normalize=normalize)
    assert report["removed"] > ms.dedup(folder, dry_run=True)["removed"]


def test_a_state_keeps_the_setting(tmp_path):
    def day(name, url, **options):
        path = write_jsonl(tmp_path / f"{name}.jsonl", [url])
        ms.dedup(path, tmp_path / name, state=tmp_path / "state", **options)
        return texts_in(tmp_path / name)

    assert day("one", "http://a.example/", normalize="url") == ["http://a.example/"]
    assert day("two", "https://www.a.example", normalize="url") == []
    for other in None, "text":
        with pytest.raises(ms.IncompatibleError, match=f"normalize url, not {other or 'unset'}"):
            day("three", "x", normalize=other)


def test_the_evidence_shows_the_texts_as_they_were(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["Good Morning, Ann!", "good morning  ann"])
    cli.run("dedup", path, "-o", tmp_path / "out", "--normalize", "text")
    evidence = tmp_path / ".maybeset/out"
    assert read_jsonl(evidence / "removed.log")[0]["duplicate_of"]["row"] == 1
    page = (evidence / "report.html").read_text()
    assert "Good Morning, Ann!" in page and "good morning  ann" in page
    assert json.loads((evidence / "report.json").read_text())["settings"]["normalize"] == "text"


def test_lines_from_a_pipe():
    urls = b"http://a.example/\r\nhttps://A.example\r\na\r\nA\r\n"
    done = cli.run("dedup", "--normalize", "url", stdin=urls)
    assert done.stdout == b"http://a.example/\r\na\r\nA\r\n"


def test_other_modes_and_other_names_are_refused():
    with pytest.raises(ValueError, match="--normalize is not for mode near, but for exact"):
        ms.Deduper("near", normalize="text")
    with pytest.raises(ValueError, match=r"normalize must be .*text.*url"):
        ms.Deduper(normalize="lower")


def test_dot_segments_are_resolved_as_by_a_browser():
    rng, segments = random.Random(0), ["a", "b", "", ".", "..", "...", ".a", "%2E", ".%2E", "é"]
    urls = ["http://h/" + "/".join(rng.choices(segments, k=rng.randint(1, 6))) for _ in range(5000)]
    pages = [ada_url.normalize_url(url).removesuffix("/") for url in urls]
    with ms.Deduper(normalize="url") as ours, ms.Deduper() as theirs:
        assert ours.add_many(urls).tolist() == theirs.add_many(pages).tolist()


def test_dots_and_escapes_are_found_at_any_offset():
    with ms.Deduper(normalize="url") as deduper:
        for length in range(1, 50):
            start = f"http://{'h' * length}"
            for end in "", "x" * 20:
                paths = "/%C3%A9", "/%c3%a9", "/é", "/./%C3%A9", "/a/%2e%2e/é"
                assert deduper.add_many([start + path + end for path in paths]).sum() == 1
            assert deduper.add_many([start, start + "/.", start + "/ "]).tolist() == [1, 0, 1]


def test_a_state_of_0_2_0_keeps_its_rule_for_urls(tmp_path):
    state = tmp_path / "state"
    with tarfile.open(Path(__file__).parents[2] / "golden/states/urls-2.tar.gz") as archive:
        archive.extractall(state, filter="data")
    known = [f"http://example.com/{path}" for path in ("./a", "b/../c", "%c3%a9", "ü")]
    for day, new in enumerate(["http://example.com/a", "http://example.com/%C3%A9"]):
        (urls := tmp_path / f"{day}.txt").write_text("\n".join([*known, new]), "utf-8")
        report = ms.dedup(urls, tmp_path / "out", normalize="url", state=state)
        assert (tmp_path / "out" / urls.name).read_text() == new and "URLs" in report["old_rule"]
