"""What an entry covers. Every name here is only text: nothing is fetched or resolved."""

import pickle
import random
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import maybeset as ms
from maybeset import Blocklist
from maybeset._native import blocklist as native
from maybeset.blocklist import canonical

GOLDEN = Path(__file__).parent.parent / "golden/blocklist.mset"
ENTRIES = [
    "evil.example",
    "bücher.example",
    "192.0.2.1",
    "2001:db8::1",
    "0.0.0.0 exact.example",
    "https://shared.example/bad/page.html",
    "https://shared.example/kit/",
    "https://shared.example/view?id=7",
    "https://app.example/#!/bad",
    "spam@mail.example",
    "@@||good.evil.example^",
]


@pytest.fixture(scope="module", params=["built", "golden"])
def blocklist(request):
    return Blocklist.build(entries=ENTRIES) if request.param == "built" else ms.load(GOLDEN)


COVERED = {
    "evil.example": [
        "evil.example",
        "HTTP://EVIL.Example./",
        "https://a.b.c.d.e.f.g.evil.example/x/y?z#w",
        "https://bank.example:pw@evil.example:8443/",
        "http://evil.example\\@bank.example/",
        "http://%65vil%2Eexample/",
        "http://ｅｖｉｌ。example/",
        "http://ev\u00adil.example/",
        "http://.evil..example../",
        "http://ev\til.exa\nmple/",
        "\u00a0 hhttps://evil.example\u200b",
        "hxxps[:]//evil[.]example",
        "https:evil.example",
        "https:\\\\evil.example",
        "http//evil.example",
        "http://https://evil.example",
        "//evil.example",
        "ftp://evil.example",
        "evil.example:8080/x",
        "under_score.evil.example",
        "good.evil.example.evil.example",
        "http://good.evil.example@evil.example/",
        "evil.example?<a@bank.example>",
        "first.last/x@evil.example",
        "ann@bank.example(@evil.example/)",
        "=?utf-8?q?Ann?= <a#b@evil.example>",
        "anyone@mx.evil.example",
        '"boss@bank.example" <x@Evil.example>',
    ],
    "xn--bcher-kva.example": ["http://BÜCHER.example", "xn--bcher-kva.example", "a@bücher.example"],
    "192.0.2.1": [
        "http://3221225985/",
        "http://0xC0.0.01001/",
        "http://0300.0.2.1../",
        "http://[::ffff:192.0.2.1]/",
        "http://[64:ff9b::c000:201]/",
        "root@[192.0.2.1]",
    ],
    "[2001:db8::1]": ["http://[2001:0DB8:0:0::1]:80/x"],
    "exact.example": ["http://exact.example/any/page", "a@exact.example"],
    "shared.example/bad/page.html": [
        "http://www.shared.example/bad/page.html?utm=1#x",
        "shared.example//bad/./x/../page.html",
        "shared.example/%2562ad%2Fpage.html",
        "shared.example/x/%252e%252e/bad/page.html",
    ],
    "shared.example/kit/": ["shared.example/kit/", "shared.example/kit/a/b/c/d/e/f.php?x"],
    "shared.example/view?id=7": ["https://shared.example/view?id=%37"],
    "app.example/#": ["https://app.example/#!/bad"],
    "spam@mail.example": [
        "SPAM@mail.example",
        "mailto:spam+x@mail.example?subject=a",
        "spam@mail.example (Ann, Sales/EU)",
        "(Ann) spam@mail.example",
        "Ann <spam@mail.example> (work)",
    ],
    None: [
        "ann@good.example (Ann)",
        "ann@good.example(evil.example)",
        "notevil.example",
        "evil.example.org",
        "http://evil.example@bank.example/",
        "https://bank.example/?next=http://evil.example/",
        "http://localhost/",
        "a.good.evil.example/x",
        "sub.exact.example",
        "10.192.0.2",
        "shared.example",
        "shared.example/bad/",
        "shared.example/bad/page.html2",
        "shared.example/kitchen/",
        "shared.example/view?id=8",
        "app.example/other",
        "a/b@mail.example",
        "friend@mail.example",
        "mail.example",
    ],
    Blocklist.UNPARSABLE: [
        "",
        "words",
        "http://",
        "http://a b.example/",
        "http://[::1",
        "http://evil.example,",
        "http://%2565vil.example/",
        "javascript:alert(1)",
        "file:///bank.example/x",
        "/bank.example/x",
        "a@evil.example, b@bank.example",
        "http://\udcff.example/",
        "\udcff@mail.example",
        "a." * 200 + "example",
        "bank.example/" + "a" * 70_000,
    ],
}


@pytest.mark.parametrize("entry", COVERED)
def test_what_an_entry_covers(blocklist, entry):
    urls = COVERED[entry]
    assert {url: blocklist.match(url) for url in urls} == dict.fromkeys(urls, entry)
    assert blocklist.contains_many(urls).tolist() == [url in blocklist for url in urls]
    assert (urls[0] in blocklist) == (entry is not None)


@pytest.mark.parametrize(
    ("given_path", "path", "query"),
    [
        ("/%25%32%35", "/%25", ""),
        ("/%%%25%32%35asd%%", "/%25%25%25asd%25%25", ""),
        ("/%" + "25" * 30_000, "/%25", ""),
        ("/blah/..", "/", ""),
        ("/ab%23cd#e", "/ab%23cd", ""),
        ("/a b/é%80", "/a%20b/%C3%A9%80", ""),
        ("//two?more//slashes/../", "/two", "more//slashes/../"),
        ("?r?s", "/", "r?s"),
        ("/a//../b/.", "/a/b/", ""),
    ],
    ids=lambda text: text[:20],
)
def test_canonical_paths(given_path, path, query):
    assert canonical.parse(f"http://a.example{given_path}") == ("a.example", path, query, "")


