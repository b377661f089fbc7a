"""Keeps a Qdrant collection equal to a folder of text and Markdown files, chunk by chunk.

    pip install huggingface-hub onnxruntime qdrant-client "tokenizers>=1"
    python examples/rag_ingest.py DOCUMENTS STATE

Only new chunks are embedded. A chunk is stored once, with the files that hold it, and removed when
none does. It is marked as seen only once Qdrant has it, so a failure loses none.

Each run first checks the collection: it embeds again what a restored backup lacks, and everything
if the model has changed. A folder with no text is refused, as it may be a disk that is not mounted.
"""

import argparse
import hashlib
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
        files = [hf_hub_download(MODEL, name) for name in ("tokenizer.json", "onnx/model.onnx")]
        tokenizer = Tokenizer.from_file(files[0])
        tokenizer.truncation = tokenizer.padding = None
        self.tokenizer = tokenizer.compile()
        self.session = onnxruntime.InferenceSession(files[1])
        # A model's files can change under the same name. Change this too if you change `embed`.
        digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files))
        self.version = f"{MODEL} {digest.hexdigest()[:16]}"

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


def point_id(chunk):
    # It follows from the text, so a chunk that is stored again after a crash is not doubled.
    return str(uuid.uuid5(uuid.NAMESPACE_OID, chunk))


def read_chunks(documents, model):
    """Yields each file's name and chunks. What cannot be read stops the run, and is not removed."""

    def stop(error):
        raise SystemExit(f"cannot read {error.filename}: {error.strerror}")

    folders = os.walk(documents, onerror=stop)
    for path in sorted(Path(folder, name) for folder, _, names in folders for name in names):
        if path.suffix.lower() in (".md", ".txt"):
            try:
                text = path.read_text("utf-8-sig")
            except UnicodeDecodeError:
                raise SystemExit(f"{path} is not UTF-8") from None
            except OSError as error:
                stop(error)
            yield str(path.relative_to(documents)), list(model.chunks(text))


def store(qdrant, model, chunks, sources):
    points = [
        models.PointStruct(
            id=point_id(chunk),
            vector=vector.tolist(),
            payload={"text": chunk, "sources": sources[chunk], "model": model.version},
        )
        for chunk, vector in zip(chunks, model.embed(chunks), strict=True)
    ]
    qdrant.upsert(COLLECTION, points)


def read_payloads(qdrant):
    """Yields the payload of each point in the collection."""
    offset = None
    while True:
        points, offset = qdrant.scroll(COLLECTION, limit=1000, offset=offset)
        yield from (point.payload for point in points)
        if offset is None:
            return


def open_collection(qdrant, model):
    """Returns each stored chunk's files. A collection that another model filled is emptied."""
    if qdrant.collection_exists(COLLECTION):
        payloads = list(read_payloads(qdrant))
        if payloads and all(payload.get("model") == model.version for payload in payloads):
            return {payload["text"]: payload["sources"] for payload in payloads}
        # Two models' vectors cannot be compared, and may differ in length.
        qdrant.delete_collection(COLLECTION)
    vectors = models.VectorParams(size=DIMENSIONS, distance=models.Distance.COSINE)
    qdrant.create_collection(COLLECTION, vectors)
    return {}


def remove_stale(qdrant, seen, stored, sources):
    """Removes the chunks that no file holds, and corrects the others' files. Counts the removed."""
    for chunk in stored.keys() & sources.keys():
        if stored[chunk] != sources[chunk]:
            qdrant.set_payload(COLLECTION, {"sources": sources[chunk]}, [point_id(chunk)])
    if stale := [chunk for chunk in stored if chunk not in sources]:
        seen.discard_many(stale)
        seen.commit()
        qdrant.delete(COLLECTION, list(map(point_id, stale)))
    return len(stale)


def ingest(documents, state, model):
    files = dict(read_chunks(documents, model))
    sources = {}
    for name, chunks in files.items():
        for chunk in dict.fromkeys(chunks):
            sources.setdefault(chunk, []).append(name)
    if not sources:
        raise SystemExit(
            f"{documents} has no text in .txt or .md files, so nothing was changed. "
            f"To remove every chunk, delete {state}"
        )

    embedded = skipped = saved_tokens = 0
    with ms.SeenSet(state / "seen") as seen, closing(QdrantClient(path=state / "qdrant")) as qdrant:
        stored = open_collection(qdrant, model)
        # After a restore or a change of model, chunks are marked that the collection lacks.
        seen.discard_many(chunk for chunk in sources if chunk not in stored)
        for chunks in files.values():
            for start in range(0, len(chunks), BATCH):
                batch = chunks[start : start + BATCH]
                with seen.unseen(batch) as fresh:
                    if fresh:
                        store(qdrant, model, fresh, sources)
                embedded += len(fresh)
                skipped += len(batch) - len(fresh)
                saved_tokens += model.tokens(batch) - model.tokens(fresh)
        removed = remove_stale(qdrant, seen, stored, sources)
    print(
        f"removed {removed:,} chunks, embedded {embedded:,}, skipped {skipped:,}, "
        f"saved {saved_tokens:,} tokens"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("documents", type=Path, help="a folder of .txt and .md files")
    parser.add_argument("state", type=Path, help="a folder for the collection and the seen chunks")
    options = parser.parse_args()
    if not options.documents.is_dir():
        parser.error(f"{options.documents} is not a folder")
    ingest(options.documents, options.state, MiniLM())
