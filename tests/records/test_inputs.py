import gzip
import io
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reading import read, run, source_of
from support.s3_server import bucket, s3_port  # noqa: F401

from maybeset.errors import InputError
from maybeset.records import locations
from maybeset.records.contract import Purpose, ReadOptions
from maybeset.records.inputs import discover


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def files(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(name)

    return files


def names(*inputs, **options):
    return [source.output_name for source in discover(inputs, ReadOptions(**options))]


def test_order_and_output_names(make):
    make("d/b.txt", "d/a/z.txt", "d/a.txt", "d/.hidden", "d/.git/x", "d/c/z.txt", "x[1].txt")
    everything = ["a/z.txt", "a.txt", "b.txt", "c/z.txt"]
    assert names("d") == names("d/") == names("d/**") == names("d/*") == everything
    assert names("d/b.txt", "x[1].txt", "d/*/z.txt") == ["b.txt", "x[1].txt", "a/z.txt", "c/z.txt"]
    first = discover(["d"], ReadOptions())[0]
    assert (first.name, first.location) == ("d/a/z.txt", os.path.realpath("d/a/z.txt"))


def test_what_accompanies_the_data_is_left_out_aloud(make, caplog):
    make("d/README.md", "d/_SUCCESS", "d/a.jsonl", "d/load.py", "d/urls.txt")
    assert names("d") == ["a.jsonl", "urls.txt"]
    assert "'README.md', '_SUCCESS', 'load.py'" in caplog.text
    assert names("d/README.md") == ["README.md"]
    assert len(names("d", whole_files=True)) == 5
    make("d/b.avro")
    with pytest.raises(InputError, match=r"cannot tell the format of 'b\.avro'"):
        names("d")
    make("logs/part-0", "logs/b.log", "logs/_SUCCESS")
    assert names("logs") == ["b.log", "part-0"]


@pytest.mark.parametrize("given", ["typo", "empty", "*.nothing", "docs", "broken"])
def test_an_input_that_names_nothing(make, given):
    make("empty/.hidden", "docs/README.md", "broken/a")
    os.symlink("gone", "broken/b")
    with pytest.raises(InputError, match=given.lstrip("*")):
        names(given)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "xml"},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"whole_files": True, "fields": ("a",)},
        {"purpose": Purpose.EDIT, "fields": ("a", "b")},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError):
        names("-", **options)


def test_fields_need_a_format_that_has_them(tmp_path):
    record = b'{"url": "a"}\n'
    assert read(tmp_path / "part-0", record, fields=("url",)).values == [b"a"]
    assert read(tmp_path / "a.txt", record, fields=("url",), format="jsonl").values == [b"a"]
    with pytest.raises(InputError, match="have no fields"):
        read(tmp_path / "a.txt", record, fields=("url",))
    with pytest.raises(InputError, match="--format csv"):
        read(tmp_path / "part-0", "url\na\n", fields=("url",))


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ("", b"a\n"),
        ("fields=('url',)", b'{"url": "a"}'),
        ("format='jsonl.gz'", gzip.compress(b'{"text": "a"}')),
        ("format='csv'", b"n;text\n1;a"),
    ],
)
def test_standard_input_is_read_without_pyarrow(options, content):
    program = f"""
import sys
from maybeset.records.inputs import ReadOptions, discover
(source,) = discover(["-"], ReadOptions({options}))
print([v for block in source.blocks() for v in block.parse().values], "pyarrow" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], input=content, capture_output=True)
    assert done.stdout == b"[b'a'] False\n", done.stderr


def test_the_digest_follows_the_content(tmp_path):
    digests = []
    for name, last in ("a", b"1"), ("b", b"1"), ("c", b"2"):
        (tmp_path / name).write_bytes(b"x" * 5_000_000 + last)
        digests.append(source_of(tmp_path / name).content_digest())
    assert digests[0] == digests[1] != digests[2]


def test_reading_and_writing_s3(bucket):  # noqa: F811
    table = io.BytesIO()
    pq.write_table(pa.table({"text": ["p", "q"]}), table)
    bucket.put("in/b/c.parquet", table.getvalue())
    bucket.put("in/a.jsonl.gz", gzip.compress(b'{"text": "j"}\n'))
    bucket.put("in/d.txt", b"x\ny\n")
    bucket.put("in/.maybeset/report.json", b"{}")
    sources = discover([bucket.url("in/")], ReadOptions())
    assert [run(source).values for source in sources] == [[b"j"], [b"p", b"q"], [b"x", b"y"]]
    assert sources[1].name == f"s3://{bucket.name}/in/b/c.parquet"
    assert sources[1].location.endswith(f":{bucket.port}&region=us-east-1&scheme=http")
    assert run(source_of(sources[1].location)).values == [b"p", b"q"]
    assert names(bucket.url("in/*/*.parquet")) == ["b/c.parquet"]
    assert names(bucket.url("in/**/*.txt")) == ["d.txt"]
    text = source_of(bucket.url("in/d.txt"))
    assert [run(part).values for part in text.split(1)] == [[b"x"], [b"y"]]
    assert text.content_digest() == sources[2].content_digest()
    for nothing in "typo", "in/*.csv":
        with pytest.raises(InputError, match=bucket.name):
            names(bucket.url(nothing))

    assert locations.is_remote(bucket.url("out")) and not locations.is_remote("out")
    filesystem, path = locations.resolve(bucket.url("out"))
    with filesystem.open_output_stream(f"{path}/a.jsonl.gz", compression=None) as sink:
        writer = sources[0].writer(sink)
        for block in sources[0].blocks():
            writer.write(block.parse().render([True], {}))
        writer.finish()
    assert gzip.decompress(bucket.get("out/a.jsonl.gz")) == b'{"text": "j"}\n'


def test_names_hold_no_secrets():
    assert locations.shown("s3://key:se/cret@bucket/a@b?token=t") == "s3://bucket/a@b"
