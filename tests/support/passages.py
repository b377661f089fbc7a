"""Texts that share passages, and the rule of `substring --boundary word --code` in plain Python."""

import itertools
import random
import re

from support import words
from support.corpora import KANJI, VOCABULARY


def quilts(seed, count, length, vocabularies=()):
    """Texts sewn from new words and from stretches, about `length` long, of earlier texts and of
    themselves. Some have a few words only, so that one run stands in many surroundings."""
    rng, texts = random.Random(seed), []
    odd = ["don't", "3.14", "(a-b)", "ÉTÉ,", "½", "-", "x_y"]
    odd += ["".join(rng.choices(KANJI, k=n)) for n in (1, 2, 5, 9)]
    for _ in range(count):
        usual = [VOCABULARY, VOCABULARY + 4 * odd, ["ja", "nein"], ["ja"]]
        own, vocabulary = [], rng.choice(vocabularies or usual)
        for _ in range(rng.randint(1, 5)):
            size, source = rng.randint(1, 3 * length), rng.choice([*texts[-20:], own])
            if source and rng.random() < 0.6:
                own += source[(start := rng.randrange(len(source))) : start + size]
            else:
                own += rng.choices(vocabulary, k=size)
        texts.append(own)
    gaps = [" "] * 12 + ["\n", "\r\n", "\n\n", "  "]
    return [
        "".join(rng.choice([w, w, w.upper()]) + rng.choice(gaps) for w in own)[:-1] for own in texts
    ]


def runs_of(tokens, min_words, extended):
    """The first token, the end and the words of the shortest run from each token. With `extended`,
    also of those that are up to a word longer, so that every repeated token is in some run."""
    for first in range(len(tokens)):
        held = 0
        for end in range(first, len(tokens)):
            if (held := held + tokens[end][1]) >= words.WORD * min_words:
                yield first, end + 1, tuple(tokens[first : end + 1])
                if not extended or held >= words.WORD * (min_words + 1):
                    break


def reference(texts, min_words, extended=True):
    """For each kept text, what stays of its stretches between white space."""
    whole, seen, kept = set(), set(), []
    for text in texts:
        if text in whole:
            continue
        whole.add(text)
        stretches, tokens = [], []
        for stretch in re.findall(r"\S+", text):
            start = len(tokens)
            tokens += words.tokens(stretch)
            stretches.append((stretch, start, len(tokens)))
        runs, passages, previous = list(runs_of(tokens, min_words, extended)), [], None
        for first, end, run in runs:
            if run in seen:
                start, stop = passages.pop() if previous in (first - 1, first) else (first, end)
                passages.append((start, max(stop, end)))
                previous = first
        seen.update(run for _, _, run in runs)
        goes = {
            at: any(first <= start and stop <= end for first, end in passages)
            for at, (_, start, stop) in enumerate(stretches)
            if start < stop
        }
        if goes and all(goes.values()):
            continue
        # A stretch with no word in it goes from between two that go.
        worded = list(goes)
        for left, right in itertools.pairwise(worded):
            goes |= dict.fromkeys(range(left + 1, right), goes[left] and goes[right])
        kept.append([stretch for at, (stretch, _, _) in enumerate(stretches) if not goes.get(at)])
    return kept
