import gzip
import io
import zlib
from pathlib import Path

import pytest
from support.reading import read, run, source_of
from warcio.archiveiterator import ArchiveIterator
from warcio.warcwriter import WARCWriter

import maybeset as ms
from maybeset.errors import InputError
from maybeset.records.contract import Purpose, Status

SAMPLE = Path(__file__).parent / "samples/pages.warc.wet"
PAGES = ["Menu\nFirst é\n", "", "Menu\n\r\n\r\nWARC/1.0\r\nWARC-Type: x\r\n\r\n", "Menu\nFirst é\n"]


def crawl(pages=PAGES, packed=False, kind="conversion"):
    sink = io.BytesIO()
    writer = WARCWriter(sink, gzip=packed)
    writer.write_record(writer.create_warcinfo_record("a.wet", {"software": "a test"}))
    for number, page in enumerate(pages):
        body = io.BytesIO(page.encode())
        writer.write_record(writer.create_warc_record(f"urn:page:{number}", kind, body))
    return sink.getvalue()


def by_warcio(stored):
    """Raises for a wrong digest, and for a gzip member that holds several records."""
    records = ArchiveIterator(io.BytesIO(stored), check_digests="raise")
    return [(record.rec_type, record.content_stream().read().decode()) for record in records]


def test_a_repeated_page_goes_with_its_headers(tmp_path):
    report = ms.dedup(SAMPLE, tmp_path)
    assert (report["records"], report["removed"]) == (3, 1)
    kept = (tmp_path / SAMPLE.name).read_bytes()
    assert [text for _, text in by_warcio(kept)] == ["First page\n", "Other page\n"]
    assert SAMPLE.read_bytes().startswith(kept)


@pytest.mark.parametrize("name", ["a.warc.wet", "a.warc.wet.gz"])
@pytest.mark.parametrize("small", [False, True])
def test_edits_mend_the_length_and_the_digests(tmp_path, request, name, small):
    if small:
        request.getfixturevalue("small_blocks")
    stored = crawl(packed=name.endswith("gz"))
    found = read(tmp_path / name, stored, Purpose.EDIT, drop={3}, edits={0: "é\\1\n".encode()})
    assert found.values == [page.encode() or Status.EMPTY for page in PAGES]
    assert all(id.startswith("<urn:uuid:") for id in found.ids)
    info, *pages = by_warcio(found.output)
    assert info[0] == "warcinfo" and [text for _, text in pages] == ["é\\1\n", *PAGES[1:3]]


def test_each_record_is_a_gzip_member(tmp_path):
    stored = crawl()
    left, members = read(tmp_path / "a.wet.gz", gzip.compress(stored)).output, []
    while left:
        members.append((member := zlib.decompressobj(31)).decompress(left))
        left = member.unused_data
    assert len(members) == 5 and b"".join(members) == stored


def test_headers_are_fields():
    urls = [f"http://{host}.example/".encode() for host in "abc"]
    for name in "url", "warc-target-uri":
        assert run(source_of(SAMPLE, fields=(name,))).values == urls
    assert "no field 'body'" in run(source_of(SAMPLE, fields=("body",))).problems[9]


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        (crawl()[:-9], "does not end"),
        (SAMPLE.read_bytes()[:30], "line 1: .*does not end"),
        (SAMPLE.read_bytes().replace(b"Other", b"Another"), "line 9: .*Content-Length"),
        (crawl(["x"], kind="resource"), "only WET"),
        (b"text\n", "no WARC record begins here"),
    ],
)
def test_what_is_not_whole_wet_is_refused(tmp_path, stored, reason):
    with pytest.raises(InputError, match=reason):
        read(tmp_path / "a.wet", stored)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("page", ["a", "a\n", "a\r\n", "a\nb\n", "a\n\n", "a\r\nb\r\n", "a\nb"])
@pytest.mark.parametrize("copies", [1, 2])
def test_changed_line_endings_are_refused_unless_the_pages_are_intact(
    tmp_path, ending, page, copies
):
    def converted(text):
        return text.replace(b"\r\n", b"\n").replace(b"\n", ending)

    body = page.encode()
    record = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: %d\r\n\r\n%b\r\n\r\n"
    stored = converted(record % (len(body), body) * copies)
    if converted(body) == body:
        assert read(tmp_path / "a.wet", stored, Purpose.EDIT).values == [body] * copies
    else:
        with pytest.raises(InputError, match=r"line 1: .*its line endings were changed"):
            read(tmp_path / "a.wet", stored)


def test_more_blank_lines_between_records_do_no_harm(tmp_path):
    stored = SAMPLE.read_bytes().replace(b"\r\nWARC/", b"\r\n\r\nWARC/") + b"\r\n"
    assert read(tmp_path / "a.wet", stored).values == run(source_of(SAMPLE)).values


def test_a_page_may_hold_nul(tmp_path):
    page = (Path(__file__).parents[1] / "cases/nul.warc.wet").read_bytes()
    result = read(tmp_path / "a.wet", page * 2, drop=[1])
    assert (result.texts, result.output) == ([b"a\0b\n"] * 2, page)
    for damaged in page.replace(b"\0b", b"\0\xff"), page.replace(b"Content", b"X: \0\r\nContent"):
        assert len(read(tmp_path / "b.wet", page + damaged).problems) == 1
