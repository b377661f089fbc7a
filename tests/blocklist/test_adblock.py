"""An Adblock rule covers what it does in Adblock, or is counted as unsupported."""

import re
from itertools import product
from pathlib import Path

import pytest

import maybeset as ms
from maybeset import Blocklist

GOLDEN = Path(__file__).parent.parent / "golden/blocklist.v2.mset"
GOLDEN_ENTRIES = [
    "||e.example/dl^",
    "||e.example/ads/b_",
    "|https://e.example/one|",
    "@@|https://e.example/dl/ok|",
    "*.zone.example CNAME .",
]
PATHS = ["/", "/dl", "/DL", "/dl/", "/dl/x.exe", "/dl.exe", "/dl-2", "/dlx", "/dl;x", "/dl%20x"]
PATHS += ["/dl?a=1", "/dl?a=12", "/dl?a=1&b", "/?a=1", "/x/dl", "/.git"]
HOSTS = ["e.example", "sub.e.example", "note.example"]
URLS = [f"https://{host}{path}" for host, path in product(HOSTS, PATHS)]
PATTERNS = [
    "".join(parts)
    for parts in product(["||", "|https://"], ["e.example"], PATHS, ["", "*", "^", "^*", "|"])
]
PATTERNS += ["||e.example^", "|https://e.example^", "||e.example/dl?", "||e.example/."]
PATTERNS += ["||*.e.example^", "||192.0.2.1/dl^"]
URLS += ["https://192.0.2.1/dl/x"]


def adblock_matches(pattern, url):
    """By the definition of each mark in Adblock Plus's "How to write filters"."""
    marks = {"||": r"^https://([^/]*\.)?", "*": ".*", "^": r"([^\w.%-]|$)"}
    parts = [marks.get(part, re.escape(part)) for part in re.findall(r"\|\||.", pattern)]
    parts[0], parts[-1] = parts[0].replace(r"\|", "^"), parts[-1].replace(r"\|", "$")
    return bool(re.search("".join(parts), url, re.IGNORECASE))


def test_a_rule_and_its_exception_cover_what_they_do_in_adblock():
    for pattern in PATTERNS:
        expected = [url for url in URLS if adblock_matches(pattern, url)]
        blocking = Blocklist.build(entries=[pattern])
        excepting = Blocklist.build(entries=["*.example", "192.0.2.1", f"@@{pattern}"])
        assert expected, pattern
        assert [url for url in URLS if url in blocking] == expected, pattern
        assert [url for url in URLS if url not in excepting] == expected, pattern


@pytest.mark.parametrize(
    "rule",
    [
        "||e.example/a*b",
        "||e.example/a^b",
        "||e.example/a^|",
        "||e.example/#a",
        "||e.example*",
        "||e.example?a",
        "||*.e.example/a",
        "||e.example/a$match-case",
        "|https://e.example:8443/a",
        "|https://",
    ],
)
def test_other_rules_are_counted(rule):
    report = Blocklist.build(entries=["a.example", rule, f"@@{rule}"]).report
    assert (report.entries, report.exceptions, report.unsupported) == (1, 0, 2)


def test_a_path_rule_sees_through_disguises():
    blocklist = Blocklist.build(entries=["||Bücher.example/é/dl^"])
    assert "hxxp://xn--bcher-kva.example/x/..//%C3%A9/%64L/x" in blocklist


def test_a_rate_too_low_for_so_many_lengths_is_refused_with_the_lowest():
    rules = [f"||e.example/{'a' * length}" for length in range(1, 1501)]
    with pytest.raises(ValueError, match=r"1,500 keys; raise error_rate above 1\.5e-12"):
        Blocklist.build(entries=rules, error_rate=1e-12)
    assert "e.example/ab" in Blocklist.build(entries=rules, error_rate=1.6e-12)


def test_the_golden_file():
    answers = {
        "a.e.example/DL/x.exe": "||e.example/dl^",
        "e.example/ads/b_1.gif": "||e.example/ads/b_*",
        "e.example/one": "|e.example/one|",
        "e.example/one?a": None,
        "e.example/dl/ok": None,
        "a.e.example/dl/ok": "||e.example/dl^",
        "ann@a.zone.example": "*.zone.example",
        "zone.example": None,
    }
    assert {url: ms.load(GOLDEN).match(url) for url in answers} == answers
    assert Blocklist.build(entries=GOLDEN_ENTRIES).to_bytes() == GOLDEN.read_bytes()
