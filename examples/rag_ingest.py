"""Embeds a folder of text and Markdown files into Qdrant, and never pays for a chunk twice.

    pip install huggingface-hub onnxruntime qdrant-client "tokenizers>=1"
    python examples/rag_ingest.py DOCUMENTS STATE

A chunk is marked as seen only after Qdrant has stored it, so a failure loses none. Chunks that an
edit has removed stay in the collection.
"""

import argparse
import os
import re
import uuid
from contextlib import closing
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from qdrant_client import QdrantClient, models
from tokenizers import Tokenizer

import maybeset as ms

MODEL, DIMENSIONS, MAX_TOKENS = "Xenova/all-MiniLM-L6-v2", 384, 256
COLLECTION = "chunks"
BATCH = 32


class MiniLM:
    def __init__(self):
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.truncation = tokenizer.padding = None
        self.tokenizer = tokenizer.compile()
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def chunks(self, text):
        """Paragraphs, so that an edit moves no other chunk's bounds."""
        for paragraph in re.split(r"\n\s*\n", text):
            yield from self._fitting(paragraph.strip())

    def _fitting(self, text):
        """Halves a text, at a space if there is one, until the model can read all of it."""
        if self.tokens([text]) > MAX_TOKENS:
            middle = len(text) // 2
            cut = max(text.rfind(" ", middle // 2, middle), 0) or middle
            yield from self._fitting(text[:cut].rstrip())
            yield from self._fitting(text[cut:].lstrip())
        elif text:
            yield text

    def tokens(self, texts):
        return sum(map(len, self.tokenizer.encode_batch(texts)))

    def embed(self, texts):
        encoded = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        ids = np.zeros((len(texts), max(map(len, encoded))), np.int64)
        for row, tokens in zip(ids, encoded, strict=True):
            row[: len(tokens)] = tokens
        mask = (ids != 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self.session.run(None, inputs)[0]
        return (states * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)


def store(qdrant, model, chunks, source):
    # The id follows from the text, so a chunk that is stored again after a crash is not doubled.
    points = [
        models.PointStruct(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, chunk)),
            vector=vector.tolist(),
            payload={"text": chunk, "source": source},
        )
        for chunk, vector in zip(chunks, model.embed(chunks), strict=True)
    ]
    qdrant.upsert(COLLECTION, points)


def ingest(documents, state, model):
    embedded = skipped = saved_tokens = 0
    paths = sorted(path for path in documents.rglob("*") if path.suffix.lower() in (".md", ".txt"))
    with ms.SeenSet(state / "seen") as seen, closing(QdrantClient(path=state / "qdrant")) as qdrant:
        if not qdrant.collection_exists(COLLECTION):
            if len(seen):
                raise SystemExit(
                    f"the collection is gone; remove {state / 'seen'} to fill it again"
                )
            vectors = models.VectorParams(size=DIMENSIONS, distance=models.Distance.COSINE)
            qdrant.create_collection(COLLECTION, vectors)
        for path in paths:
            try:
                chunks = list(model.chunks(path.read_text("utf-8-sig")))
            except UnicodeDecodeError:
                raise SystemExit(f"{path} is not UTF-8") from None
            for start in range(0, len(chunks), BATCH):
                batch = chunks[start : start + BATCH]
                with seen.unseen(batch) as fresh:
                    if fresh:
                        store(qdrant, model, fresh, str(path.relative_to(documents)))
                embedded += len(fresh)
                skipped += len(batch) - len(fresh)
                saved_tokens += model.tokens(batch) - model.tokens(fresh)
    print(f"embedded {embedded:,} chunks, skipped {skipped:,}, saved {saved_tokens:,} tokens")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("documents", type=Path, help="a folder of .txt and .md files")
    parser.add_argument("state", type=Path, help="a folder for the collection and the seen chunks")
    options = parser.parse_args()
    if not options.documents.is_dir():
        parser.error(f"{options.documents} is not a folder")
    ingest(options.documents, options.state, MiniLM())
