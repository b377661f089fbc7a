"""Lists as they are published and saved."""

import gzip

import pytest
from support.cli import error_of, run
from support.s3_server import bucket, s3_port  # noqa: F401

from maybeset import Blocklist
from maybeset.errors import InputError

FEED = ["a.example/x", "b.example/y,z"]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def entries(path, **options):
    return list(Blocklist.read_entries(path, **options))


def test_a_hosts_file(saved):
    path = saved(
        "# Hosts, domain\n127.0.0.1 localhost localhost.localdomain\n::1 ip6-localhost\n"
        "fe80::1%lo0 localhost\n255.255.255.255\tbroadcasthost\n0.0.0.0 0.0.0.0\n\n"
        "0.0.0.0 Ads.example  b_c.example# remark\n127.0.0.1\td.example\n"
    )
    assert entries(path) == ["ads.example", "b_c.example", "d.example"]
    assert Blocklist.build(path).report.unusable == 0


def test_plain_lines_as_people_save_them(saved):
    path = saved(
        "\ufeffDomain\r\n.a.example\r\n*.b.example # why\r\n\u3000c.example\u00a0\r\n\r\n"
        'hhttps://d.example/x y\r\n@e.example\r\n"f.example"\r\nAnn <G@h.example>\r\n'
        "192.0.2.1 ; note\r\nhttp://*.i.example/*"
    )
    assert entries(path) == [
        *(f"{name}.example" for name in "abc"),
        "d.example/x%20y",
        "e.example",
        "f.example",
        "g@h.example",
        "192.0.2.1",
        "i.example",
    ]
    assert Blocklist.build(path).report.unusable == 0


def test_unusable_entries_are_counted_with_file_and_line(saved):
    path = saved(
        b"a.example\nMy list\nhttp://com./\n3.14\nhttp://\nb\xe9.example\nc.example\t2024\n# \xe9\n"
    )
    report = Blocklist.build([saved("", "empty.txt"), path]).report
    assert (report.entries, report.unusable) == (1, 6)
    assert [line[:2] for line in report.unusable_lines] == [(str(path), n) for n in range(2, 8)]


def test_adblock_rules(saved):
    unsupported = [
        "news.example##.banner",
        "##.ad",
        "news.example#@#.ad",
        "||cdn.example^$third-party",
        "||cdn.example^$badfilter",
        "||ads*.example^",
        "||cdn.",
        "||cdn.example:8080^",
        "/banner[0-9]+/",
        ".example/ads/",
        "@@||ads.example^$domain=news.example",
    ]
    supported = [
        "||ads.example^",
        "@@||ok.ads.example^",
        "||worse.ok.ads.example^$important",
        "||cdn.example/bad.js^$all",
        "|https://cdn.example/dir/|",
    ]
    path = saved("\n".join(["[Adblock Plus 2.0]", "! Title: a list", *unsupported, *supported]))
    blocklist = Blocklist.build(path)
    assert [line.text for line in blocklist.report.unsupported_lines] == unsupported
    blocked = ["x.ads.example", "worse.ok.ads.example", "cdn.example/bad.js", "cdn.example/dir/"]
    clean = ["x.ok.ads.example", "news.example", "cdn.example", "cdn.example/dir/x"]
    assert blocklist.contains_many(blocked + clean).tolist() == [True] * 4 + [False] * 4
    assert "worse.ok.ads.example" not in Blocklist.build(path, allow=saved("ads.example", "allow"))


def test_a_range_of_addresses_is_not_taken_for_a_page():
    assert Blocklist.build(entries=["a.example", "192.0.2.0/24"]).report.unsupported == 1


@pytest.mark.parametrize(
    "text",
    [
        'id,URL,phish_detail_url\n1,a.example/x,http://feed.example/1\n2,"b.example/y,z",\n',
        "\ufeffdomain; Url \r\na.example;a.example/x\r\n;\r\n\r\nb.example;b.example/y,z\r\n",
        "Bad links,\n,\ndate\tPhishing URL\n2024\ta.example/x\n2024\tb.example/y,z\n",
        'Phishing URLs,,\nid,link,seen\n1,a.example/x,2024\n2,"b.example/y,z","two\nlines"\n',
        '# Feed, url, and more, free\n# id,url\n"1", "a.example/x"\n"2", "b.example/y,z"\n# 2 rows',
        '1,a.example/x,0.95\n2,"b.example/y,z",0.5\n',
        "url\na.example/x\nb.example/y,z\n",
    ],
)
def test_csv_feeds(saved, text):
    assert entries(saved(text, "feed.csv")) == FEED
    assert entries(saved(gzip.compress(text.encode()), "feed.csv.gz")) == FEED


def test_urls_with_commas_are_no_table(saved):
    assert entries(saved("a.example/x,y\nb.example/y,z\n")) == ["a.example/x,y", "b.example/y,z"]


def test_an_unclear_column_is_asked_for(saved):
    path = saved("domain,source_url\na.example,https://feed.example/1\n", "feed.csv")
    with pytest.raises(InputError, match=r"give --column .* 'domain', 'source_url'"):
        entries(path)
    assert entries(path, column="DOMAIN") == entries(path, column="1") == ["a.example"]
    with pytest.raises(InputError, match="has no column 'host'"):
        entries(path, column="host")


