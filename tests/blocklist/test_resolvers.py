"""The lists of DNS resolvers. Every name here is only text: nothing is resolved."""

import pytest

from maybeset import Blocklist

ZONE = """$TTL 300
@ SOA localhost. root.localhost. 1 2 3 4 5
  NS localhost.
ads.example CNAME .
*.ads.example CNAME .
"""
FULL_ZONE = """; A feed
$ORIGIN rpz.test.
@\t3600\tIN\tSOA\tns.rpz.test. admin.rpz.test. ( ; (remark)
\t\t2024 ; serial (a date)
\t\t1h 15m 30d
\t\t2h )
\tIN\tNS\tns.rpz.test.
one.example\t60\tIN\tCNAME\t*.\t; why
*.below.example in 1h cname rpz-drop.
ok.below.example CNAME rpz-passthru.
old.below.example CNAME old.below.example.
garden.example.rpz.test. A 192.0.2.1
  AAAA 2001:db8::1
$ORIGIN deep.example.rpz.test.
www CNAME warning.test.
"""


@pytest.fixture
def build(tmp_path):
    def build(text, **options):
        (tmp_path / "list").write_bytes(text.encode())
        return Blocklist.build(tmp_path / "list", **options)

    return build


def blocked(blocklist, names):
    return [name for name in names.split() if f"https://{name}.example/x" in blocklist]


def skipped(blocklist):
    report = blocklist.report
    return [line.line for line in report.unusable_lines], [
        line.line for line in report.unsupported_lines
    ]


@pytest.mark.parametrize(
    "text",
    [
        ZONE,
        'server:\nlocal-zone: "ads.example." always_nxdomain\n',
        'server:\n\tlocal-zone: ads.example redirect # why\n\tlocal-data: "ads.example A 0.0.0.0"',
        "address=/ads.example/0.0.0.0\n",
        "address=/ads.example/#\n",
        "address=/.ads.example/:: # why\n",
        "local=/ads.example/ # see https://feed.example/\n",
        'local="/ads.example/"\n',
        "server=/more.example/ads.example/\n",
    ],
)
def test_a_domain_in_each_format(build, text):
    for blocklist in build(text), build("\ufeff" + text.replace("\n", " \r\n\r\n"), column="url"):
        assert blocked(blocklist, "ads a.b.ads notads") == ["ads", "a.b.ads"]
        assert skipped(blocklist) == ([], [])


def test_a_zone_tells_a_name_from_those_below_it(build):
    blocklist = build(FULL_ZONE)
    listed = "one a.below a.ok.below garden www.deep"
    assert blocked(blocklist, f"{listed} a.one below ok.below old.below deep") == listed.split()
    assert (blocklist.report.entries, skipped(blocklist)) == (4, ([], []))


def test_a_zone_as_bind_writes_it(build):
    text = "$ORIGIN .\nrpz IN SOA a. b. (\n 1 2 3 4 5\n )\n$ORIGIN example.rpz.\nads CNAME .\n"
    assert build(text).match("ads.example") == "ads.example"


def test_what_a_resolver_list_cannot_say_here_is_counted(build):
    unsupported = [
        "32.1.2.0.192.rpz-ip CNAME .",
        "ns.example.rpz-nsdname CNAME .",
        "slow.example CNAME rpz-tcp-only.",
        "$INCLUDE more.rpz",
        "server=/office.example/192.0.2.53",
        "address=/#/",
        "address=/*ads.example/",
        'local-zone: "office.example" transparent',
    ]
    blocklist = build("\n".join([*unsupported, "far.example.rpz.test. CNAME .", ZONE]))
    assert skipped(blocklist) == ([9], list(range(1, 9)))
    assert blocklist.report.entries == 2


@pytest.mark.parametrize(
    ("block", "exception"),
    [
        ("local=/{}/", "server=/{}/#"),
        ("local-zone: {} refuse", "local-zone: {} always_transparent"),
        ("local-zone: {} static", 'local-zone: "{}." transparent'),
        ("*.{} CNAME .", "*.{} CNAME rpz-passthru."),
    ],
)
def test_an_exception_never_frees_a_longer_name_that_is_blocked(build, block, exception):
    lines = [exception.format(name) for name in ("ok.a.example", "b.example")]
    lines += [block.format(name) for name in ("a.example", "ads.b.example")]
    blocklist = build("\n".join(lines))
    assert blocked(blocklist, "x.a x.ok.a x.b x.ads.b") == ["x.a", "x.ads.b"]
    assert skipped(blocklist) == ([], [2])


@pytest.mark.parametrize("zone_type", ["transparent", "typetransparent", "inform"])
def test_a_transparent_zone_unblocks_only_what_it_does_in_unbound(build, zone_type):
    lines = [f"local-zone: {name}.example {zone_type}" for name in ("ok.a", "data.a", "b", "c")]
    lines += ["local-zone: a.example refuse", 'local-data: "data.a.example A 0.0.0.0"']
    blocklist = build("\n".join([*lines, "local-zone: c.example refuse"]), entries=["b.example"])
    assert blocked(blocklist, "a ok.a x.ok.a data.a b c") == ["a", "data.a", "b", "c"]
    assert skipped(blocklist) == ([], [2, 3, 4])
