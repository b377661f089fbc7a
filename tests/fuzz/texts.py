"""Targets: the scanners of records, words and URLs."""

import json
from contextlib import suppress

import numpy as np
from support import reading
from support.corpora import documents

import maybeset as ms
from fuzz.mutation import edited
from maybeset._native import lines as native_lines
from maybeset._native import words
from maybeset.corpus.steps.exact import Digester
from maybeset.corpus.steps.line_digests import LineDigester
from maybeset.corpus.steps.minhash import NearFingerprinter
from maybeset.corpus.steps.substring import PassageFinder
from maybeset.records.contract import Purpose, Status
from maybeset.records.texts import Texts

JSON_LINES = rb"""
{"id": 1, "text": "caf\u00e9 \ud83d\ude00 \"q\"\n", "meta": {"body": "b", "n": [1.5e3]}}
{"text": "a plain line that is long enough to fill more than one vector of sixty-four bytes"}

{"messages": [{"role": "system", "content": "s"}, {"content": [{"text": "t"}]}], "text": null}
{ "te\u0078t" : -12 , "id" : "x", "meta": {"body": [true, false, {}, []]} }
"""
JSON_ARRAY = b"[\n%b\n]" % b",\n".join(filter(None, JSON_LINES.splitlines()))
TABLE = b"""id,text,note\r\n1,plain,\r\n2,"with, a ""quote"" and\na break",x\r\n
3,caf\xc3\xa9 and a cell that is long enough to fill several vectors of bytes,"NA"\n4, "b" ,\n"""
UNQUOTED = b'id\ttext\tnote\n1\t"a\tx\n2\tb\ty\n\n3\tc"\tz\n4\t"d\te"\n'
WET = b"".join(
    b"WARC/1.0\r\nWARC-Type: %b\r\nWARC-Target-URI: a\r\nWARC-Block-Digest: sha1:A\r\n"
    b"Content-Length: 4\r\n\r\na\nb\n\r\n\r\n" % kind
    for kind in (b"warcinfo", b"conversion", b"conversion")
)
URLS = [
    "http://user:pw@a.b.evil.example:8080/one/two/../three//x.html?q=1&r=%41#top",
    "https://EXAMPLE.com./%2e%2e/%252e/a%20b/",
    "phish.example/login/",
    "http://0x7f.1/a",
    "http://[2001:db8::1]/x",
    "name+tag@spam.example",
    "http://bücher.example/ü?ß",
]
LISTS = [
    "\n".join(URLS),
    "# hosts\n0.0.0.0 ads.example b.example\n127.0.0.1 localhost\n",
    "! rules\n||evil.example^\n@@||b.evil.example^\n||c.example^$important\n|http://d.example/x|\n",
    "||a.example/dl^\n@@||a.example/dl/x?\n||*.b.example^\nann@c.example (Ann)\n",
    "$ORIGIN z.\n@ SOA a. b. (\n1 )\n*.a.example CNAME .\nb.example.z. 9 IN CNAME rpz-passthru.\n",
    'local-zone: "a.example" refuse\nlocal-data: "b.example A 0.0.0.0"\nserver=/c.example/#\n',
    'id,url,seen\n1,"http://phish.example/a,b",2020\n2,http://e.example/,2021\n',
]
MARKUP = [
    '.\\" A.\n.TH A 1\n.SH\nB\n.TP\n.B c\n\\fBd.\\fP\n.TS\ne\n.TE\n.nf\nf\n.fi\n.de G\n..\n.',
    "A\n==\n\n== ==\na  b\n\n== ==\n\n+--+\n| c |\n.. d::\n\n  e\n:f: g\n::\n4.3. H¶\n[i]: j",
    "$$\na\n$$\n\\[\nb\\]\n\\begin{c}\n\\end{c}\n> d, e.g.\n# e.[1]\n(1) f:\n<pre>\n「語。」",
]


def _reader(name, content, choices, **fixed):
    def target(folder):
        def attempt(rng):
            data, purpose = edited(rng, content), rng.choice(list(Purpose))
            options = {"fields": rng.choice(choices), "missing": rng.choice([(), ("NA",)])}
            options["checks_all"] = purpose is Purpose.WORDS and rng.random() < 0.5
            if purpose in (Purpose.EDIT, Purpose.KEYS):
                options["fields"] = choices[0]
            (path := folder / name).write_bytes(data)
            source = reading.source_of(path, purpose, **options, **fixed)
            whole = reading.run(source)
            good = [at for at, text in enumerate(whole.texts) if not isinstance(text, Status)]
            edits = {at: 'é "new", \\'.encode() for at in good[1::2] if purpose is Purpose.EDIT}
            reading.run(source, drop=good[:1], edits=edits)

        return attempt

    return target


def json_meaning(folder):
    """Any line that the scanner takes, Python's parser takes too, with the same text."""
    lines = [line for line in JSON_LINES.splitlines() if line]

    def attempt(rng):
        line = edited(rng, rng.choice(lines[:2])).replace(b"\n", b" ").replace(b"\r", b" ")
        text = None
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            text = json.loads(line.decode())["text"]
        result = reading.read(folder / "in.jsonl", lines[1] + b"\n" + line, Purpose.EDIT)
        if result.texts[1:] and isinstance(found := result.texts[1], bytes):
            assert found == text.encode(errors="surrogatepass")

    return attempt