def test_bad_rows(saved):
    report = Blocklist.build(saved("id,url\n1,a.example\n2,\n3,b.example/y,z\n", "a.csv")).report
    assert [line.line for line in report.unusable_lines] == [3, 4]
    with pytest.raises(InputError, match=r"b.csv:3: the row is not CSV"):
        entries(saved('id,url\n1,a.example\n2,"b.example\n3,c.example\n', "b.csv"))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("empty.txt", b"# nothing\n", "no usable entry; give a hosts file"),
        ("wide.txt", "a.example\n".encode("utf-16"), "save it as UTF-8"),
        ("cut.gz", gzip.compress(b"a.example\n" * 99)[:-5], "cut.gz: .* fetch the file again"),
        ("long.txt", b"a" * (1 << 22), "one entry a line"),
    ],
    ids=range(4),
)
def test_an_unreadable_list(saved, name, data, message):
    with pytest.raises(InputError, match=message):
        Blocklist.build(saved(data, name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!DOCTYPE html>\n<script>\nwindow.onload\n</script>\nhttps://shop.example/", "web page"),
        ('\ufeff\r\n <HTML lang="en">\r\nshop.example\r\n', "web page"),
        ('<?xml version="1.0"?>\n<Error>\nbucket.example\n</Error>', "XML"),
        ('{"message": "Not Found"}', "JSON"),
        ('[\n  "a.example",\n  "b.example"\n]', "JSON"),
        ("404: Not Found", "no usable entry .*:1: '404: Not Found'"),
    ],
)
def test_a_failed_download_is_refused_beside_a_good_list(saved, text, message):
    good, failed = saved("<spam@a.example>\n"), saved(text, "failed.txt")
    for lists in {"lists": [good, failed]}, {"lists": good, "allow": failed}:
        with pytest.raises(InputError, match=f"failed.txt .*{message}"):
            Blocklist.build(**lists)


def test_a_folders_readme_is_no_list(saved, tmp_path):
    saved("a.example\nann@b.example (Ann)\n")
    readme = saved("https://project.example/\n", "README.md")
    assert entries(tmp_path) == ["a.example", "ann@b.example"]
    assert entries(readme) == ["project.example"]


def test_commands(saved, tmp_path):
    path, out = saved("evil.example\nnonsense\n||x.example^$script\n"), tmp_path / "b.mset"
    built = run("blocklist", "build", path, "--allow", saved("ok.evil.example", "ok"), "-o", out)
    assert f"unusable: {path}:2: 'nonsense'" in built.stderr.decode()
    assert b"entries: 1; exceptions: 1; unusable: 1; unsupported rules: 1" in built.stderr
    lines = b"\xef\xbb\xbfbank.example\r\n\r\nhttp://a.evil.example/\r\nhttp://[\r\n"
    checked = run("blocklist", "check", out, "--confirm", path, stdin=lines)
    assert checked.stdout == b"http://a.evil.example/\tevil.example\nhttp://[\t(unparsable)\n"
    assert run("blocklist", "check", out, "ok.evil.example", status=1).stdout == b""
    assert "check the path" in error_of("blocklist", "build", tmp_path / "missing", "-o", out)
    assert "one of the inputs" in error_of("blocklist", "build", path, "-o", path)


def test_the_command_takes_urls_and_names_what_it_left_out_once(tmp_path, bucket):  # noqa: F811
    bucket.put("lists/a.txt.gz", gzip.compress(b"evil.example\n"))
    bucket.put("lists/README.md", b"good.example\n")
    out = (tmp_path / "my list.mset").as_uri()
    assert run("blocklist", "build", bucket.url("lists"), "-o", out).stderr.count(b"README") == 1
    checked = run("blocklist", "check", out, "evil.example", "good.example")
    assert checked.stdout == b"evil.example\tevil.example\n"


def test_stale_lists_do_not_clear_a_listed_entry(saved, tmp_path):
    monday, today = saved("old.example\n", "monday"), saved("new.example\n", "today")
    base, update = tmp_path / "base.mset", tmp_path / "update.mset"
    run("blocklist", "build", monday, "-o", base)
    run("blocklist", "update", base, today, "--base-list", monday, "-o", update)
    check = "blocklist", "check", base, "--update", update, "new.example", "--confirm"
    assert "hold 0 of the 1 entries" in error_of(*check, monday)
    assert run(*check, today, "--confirm", monday).stdout == b"new.example\tnew.example\n"


def test_a_file_of_urls_is_not_checked_as_a_domain(saved, tmp_path):
    run("blocklist", "build", saved("evil.example\n"), "-o", out := tmp_path / "b.mset")
    saved("http://evil.example/x\n", "urls.txt")
    assert "urls.txt is a file" in error_of("blocklist", "check", out, "urls.txt", cwd=tmp_path)


def test_an_update_drops_the_allow_lists_only_when_told(saved, tmp_path):
    lists, base, out = saved("evil.example\n"), tmp_path / "base.mset", tmp_path / "update.mset"
    run("blocklist", "build", lists, "--allow", saved("ok.evil.example", "ok"), "-o", base)
    update = "blocklist", "update", base, lists, "--base-list", lists, "-o", out
    assert "built with --allow" in error_of(*update)
    run(*update, "--allow", saved("", "none"))
    assert run("blocklist", "check", base, "--update", out, "ok.evil.example").stdout
