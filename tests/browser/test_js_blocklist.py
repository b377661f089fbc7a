"""js/maybeset.js matches as `Blocklist` does. Python gives each expected answer as the test runs.

Every name here is only text: nothing is fetched or resolved.
"""

import random
from base64 import b64encode
from functools import cache
from itertools import chain

import pytest
from blocklist import test_adblock
from blocklist.test_matching import COVERED, ENTRIES, GOLDEN, PIECES

import maybeset as ms
from maybeset import Blocklist

pytestmark = pytest.mark.system

DISGUISES = list(chain(*COVERED.values()))
STARTS = [
    "",
    "",
    "http://",
    "https://",
    "HTTPS://",
    "hxxp[:]//",
    "//",
    "ws:\\",
    "x-y://",
    "mailto:",
]
USERS = ["", "", "", "", "spam@", "Spam+x@", "a:b@", '"A b"@', "É%40ẞ@", "a/b@", "Ann <spam@"]
HOSTS = [
    *("evil.example", "a.b.good.evil.example", "shared.example", "exact.example", "mail.example"),
    *(
        "a.b",
        "A.b.",
        "localhost",
        "bücher.example",
        "faß.example",
        "ＥＶＩＬ。example",
        "xn--a.example",
    ),
    *("日本語.example", "a.-5", "a.7", "192.0.2.1", "0xC0.0.513", "3221225985", "[192.0.2.1]"),
    *(
        "[2001:DB8::1]",
        "2001:db8::1",
        "[::ffff:192.0.2.1]",
        "[64:ff9b::]",
        "[64:ff9b::1:0]",
        "[::1]",
    ),
    *("[64:ff9b::5]", "[::ffff:1]", "[64:ff9b::1:2:3]", "evil[.]example", "%65vil.example"),
]
PORTS = ["", "", "", "", "", ":", ":80", ":000443", ":65535", ":65536"]
PATHS = ["", "/", "/", "/", "/kit/", "/bad/page.html", "/view?id=7", "/a/b/c/d"]
ODD_PIECES = [
    *" \t\n\0\x1c\x7f\x85\xa0\u200b\ufeff\udcff🐈'\"`{+;[",
    *("(", ")", " (Ann)"),
    "%0A",
    "%20",
    "%00",
    "%C3",
    "%5c",
]


def generated_url(rng):
    parts = [rng.choice(choices) for choices in (STARTS, USERS, HOSTS, PORTS, PATHS)]
    for _ in range(rng.randrange(6)):
        at = len(parts) if rng.random() < 0.85 else rng.randrange(len(parts))
        parts.insert(at, rng.choice(PIECES if rng.random() < 0.8 else ODD_PIECES))
    return "".join(parts) + ">" * parts.count("Ann <spam@")


def differences(urls, python, js):
    assert isinstance(js, list), js
    return [row for row in zip(urls, python, js, strict=True) if row[1] != row[2]]


def test_every_disguise(ask):
    lists = [ms.load(GOLDEN), Blocklist.build(entries=ENTRIES)]
    files = [GOLDEN.read_bytes(), lists[1].to_bytes()]
    for blocklist, answers in zip(lists, ask(files, DISGUISES, "match"), strict=True):
        assert differences(DISGUISES, map(blocklist.match, DISGUISES), answers) == []
    assert ask(files, DISGUISES) == [each.contains_many(DISGUISES).tolist() for each in lists]


@cache
def generated():
    """At this rate half of the keys that a check makes are hits, so a wrong key soon shows."""
    rng = random.Random(0)
    urls = [generated_url(rng) for _ in range(100_000)]
    rules = ["||shared.example/kit/a^$important", "@@||shared.example/kit/", "*.zip"]
    rules += ["@@||shared.example/kit/a/b/$important", "||a.b/a", "||a.b/a^", "@@|https://a.b/|"]
    rules += ["|https://a.b/view?", "||192.0.2.1/kit^", "*.exact.example CNAME ."]
    blocklist = Blocklist.build(entries=[*ENTRIES, *rules, *urls[:300]], error_rate=0.99)
    return blocklist, urls, list(map(blocklist.match, urls))


