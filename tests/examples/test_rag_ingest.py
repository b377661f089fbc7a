import importlib.util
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
    assert capsys.readouterr().out.endswith(f"embedded 0 chunks, skipped 6, saved {saved} tokens\n")
    assert search(tmp_path, model, "Which ship transports petroleum?")[0] == SHIPS[0]


def test_an_edited_document_embeds_only_its_new_chunks(ingest, tmp_path):
    ingest()
    (tmp_path / "docs/cats.md").write_text("\n\n".join(["Cats purr.", *CATS]))
    assert ingest() == ["Cats purr."]


def test_a_failure_halfway_loses_nothing(ingest, model, tmp_path):
    with pytest.raises(ConnectionError):
        ingest(failing=SHIPS[2])
    assert ingest() == [SHIPS[0], SHIPS[2]]
    assert sorted(search(tmp_path, model, "anything")) == sorted({*CATS, *SHIPS})


def test_a_long_paragraph_is_cut_and_none_of_it_is_dropped(model):
    paragraph = " ".join(["one two three"] * 200)
    chunks = list(model.chunks(paragraph))
    assert " ".join(chunks) == paragraph
    assert all(100 < model.tokens([chunk]) <= rag.MAX_TOKENS for chunk in chunks)
