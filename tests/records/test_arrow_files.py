import io
import json
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support.offline import run_offline
from support.reading import read, run, source_of

import maybeset as ms
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.formats.arrow import ipc_headers
from maybeset.records.formats.arrow.ranges import Ranges
from maybeset.records.inputs import discover

FORMS = {
    "file": (pa.ipc.new_file, pa.ipc.open_file),
    "stream": (pa.ipc.new_stream, pa.ipc.open_stream),
}
MIB = 1 << 20


def saved(table, form="file", rows=None, **options):
    sink, table = io.BytesIO(), pa.table(table)
    with FORMS[form][0](sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", ["arrow", "feather", "ipc"])
def test_form_schema_and_codec_are_kept(tmp_path, suffix, form, codec):
    table = pa.table(
        {
            "id": range(5),
            "text": ["a", None, "é", "a", "b"],
            "tags": [["x"], [], None, ["y", "z"], []],
            "kind": pa.array("uvuvw").dictionary_encode(),
        }
    ).replace_schema_metadata({"owner": "me"})
    content = saved(table, form, 2, compression=codec)
    found = read(tmp_path / f"a.{suffix}", content, drop={3})
    assert found.values == [b"a", Status.EMPTY, "é".encode(), b"a", b"b"]
    assert (found.ids, found.input_bytes) == ([0, 1, 2, 3, 4], len(content))
    after = FORMS[form][1](found.output).read_all()
    assert after.equals(table.take([0, 1, 2, 4]), check_metadata=True)
    headers = ipc_headers.batch_headers(Ranges(pa.BufferReader(found.output)))
    assert {header.codec for header in headers} == {codec}
    emptied = read(tmp_path / f"a.{suffix}", content, drop=range(5)).output
    assert FORMS[form][1](emptied).read_all() == table[:0]


@pytest.mark.parametrize("form", ["ipc", "ipc_stream"])
@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_polars_files_keep_no_trace_of_removed_text(tmp_path, form, kind):
    texts = [f"a text that is too long to be inline, {word}" for word in ("a", "secret", "b", "c")]
    frame = pl.DataFrame(
        {
            "text": pl.Series(texts, dtype=kind),
            "nested": [[{"copy": text}] for text in texts],
            "grade": pl.Series(list("xxyy"), dtype=pl.Enum(["x", "y", "z"])),
        }
    )
    content = getattr(frame, f"write_{form}")(None).getvalue()
    output = read(tmp_path / "a.arrow", content, drop={1}).output
    assert b"secret" in content and b"secret" not in output
    after = getattr(pl, f"read_{form}")(output)
    assert after.schema == frame.schema and after.rows() == frame[[0, 2, 3]].rows()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("values", [pa.string(), pa.string_view()])
def test_edits_of_a_dictionary_in_several_batches(tmp_path, form, values):
    text = pa.DictionaryArray.from_arrays([0, 1, 0, 2], pa.array("abc", values))
    content = saved({"text": text}, form, 2)
    output = read(tmp_path / "a.arrow", content, Purpose.EDIT, edits={1: b"x", 2: b"y"}).output
    after = FORMS[form][1](output).read_all()["text"]
    assert (after.type, after.to_pylist()) == (text.type, ["a", "x", "y", "c"])


@pytest.mark.parametrize("shared", [False, True])
def test_a_large_batch_comes_in_blocks(tmp_path, shared):
    text = pa.DictionaryArray.from_arrays(np.zeros(20, np.int32), ["x" * MIB])
    (path := tmp_path / "a.arrow").write_bytes(
        saved({"text": text if shared else text.cast("str")})
    )
    batches = [block.parse() for block in source_of(path).blocks()]
    assert [batch.lines for batch in batches] == [4] * 5
    assert all(4 * MIB <= batch.size_bytes < 5 * MIB for batch in batches)


@pytest.mark.parametrize("form", FORMS)
def test_what_cannot_be_read_is_refused(tmp_path, form):
    whole = saved({"text": ["abc"] * 99}, form)
    causes = {
        b"": "empty",
        whole[: len(whole) * 2 // 3]: "cut",
        whole.replace(b"\x03\0\0\0\x06\0\0\0", b"\x03\0\0\0\x06\0\0\x7f"): "ffset",
        b"FEA1" + bytes(99): "Feather version 1",
        b'{"text": "a"}\n': "another format",
        saved({"text": ["a" * MIB] * 130}, form, compression="zstd"): "500 to 1",
        saved({"text": pa.Array.from_buffers(pa.null(), 1 << 30, [None])}, form): "500 to 1",
    }
    if form == "stream":
        causes[whole + whole] = "one stream"
    for content, cause in causes.items():
        with pytest.raises(ms.InputError, match=rf"a\.arrow.*{cause}"):
            read(tmp_path / "a.arrow", content)


@pytest.mark.parametrize("form", FORMS)
def test_a_url_gives_what_the_path_does(tmp_path, form):
    table = {"text": pa.array(map(str, range(3000))).dictionary_encode()}
    local = read(tmp_path / "a.arrow", saved(table, form, 1000, compression="zstd"), drop={5})
    assert run(source_of(f"file://{tmp_path}/a.arrow"), drop={5}) == local


SAVE_AND_LOAD = """
import json, os, sys, datasets, maybeset as ms
os.chdir(sys.argv[1])
label = datasets.ClassLabel(names=["no", "yes"])
features = datasets.Features(text=datasets.Value("string"), label=label)
def made(texts):
    splits = datasets.SplitDict(train=datasets.SplitInfo("train", num_examples=len(texts)))
    info = datasets.DatasetInfo(features=features, license="MIT", splits=splits)
    return datasets.Dataset.from_dict({"text": list(texts), "label": [1] * len(texts)}, info=info)
made("ababcd").save_to_disk("one", num_shards=3)
texts = {"test": "xyx", "train": "x", "validation": "yz", "train_b": "zw"}
datasets.DatasetDict({name: made(texts[name]) for name in texts}).save_to_disk("many")
before = datasets.load_from_disk("one")
before.map(lambda row: {"text": row["text"] + "!"})  # Leaves a cache-….arrow in the folder.
reports = [ms.dedup(name, name + "-out") for name in ("one", "many")]
one, many = map(datasets.load_from_disk, ("one-out", "many-out"))
assert one.features == features and one.info.license == "MIT" and not one.info.splits
assert one._fingerprint != before._fingerprint
found = {"one": one, **many}
json.dump({name: [part.num_rows, *part["text"]] for name, part in found.items()}, open("rows", "w"))
"""


@pytest.mark.system
def test_saved_datasets_load_again(tmp_path):
    done = run_offline([sys.executable, "-c", SAVE_AND_LOAD, tmp_path])
    assert not done.returncode, done.stderr
    assert list(tmp_path.glob("one/cache-*.arrow"))
    assert json.loads((tmp_path / "rows").read_text()) == {
        "one": [4, *"abcd"],
        "test": [2, *"xy"],
        "validation": [1, "z"],
        "train": [0],
        "train_b": [1, "w"],
    }
    benchmark = discover([tmp_path / "many/test"], ReadOptions(Purpose.FIELDS))
    assert [source.output_name for source in benchmark] == ["data-00000-of-00001.arrow"]
    (tmp_path / "one/data-00001-of-00003.arrow").unlink()
    with pytest.raises(ms.InputError, match=r"state\.json lists data-00001"):
        ms.dedup(tmp_path / "one", tmp_path / "again")
