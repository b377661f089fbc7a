"""Small corpora, and the rules of dedup in plain Python on `set`."""

import json
import random
import re
from pathlib import Path

import numpy as np

import maybeset as ms
from maybeset._native import lines as native
from support import words

VOCABULARY = [
    f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("a", "ei", "ou", "ü") for c in "lmnrst"
]
KANJI = [chr(0x4E00 + 7 * i) for i in range(400)]


def sentence(rng, count):
    return " ".join(rng.choices(VOCABULARY, k=count))


def documents(seed, count):
    """Texts that repeat one another in whole, by lines, and by lines with a word changed."""
    rng, lines, texts = random.Random(seed), [], []

    def line():
        kind = rng.random()
        if lines and kind < 0.35:
            return rng.choice(lines)
        if lines and kind < 0.5:
            return rng.choice(lines).upper() + f", {rng.choice(VOCABULARY)}."
        if kind < 0.56:
            return rng.choice(["", "  ", "```", "```python", "~~~", "~" * 30, "short one"])
        if kind < 0.62:
            lines.append("".join(rng.choices(KANJI, k=rng.randint(5, 60))))
        else:
            lines.append(rng.choice(["", "", "", "    ", "\t"]) + sentence(rng, rng.randint(3, 40)))
        return lines[-1]

    for _ in range(count):
        if texts and rng.random() < 0.15:
            texts.append(rng.choice(texts))
        else:
            ending = rng.choice(["\n", "\n", "\r\n"])
            body = ending.join(line() for _ in range(rng.randint(1, 9)))
            texts.append("x" * (not body.strip()) + body + rng.choice(["", ending]))
    return texts


def scored(seed, count):
    """Records with a score or none. Many texts are copies, or copies with a few more words."""
    rng, texts = random.Random(seed), ["", None]
    while len(texts) < count:
        earlier, kind = rng.choice(texts), rng.random()
        if earlier and kind < 0.6:
            texts.append(
                earlier if kind < 0.25 else f"{earlier} {sentence(rng, rng.randint(1, 6))}"
            )
        else:
            texts.append(sentence(rng, rng.choice([3, 40, 60])))
    rng.shuffle(texts)
    scores = [None, -2, 0, 0.5, *range(7, 12)]
    return [{"id": n, "text": text, "score": rng.choice(scores)} for n, text in enumerate(texts)]


def write_records(folder, records, shards):
    folder.mkdir(exist_ok=True)
    size = -(-len(records) // shards)
    for n in range(shards):
        lines = (json.dumps(record) + "\n" for record in records[n * size : (n + 1) * size])
        (folder / f"{n:02}.jsonl").write_text("".join(lines))
    return folder


def write_jsonl(path, texts, prefix=""):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    records = ({"id": f"{prefix}{row}", "text": text} for row, text in enumerate(texts, 1))
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path


def write_shards(folder, texts, shards):
    size = -(-len(texts) // shards)
    for n in range(shards):
        write_jsonl(folder / f"{n:02}.jsonl", texts[n * size : (n + 1) * size], f"{n}-")
    return folder


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def texts_in(folder):
    return [
        record["text"] for path in sorted(folder.glob("*.jsonl")) for record in read_jsonl(path)
    ]


def contents(folder):
    """Every file that a run left, but for its locks and its private notes on who owns what."""
    private = ("outputs.json", "maybeset.lock", "state.lock")
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in private)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def evidence_of(out):
    return out.parent / ".maybeset" / out.name


def results(out):
    """The output and, under `evidence/`, the evidence, less the report's word on where that is."""
    place = json.dumps(str(evidence_of(out).resolve())).encode()
    evidence = contents(evidence_of(out)).items()
    return contents(out) | {
        f"evidence/{name}": data.replace(place, b'""') for name, data in evidence
    }


def kept_by(tmp_path, texts, **options):
    ms.dedup(write_jsonl(tmp_path / "in.jsonl", texts), tmp_path / "out", **options)
    return texts_in(tmp_path / "out")


def fenced(lines):
    """For each line, whether it is a fence or between two."""
    opening, above = "", ""
    for line in lines:
        run, rest = re.match(r"[ \t]*(```+|~~~+|)(.*)", line, re.S).groups()
        bare = not rest.strip(" \t")
        if opening:
            yield True
            if run.startswith(opening) and bare:
                opening = ""
        else:
            underline = "~" in run and bare and 0 < len(above.encode()) <= len(run)
            opening = "" if underline or ("`" in run and "`" in rest) else run
            yield bool(opening)
        above = line


def blocks(text, code=False):
    """The numbers of the lines in each block that may be cut. test_blocks.py pins these."""
    found = {}
    for number, block in enumerate(np.frombuffer(native.blocks(text.encode(), code), np.int64)):
        found.setdefault(block, []).append(number)
    return [numbers for block, numbers in found.items() if block >= 0]


def reference(texts, mode, *, threshold=0.8, ngram=13, min_words=5, code=False, common=None):
    """The kept texts. With `common`, only those lines and blocks are remembered."""
    whole, seen, kept = set(), set(), []
    for text in texts:
        if text in whole:
            continue
        whole.add(text)
        if mode == "exact":
            kept.append(text)
            continue
        raw = text.split("\n")
        lines = [line.removesuffix("\r") for line in raw]
        pieces = [(mode == "ngram" and words.shingles(line, ngram)) or [line] for line in lines]
        long = [
            sum(weight for _, weight in words.tokens(line)) >= words.WORD * min_words
            for line in lines
        ]
        in_fence = list(fenced(lines))
        cut, mine = set(), {piece for own in pieces for piece in own}
        for block in blocks(text, code):
            assert code or not any(in_fence[n] or lines[n][0] in " \t" for n in block)
            together = "".join(lines[n] + "\n" for n in block)
            mine.add(together)
            judged = (pieces[n] if long[n] else [together] for n in block)
            if any(long[n] for n in block) and all(
                sum(piece in seen for piece in own) / len(own) >= threshold for own in judged
            ):
                cut.update(block)
        seen |= mine if common is None else mine & common
        edited = "\n".join(line for n, line in enumerate(raw) if n not in cut)
        edited = edited.removesuffix("\r" if len(raw) - 1 in cut else "")
        if not cut or edited.strip(" \t\r\n\f\v"):
            kept.append(edited)
    return kept
