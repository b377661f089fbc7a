import importlib.util
import shutil
from contextlib import closing
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location(
    "rag_ingest", Path(__file__).parents[2] / "examples/rag_ingest.py"
)
rag = importlib.util.module_from_spec(spec)
spec.loader.exec_module(rag)

CATS = ["Cats sleep for most of the day.", "A kitten drinks milk.", "All rights reserved."]
SHIPS = ["A tanker carries oil across the sea.", "All rights reserved.", "The harbour is deep."]


class Watched(rag.MiniLM):
    def embed(self, texts):
        if self.failing in texts:
            raise ConnectionError
        self.embedded += texts
        return super().embed(texts)


@pytest.fixture(scope="module")
def model():
    return Watched()


@pytest.fixture
def ingest(tmp_path, model):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/cats.md").write_text("\n\n".join(CATS))
    (tmp_path / "docs/ships.txt").write_text("\n\n".join(SHIPS) + "\n", "utf-8-sig", newline="\r\n")

    def run(failing=None):
        model.embedded, model.failing = [], failing
        rag.ingest(tmp_path / "docs", tmp_path / "state", model)
        return model.embedded

    return run


def search(tmp_path, model, question):
    with closing(rag.QdrantClient(path=tmp_path / "state/qdrant")) as qdrant:
        hits = qdrant.query_points(rag.COLLECTION, model.embed([question])[0], limit=99).points
    return [hit.payload["text"] for hit in hits]


def test_a_second_run_embeds_nothing_and_prints_the_tokens_saved(ingest, model, capsys, tmp_path):
    assert ingest() == list(dict.fromkeys(CATS + SHIPS))
    assert ingest() == []
    saved = model.tokens(CATS + SHIPS)
    assert capsys.readouterr().out.endswith(f"embedded 0, skipped 6, saved {saved} tokens\n")
    assert search(tmp_path, model, "Which ship transports petroleum?")[0] == SHIPS[0]


def test_an_edited_document_embeds_only_its_new_chunks(ingest, tmp_path):
    ingest()
    (tmp_path / "docs/cats.md").write_text("\n\n".join(["Cats purr.", *CATS]))
    assert ingest() == ["Cats purr."]


def stored(tmp_path):
    with closing(rag.QdrantClient(path=tmp_path / "state/qdrant")) as qdrant:
        points, _ = qdrant.scroll(rag.COLLECTION, limit=99)
    return {point.payload["text"]: point.payload["sources"] for point in points}


def test_an_edit_replaces_a_chunk_and_a_revert_brings_it_back(ingest, tmp_path):
    ingest()
    before = stored(tmp_path)
    (tmp_path / "docs/cats.md").write_text("\n\n".join(["Cats never sleep.", *CATS[1:]]))
    assert ingest() == ["Cats never sleep."]
    assert set(stored(tmp_path)) == {"Cats never sleep.", *CATS[1:], *SHIPS}
    (tmp_path / "docs/cats.md").write_text("\n\n".join(CATS))
    assert ingest() == [CATS[0]] and stored(tmp_path) == before


def test_a_shared_chunk_stays_until_its_last_file_goes(ingest, tmp_path):
    ingest()
    assert stored(tmp_path)["All rights reserved."] == ["cats.md", "ships.txt"]
    (tmp_path / "docs/cats.md").rename(tmp_path / "cats.md")
    (tmp_path / "docs/ships.txt").rename(tmp_path / "docs/boats.txt")
    assert ingest() == [] and stored(tmp_path) == {text: ["boats.txt"] for text in SHIPS}
    (tmp_path / "docs/boats.txt").write_text(SHIPS[0])
    assert ingest() == [] and stored(tmp_path) == {SHIPS[0]: ["boats.txt"]}
    (tmp_path / "docs/boats.txt").unlink()
    (tmp_path / "cats.md").rename(tmp_path / "docs/cats.md")
    assert ingest() == CATS and stored(tmp_path) == {text: ["cats.md"] for text in CATS}


def test_a_failure_after_a_removal_does_not_keep_the_chunk_out(ingest, tmp_path, monkeypatch):
    def delete_and_fail(*arguments, delete=rag.QdrantClient.delete):
        delete(*arguments)
        raise ConnectionError

    ingest()
    (tmp_path / "docs/cats.md").rename(tmp_path / "cats.md")
    with monkeypatch.context() as patched, pytest.raises(ConnectionError):
        patched.setattr(rag.QdrantClient, "delete", delete_and_fail)
        ingest()
    (tmp_path / "cats.md").rename(tmp_path / "docs/cats.md")
    assert ingest() == CATS[:2] and set(stored(tmp_path)) == {*CATS, *SHIPS}


def test_a_failure_halfway_loses_nothing(ingest, model, tmp_path):
    with pytest.raises(ConnectionError):
        ingest(failing=SHIPS[2])
    assert ingest() == [SHIPS[0], SHIPS[2]]
    assert sorted(search(tmp_path, model, "anything")) == sorted({*CATS, *SHIPS})


def test_a_collection_that_was_restored_or_lost_is_mended(ingest, tmp_path):
    ingest()
    shutil.copytree(tmp_path / "state/qdrant", tmp_path / "backup")
    (tmp_path / "docs/cats.md").write_text("\n\n".join(["Cats purr.", *CATS[1:]]))
    ingest()
    before = stored(tmp_path)
    shutil.rmtree(tmp_path / "state/qdrant")
    (tmp_path / "backup").rename(tmp_path / "state/qdrant")
    assert ingest() == ["Cats purr."] and stored(tmp_path) == before
    shutil.rmtree(tmp_path / "state/qdrant")
    assert sorted(ingest()) == sorted(before) and stored(tmp_path) == before


def test_another_model_embeds_everything_again_even_after_a_failure(
    ingest, model, tmp_path, monkeypatch
):
    ingest()
    before, embed = stored(tmp_path), model.embed
    monkeypatch.setattr(model, "version", "a smaller model")
    monkeypatch.setattr(model, "embed", lambda texts: embed(texts)[:, :100])
    monkeypatch.setattr(rag, "DIMENSIONS", 100)
    with pytest.raises(ConnectionError):
        ingest(failing=SHIPS[2])
    assert set(stored(tmp_path)) == set(CATS)
    assert ingest() == [SHIPS[0], SHIPS[2]] and stored(tmp_path) == before
    assert search(tmp_path, model, "Which ship transports petroleum?")[0] == SHIPS[0]


def test_an_empty_or_unreadable_folder_removes_nothing(ingest, tmp_path):
    ingest()
    before = stored(tmp_path)
    (tmp_path / "docs/cats.md").unlink()
    (tmp_path / "docs/cats.md").symlink_to(tmp_path / "not mounted")
    with pytest.raises(SystemExit, match=r"cannot read .*cats\.md"):
        ingest()
    (tmp_path / "docs/cats.md").unlink()
    (tmp_path / "docs/ships.txt").write_text("\n")
    with pytest.raises(SystemExit, match="has no text"):
        ingest()
    assert stored(tmp_path) == before


def test_a_long_paragraph_is_cut_and_none_of_it_is_dropped(model):
    paragraph = " ".join(["one two three"] * 200)
    chunks = list(model.chunks(paragraph))
    assert " ".join(chunks) == paragraph
    assert all(100 < model.tokens([chunk]) <= rag.MAX_TOKENS for chunk in chunks)