def test_generated_urls(ask):
    blocklist, urls, expected = generated()
    (answers,) = ask([blocklist.to_bytes()], urls, "match")
    assert differences(urls, expected, answers)[:10] == []
    assert min(expected.count(None), expected.count(Blocklist.UNPARSABLE)) > 3000
    assert len(set(expected)) > 1000


def test_each_url_is_spelled_as_python_spells_it(ask):
    """A listed URL's own entry matches, which shows the whole of its canonical form."""
    urls = generated()[1][:15_000]
    blocklist = Blocklist.build(entries=[url for url in urls if "\n" not in url])
    expected = list(map(blocklist.match, urls))
    assert differences(urls, expected, ask([blocklist.to_bytes()], urls, "match")[0])[:10] == []
    assert len(set(expected)) > 3000


def test_adblock_rules_and_subdomains(ask):
    lists = [Blocklist.build(entries=[pattern]) for pattern in test_adblock.PATTERNS]
    lists.append(ms.load(test_adblock.GOLDEN))
    urls = [*test_adblock.URLS, "e.example/dl/ok", "zone.example", "ann@a.zone.example"]
    answers = ask([blocklist.to_bytes() for blocklist in lists], urls, "match")
    assert answers == [list(map(blocklist.match, urls)) for blocklist in lists]


def test_a_host_that_runtimes_map_differently_is_never_passed(ask):
    blocklist = Blocklist.build(entries=["faß.example"])
    urls = ["https://FAẞ.example/", "fa%E1%BA%9E.example", "faß.example", "fass.example"]
    assert ask([blocklist.to_bytes()], urls) == [[True, True, True, False]]


def test_exceptions_rank_as_in_python(ask, tmp_path):
    (tmp_path / "allow").write_text("d.c.b.a.example\n__proto__.example")
    rules = ["a.example", "@@||b.a.example^", "||c.b.a.example^$important", "*.constructor"]
    blocklist = Blocklist.build(entries=rules, allow=tmp_path / "allow")
    urls = ["a.example", "b.a.example", "c.b.a.example", "d.c.b.a.example", "x.constructor"]
    assert ask([blocklist.to_bytes()], urls) == [[True, False, True, False, True]]


def test_the_limits_of_length_and_long_texts(ask):
    urls = [f"http://evil.example/{mark * size}" for mark in "a🐈" for size in (65_516, 65_517)]
    urls += [
        f"{start}{'a' * size}.evil.example" for start in ("https://", "x@") for size in (240, 241)
    ]
    runs = [" ", "h", "a.", "/a", "/..", "%25", '""', "<", "@", ":", "http:", "0"]
    urls += [f"{start}{run * 12_000}^>" for run in runs for start in ("a", "https://evil.example")]
    urls.append("evil.example/%" + "25" * 30_000)
    (answers,) = ask([GOLDEN.read_bytes()], urls, "match")
    assert answers == list(map(ms.load(GOLDEN).match, urls))


def test_all_matches_are_those_that_python_would_confirm(ask):
    asked = []
    blocklist = Blocklist.build(entries=ENTRIES, error_rate=0.99, confirm=asked.append)
    urls = [url for url in generated()[1][:5000] if not blocklist.match(url)]
    for url, entries in zip(urls, ask([blocklist.to_bytes()], urls, "matchAll")[0], strict=True):
        asked.clear()
        blocklist.match(url)
        assert entries == list(dict.fromkeys(asked)), url


def test_a_url_object_is_taken_and_a_number_is_not(call, ask):
    file = b64encode(GOLDEN.read_bytes()).decode()
    assert call("matchUrlObject", file=file, url="https://a.evil.example/") == "evil.example"
    assert ask([GOLDEN.read_bytes()], [7]) == ["TypeError: a blocklist checks a string or a URL"]
