"""Texts of known similarity, and a way to run `near`'s judge on them."""

import random
from contextlib import ExitStack, closing

import numpy as np

from maybeset.corpus.state.stores import Stores
from maybeset.corpus.steps.minhash import BINS, NearFingerprinter
from maybeset.corpus.steps.near_judge import NearJudge
from maybeset.corpus.verdicts import Case, Verdict
from maybeset.execution.threads import Crew
from maybeset.records.texts import Texts
from support.words import shingles


def prose(seed, words=200):
    """Shares no 5-gram with the prose of another seed."""
    return " ".join(f"w{n}" for n in random.Random(seed).choices(range(10**6), k=words))


def jaccard(one, other, n=5):
    a, b = set(shingles(one, n)), set(shingles(other, n))
    return len(a & b) / len(a | b)


def window(text, start, words):
    return " ".join(text.split()[start : start + words])


def families(count, seed=0):
    """Shuffled, overlapping parts of `count` texts, at every similarity, and some short texts."""
    chance = random.Random(seed)
    texts = [f"Note {chance.randrange(count)}".swapcase() for _ in range(count)]
    texts += [f"Note {number}" for number in range(count)]
    for family in range(count):
        whole = prose(f"{seed} {family}", 160)
        texts += [window(whole, chance.randrange(60), 100) for _ in range(8)]
    chance.shuffle(texts)
    return texts


def in_parts(*parts):
    """A record as readers give it to `near`."""
    return b"\xff".join(part.encode() for part in parts)


def records_in_parts(count):
    """Three parts each: empty, short or long, and the long ones at every similarity."""
    chance, wholes = random.Random(0), [prose(f"part {part}", 130) for part in range(3)]

    def part(whole):
        long = window(whole, chance.randrange(30), 100)
        return chance.choice(["", "Yes", "yes", "No", long, long, long, long])

    return [tuple(map(part, wholes)) for _ in range(count)]


def fingerprints(texts, threshold=0.8, ngram=5, version=2):
    encoded = [text if isinstance(text, bytes) else text.encode() for text in texts]
    return NearFingerprinter(threshold, ngram, version)(Texts.from_list(encoded))


def signatures(texts, **options):
    """Returns a row for each long part of the texts."""
    return fingerprints(texts, **options).signatures.compacted().data.reshape(-1, BINS)


class StoredJudge(NearJudge):
    """A judge with stores of its own in `folder`, which it can commit as a state would."""

    def __init__(self, folder, memory, threshold=0.8, version=2, snapshots=None):
        folder.mkdir(exist_ok=True)
        stack = ExitStack()
        self._stores = Stores(
            folder=folder,
            scratch=folder,
            salt=b"",
            memory_bytes=memory,
            crew=stack.enter_context(closing(Crew(1))),
            stack=stack,
            snapshots=snapshots or {},
            durable=True,
        )
        with stack:
            super().__init__(self._stores, 1, NearFingerprinter(threshold, 5, version))
            self.close = stack.pop_all().close

    def commit(self):
        """Returns the snapshot of each part, by its name."""
        parts = self._stores.parts
        snapshots = {name: part.prepare() for name, part in parts.items()}
        for part in parts.values():
            part.committed()
        return snapshots


def case(found, live, first, verdict):
    return Case(found, live, np.arange(first, first + len(live)), verdict)


def judged(judge, texts, threshold=0.8, first=0, batch=10**9, version=2):
    """The cause of each text, or -1 if it is kept, and its similarity to that."""
    verdicts = []
    for at in range(0, len(texts), batch):
        part = texts[at : at + batch]
        verdicts.append(verdict := Verdict.keeping(len(part)))
        found = fingerprints(part, threshold, version=version)
        judge.judge([case(found, np.ones(len(part), bool), first + at, verdict)])
        assert (verdict.removed == (verdict.causes >= 0)).all()
    causes = np.concatenate([verdict.causes for verdict in verdicts])
    return causes.tolist(), np.concatenate([verdict.similarities for verdict in verdicts]).tolist()
