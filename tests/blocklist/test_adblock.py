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


def test_a_list_without_a_header():
    blocklist = Blocklist.build(GOLDEN.parent.parent / "cases/lists/ublock.txt")
    hosts = ["ads.example", "video.example", "news.example", "ok.example"]
    assert [host for host in hosts if f"https://{host}/" in blocklist] == ["ads.example"]
    report = blocklist.report
    assert [skipped.line for skipped in report.unsupported_lines] == [2, 4, 5]
    assert (report.entries, report.disabled, report.unusable) == (1, 1, 0)


@pytest.mark.parametrize("mark", ["##", "#@#", "#?#", "#$#", "#@$?#", "#%#", "$$", "$@$"])
@pytest.mark.parametrize("sites", ["v.example", "v.example,w.*", "~a.v.example,v.example"])
def test_a_cosmetic_rule_is_unsupported_in_any_list(mark, sites):
    rules = [sites + mark + selector for selector in ("#id", ".ad", " .ad", "#a > b", "+js(x)")]
    for rule in rules:
        report = Blocklist.build(entries=[rule, "a.example"]).report
        assert (report.entries, report.unsupported) == (1, 1), rule


def test_without_a_header_patterns_are_unsupported_and_urls_are_entries():
    patterns = [".com/go/*?id=$doc", ".com/ads/", "://v.example/a", "v.example/pixel?$image,3p"]
    patterns += ["https://v.example/$script", "v.example/*/ad", "v.example/ad^"]
    patterns += ["*/ads/", "&ad=1", "###banner", "v.example/news##.ad"]
    urls = ["a.example", ".b.example", "*.c.example", "*@d.example", "e.example/dir/*"]
    urls += ["https://f.example/?a=$b|c*d", "g.example/$5", "h.example/#!/page", "_i@j.example"]
    urls += ["-k.blog.example", "::ffff:192.0.2.1"]
    for first_line in "! Title: A list", "@@||ok.example^":
        blocklist = Blocklist.build(entries=[first_line, "### A section", *patterns, *urls])
        assert [skipped.text for skipped in blocklist.report.unsupported_lines] == patterns
        assert (blocklist.report.entries, blocklist.report.unusable) == (len(urls), 0)


def test_in_a_list_of_urls_alone_nothing_is_taken_for_options():
    urls = ["https://a.example/$script", "b.example/x*y^"]
    blocklist = Blocklist.build(entries=["###Section", *urls])
    assert blocklist.contains_many(urls).all() and blocklist.report.unsupported == 0


def test_badfilter_switches_off_the_same_rule_in_any_list_and_no_other(tmp_path):
    rules = ["||a.example^", "||b.example^$doc,important", "||c.example^$important", "d.example"]
    rules += ["||e.example^", "@@||e.example^", "||f.example^", "||f.example^$all"]
    badfilters = ["||A.example^$badfilter  # why", "||b.example^$important,badfilter,document"]
    badfilters += [f"||{name}.example^$badfilter" for name in "cdf"] + ["@@||e.example^$badfilter"]
    paths = [tmp_path / "rules", tmp_path / "badfilters"]
    for path, lines in zip(paths, (rules, badfilters), strict=True):
        path.write_text("\n".join(lines))
    for lists in paths, paths[::-1]:
        blocklist = Blocklist.build(lists)
        assert [name for name in "abcdef" if f"{name}.example" in blocklist] == list("cdef")
        assert set(Blocklist.read_entries(lists)) == {f"{name}.example" for name in "cdef"}
        assert [skipped.line for skipped in blocklist.report.unsupported_lines] == [3, 4]
        assert blocklist.report.disabled == 4


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("false", False),
        ("true", True),
        ("env_safari", False),
        ("!env_mobile", True),
        ("(adguard && !adguard_ext_safari)", False),
        ("!a || b && c", True),
        ("!(a || !b) || !!c", False),
    ],
)
def test_rules_under_a_condition(condition, holds):
    lines = [f"!#if {condition}", "||a.example^", "!#if !x", "b.example", "!#endif", "!#else"]
    blocklist = Blocklist.build(entries=[*lines, "||c.example^", "!#endif", "||d.example^"])
    blocked = "".join(name for name in "abcd" if f"{name}.example" in blocklist)
    assert (blocked, blocklist.report.unsupported) == (("abd", 1) if holds else ("cd", 2))


@pytest.mark.parametrize("condition", ["", "a &&", "a b", "(" * 9999 + "a" + ")" * 9999], ids=len)
def test_rules_under_an_unreadable_condition_apply(condition):
    blocklist = Blocklist.build(entries=[f"!#if {condition}", "||a.example^", "!#endif"])
    assert "a.example" in blocklist and blocklist.report.unusable == 1
