"""Tests that test_stores.py runs where there is nothing but loopback."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.store_mocks import Azure, Hub, serving

import maybeset as ms


def lines(*texts):
    return b"".join(json.dumps({"text": text}).encode() + b"\n" for text in texts)


def stored_files():
    pq.write_table(pa.table({"text": ["c", "d"]}), table := io.BytesIO())
    return {
        "data/a.jsonl": lines("a", "b", "a"),
        "data/more/b c.jsonl": lines("b", "c"),
        "data/more/c.parquet": table.getvalue(),
        "data/.hidden": b"x",
    }


@pytest.fixture
def azure():
    with serving(Azure, stored_files()) as server:
        # With a token, the client looks for no other credentials.
        options = "enable_tls=false&sv=2024-01-01&sig=private"
        server.url = lambda path: f"abfs://account@127.0.0.1:{server.server_port}/{path}?{options}"
        server.data = lambda path: server.url(f"box/{path}")
        yield server


@pytest.fixture
def hub(monkeypatch):
    # The library reads its address once, on import. Every port is free in this namespace.
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:8099")
    from huggingface_hub import HfFileSystem, hf_hub_url

    assert hf_hub_url("org/set", "a").startswith("http://127.0.0.1:8099/")
    with serving(Hub, stored_files(), 8099) as server:
        HfFileSystem.clear_instance_cache()
        server.data = lambda path: f"hf://datasets/org/set/{path}"
        yield server


@pytest.fixture(params=["azure", "hub"])
def store(request):
    return request.getfixturevalue(request.param)


def written(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("path", "names", "kept"),
    [
        ("data/a.jsonl", ["a.jsonl"], 2),
        ("data", ["a.jsonl", "more/b c.jsonl", "more/c.parquet"], 4),
        ("", ["data/a.jsonl", "data/more/b c.jsonl", "data/more/c.parquet"], 4),
        ("data/more/*.parquet", ["c.parquet"], 2),
        ("**/*.jsonl", ["data/a.jsonl", "data/more/b c.jsonl"], 3),
    ],
)
def test_files_folders_and_globs_are_read(store, tmp_path, path, names, kept):
    report = ms.dedup(store.data(path), tmp_path / "out")
    assert (written(tmp_path / "out"), report["kept"]) == (names, kept)
    assert "private" not in json.dumps(report)


def test_hidden_files_are_counted(store, tmp_path, caplog):
    ms.dedup(store.data("data"), tmp_path / "out", whole_files=True)
    assert "hidden files left out: 1." in caplog.text and "private" not in caplog.text


def test_what_is_missing_or_refused_is_named(store, tmp_path):
    with pytest.raises(ms.InputError, match="nothing: No such file"):
        ms.dedup(store.data("data/nothing"), tmp_path / "out")
    store.refused = r"GET .*/a\.jsonl"
    with pytest.raises(ms.InputError, match=r"data/a\.jsonl: "):
        ms.dedup(store.data("data"), tmp_path / "out")


def test_a_delta_table_is_refused(store, tmp_path):
    store.files["data/_delta_log/0.json"] = b"{}"
    with pytest.raises(ms.InputError, match="data is a Delta table"):
        ms.dedup(store.data("data/more"), tmp_path / "out")


@pytest.mark.parametrize("revision", ["main", "refs/convert/parquet", "refs%2Fconvert%2Fparquet"])
def test_a_revision_on_the_hub(hub, tmp_path, revision):
    report = ms.dedup(url := f"hf://datasets/org/set@{revision}/data/more", tmp_path / "out")
    assert [file["file"] for file in report["files"]] == [f"{url}/b c.jsonl", f"{url}/c.parquet"]


@pytest.mark.parametrize("path", ["datasets", "datasets/org", "datasets/org/*", "datasets/org/no"])
def test_a_path_that_is_in_no_repository(hub, tmp_path, path):
    with pytest.raises(ms.InputError, match="hf://datasets"):
        ms.dedup(f"hf://{path}", tmp_path / "out")


def test_a_state_notices_a_change_that_keeps_the_size(hub, tmp_path):
    for text in "pq":
        hub.files["data/a.jsonl"] = lines(text)
        ms.dedup(hub.data("data/a.jsonl"), tmp_path / text, state=tmp_path / "state")
        assert (tmp_path / text / "a.jsonl").read_bytes() == lines(text)


def test_output_to_an_account_that_cannot_rename(azure):
    for _ in range(2):
        ms.dedup(azure.data("data/**/*.jsonl"), azure.data("out"))
        output = {n: c for n, c in azure.files.items() if n.startswith("out/") and n[-1] != "/"}
        assert output == {"out/a.jsonl": lines("a", "b"), "out/more/b c.jsonl": lines("c")}
    assert json.loads(azure.files[".maybeset/out/report.json"])["kept"] == 3


def test_a_refused_upload_leaves_the_earlier_file(azure):
    ms.dedup(azure.data("data/a.jsonl"), azure.data("out"))
    azure.files["data/a.jsonl"], azure.refused = lines("new"), r"PUT .*a\.jsonl.*comp=block"
    with pytest.raises(ms.MaybesetError, match="cannot write"):
        ms.dedup(azure.data("data/a.jsonl"), azure.data("out"))
    assert azure.files["out/a.jsonl"] == lines("a", "b")


def test_a_mistyped_container_is_not_made(azure):
    with pytest.raises(ms.MaybesetError, match="no such bucket"):
        ms.dedup(azure.data("data"), azure.url("other/out"))