PIECES = [
    "a",
    "B1",
    "0x1",
    "7",
    ".",
    "..",
    "-",
    "_",
    "/",
    "//",
    "?",
    "=",
    ":",
    ",",
    "http",
    "tp",
    "%",
    "%2e",
    "%2F",
    "%25",
    "%3f",
    "#",
    "@",
    "<",
    ">",
    "^",
    "|",
    "*",
    "$",
    "[.]",
    "\\",
    "é",
]


def test_the_native_short_cut_agrees_with_the_parser():
    choose = random.Random(0)
    taken = 0
    for _ in range(20_000):
        start = choose.choice(["", "http://", "HTTPS://"]) + choose.choice(["a.b", "A.b/", "x@y."])
        text = start + "".join(choose.choices(PIECES, k=choose.randrange(7)))
        if plain := native.parse_plain(text):
            assert plain == canonical._parse_fully(text), text
            assert canonical.parse_all_meanings(text) == [plain]
            taken += 1
    assert taken > 4000


@given(st.lists(st.sampled_from(["%", "2", "5", "3", "%25", "4", "1", "x"])).map("".join))
def test_unescaping_in_one_pass_equals_unescaping_again_and_again(text):
    data = text.encode()
    while (unescaped := unquote_to_bytes(data)) != data:
        data = unescaped
    assert unquote_to_bytes(native.canonical_path(f"/?{text}")[1]) == data


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*PIECES, " "])).map("".join))
def test_a_listed_url_is_always_found(path):
    url = f"https://a.b.c.d.e.f.example/x{path}"
    blocklist = Blocklist.build(entries=["other.example", url])
    assert blocklist.match(url) not in (None, Blocklist.UNPARSABLE)


def test_deep_entries_cover_what_is_below_them():
    blocklist = Blocklist.build(entries=["a.b.c.d.e.f.example", "x.example/1/2/3/4/5/6/", "*.zip"])
    assert blocklist.contains_many(
        ["z.a.b.c.d.e.f.example", "x.example/1/2/3/4/5/6/7", "a.zip"]
    ).all()


def test_the_narrowest_entry_is_given():
    entries = [
        "x.example/a/b/c?d",
        "x.example/a/b/c",
        "x.example/a/b/",
        "x.example/a/",
        "x.example",
    ]
    for start, entry in enumerate(entries):
        assert Blocklist.build(entries=entries[start:]).match(entries[0]) == entry


def test_the_rate_is_for_a_whole_check():
    shapes = [("w." * h, "/d" * d) for h in range(4) for d in range(4)]
    entries = [f"{host}e{n}.example{path}/" for n in range(100) for host, path in shapes]
    blocklist = Blocklist.build(entries=entries, error_rate=1 / 16)
    wrong = blocklist.contains_many(f"w.w.w.o{n}.example/d/d/d/x" for n in range(8000)).sum()
    assert 400 < wrong < 570  # 16 probes at 1/256 give 486, give or take 21.


def test_false_positives_never_unblock_and_confirm_removes_them(tmp_path):
    listed = [f"e{n}.example" for n in range(2000)]
    others = [f"o{n}.example" for n in range(2000)]
    (tmp_path / "list").write_text("\n".join(listed))
    (tmp_path / "allow").write_text("\n".join(f"a{n}.example" for n in range(2000)))
    Blocklist.build(tmp_path / "list", 0.5, allow=tmp_path / "allow").save(tmp_path / "b.mset")
    rough = Blocklist.load(tmp_path / "b.mset")
    assert rough.contains_many(listed).all() and rough.contains_many(others).sum() > 800
    assert not rough.contains_many(f"a{n}.example" for n in range(2000)).any()
    full = set(Blocklist.read_entries(tmp_path / "list"))
    exact = Blocklist.load(tmp_path / "b.mset", confirm=full.__contains__, mmap=True)
    for each in (exact, pickle.loads(pickle.dumps(exact)), exact.copy()):
        assert each.contains_many(f"www.{name}" for name in listed).all()
        assert not each.contains_many(others).any()


def test_batches_and_storage(blocklist):
    urls = ["evil.example", "bank.example"]
    for batch in (np.array(urls), pa.array(urls), pa.chunked_array([urls]), map(str.encode, urls)):
        assert blocklist.contains_many(batch).tolist() == [True, False]
    for bad in ("evil.example", [None], pa.array(["a.example", None])):
        with pytest.raises(TypeError):
            blocklist.contains_many(bad)
    assert ms.from_bytes(blocklist.to_bytes()) == blocklist
    assert Blocklist.build(entries=ENTRIES) == Blocklist.build(entries=ENTRIES[::-1])


def test_a_secret_is_needed_to_load(tmp_path):
    Blocklist.build(entries=ENTRIES, secret=b"s" * 16).save(tmp_path / "b.mset")
    assert "evil.example" in Blocklist.load(tmp_path / "b.mset", secret=b"s" * 16)
    with pytest.raises(ms.IncompatibleError, match="secret"):
        Blocklist.load(tmp_path / "b.mset")