WORDS = [
    "\ufeff<?php /* © A\u00ad */\n# Licence\n#if\n..\n  warranty\n" + "a b\u200b c 👩\u200d🚀 " * 9,
    'ร้านเปิด "ทุกวัน" และ 北京 ab 市 #NUM! 错误。 ភាសា ខ្មែរ។ မြန်မာ စာ ' * 3,
]


def tokeniser(folder):
    samples = [text.encode() for text in documents(1, 20)]
    samples += [text.encode() for text in (*MARKUP, *WORDS)]
    fingerprinters = [LineDigester(bytes(range(192)), ngram, 2, False) for ngram in (0, 3)]
    fingerprinters.append(NearFingerprinter(0.8, 5))
    fingerprinters += [PassageFinder(2, boundary, False) for boundary in ("sentence", "word")]

    def attempt(rng):
        text = edited(rng, rng.choice(samples))
        # A bytes object ends in a zero, which would hide a read just past it.
        bare = np.frombuffer(text, np.uint8).copy()
        starts, ends = np.frombuffer(words.tokens(bare), np.int64).reshape(-1, 5).T[:2]
        assert ((starts >= 0) & (starts < ends) & (ends <= len(text))).all()
        words.shingles(bare, rng.choice([1, 5, 13]))
        words.without_licence(bare)
        native_lines.blocks(bare, rng.random() < 0.5)
        for fingerprint in fingerprinters:
            fingerprint(Texts(bare, np.array([0]), np.array([len(text)])))

    return attempt


def passages(folder):
    """Whatever `substring` cuts, the characters that stay are the text's own, in their order."""
    samples = [text.encode() for text in (*documents(1, 20), *MARKUP, *WORDS)]

    def attempt(rng):
        sample = rng.choice(samples)
        texts = [edited(rng, sample).decode(errors="replace") for _ in range(3)]
        options = {"boundary": rng.choice(["sentence", "word"]), "code": rng.random() < 0.5}
        options["min_words"] = rng.choice([1, 2, 9])
        with ms.Deduper("substring", memory="1MB", workers=1, **options) as deduper:
            kept = deduper.cut_many(texts)
        assert kept[0] == texts[0]
        for left, text in zip(kept, map(iter, texts), strict=True):
            assert all(character in text for character in left or "")

    return attempt


def modes(folder):
    lines = "\n".join(documents(2, 4)).encode()
    (benchmark := folder / "benchmark.txt").write_bytes(lines)

    def attempt(rng):
        texts = [edited(rng, lines).decode(errors="replace") for _ in range(3)]
        (path := folder / "in.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts))
        options = {"memory": "64MB", "workers": 1, "on_error": "skip"}
        if mode := rng.choice(["near", "paragraph", "ngram", "substring", None]):
            ms.dedup(path, folder / "out", mode=mode, **options)
        else:
            benchmark.write_bytes(edited(rng, lines))
            ms.decontaminate(path, folder / "out", against=benchmark, **options)

    return attempt


def url_screen(folder):
    """What the native screen calls clean, the rules in Python call clean too."""
    blocklist = ms.Blocklist.build(entries=[*URLS[2:], "evil.example", "example.com/a%20b/"])

    class Unscreened(str):
        """Native code leaves a subclass to Python."""

    def attempt(rng):
        url = edited(rng, rng.choice(URLS).encode())
        text = url.decode(errors="surrogateescape")
        assert blocklist.match(url) == blocklist.match(text) == blocklist.match(Unscreened(text))

    return attempt


def normal_forms(folder):
    digesters = [Digester(bytes(range(192)), normalize) for normalize in ("text", "url")]

    def attempt(rng):
        url = edited(rng, rng.choice([*URLS, "https://www.a.b:443/?utm_id=1&gclid&x#!/y"]).encode())
        bare = Texts(np.frombuffer(url, np.uint8).copy(), np.array([0]), np.array([len(url)]))
        for digest in digesters:
            assert (digest(bare) == digest(Texts.from_list([b"http://a/#", url]))[1]).all()

    return attempt


def lists(folder):
    def attempt(rng):
        path = folder / rng.choice(["list.txt", "list.csv"])
        path.write_bytes(edited(rng, rng.choice(LISTS).encode()))
        ms.Blocklist.build(path).contains_many(URLS)

    return attempt


_PATHS = [("text",), (), ("meta.body", "id"), ("messages",), ("messages[].content",), ("meta",)]
TARGETS = {
    "json": _reader("in.jsonl", JSON_LINES, _PATHS),
    "json-array": _reader("in.json", JSON_ARRAY, _PATHS),
    "json-holder": _reader("in.json", b'{"a": [1], "data": %b, "z": 0}' % JSON_ARRAY, _PATHS),
    "json-records": _reader("in.json", b'{"a": {"b": %b}}' % JSON_ARRAY, _PATHS, records="a.b"),
    "csv-headerless": _reader("in.csv", TABLE, [("2",), (), ("3", "1")], header=False),
    "json-meaning": json_meaning,
    "csv": _reader("in.csv", TABLE, [("text",), (), ("note", "id")]),
    "tsv": _reader("in.tsv", TABLE.replace(b",", b"\t"), [("text",), ("note", "id")]),
    "tsv-unquoted": _reader("in.tsv", UNQUOTED, [("text",), ("note", "id")]),
    "wet": _reader("in.wet", WET, [("text",), (), ("url", "text")]),
    "lines": _reader("in.txt", TABLE, [()]),
    "tokeniser": tokeniser,
    "passages": passages,
    "modes": modes,
    "url-screen": url_screen,
    "normal-forms": normal_forms,
    "lists": lists,
}
