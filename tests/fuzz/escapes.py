"""Target: the decoder of backslash escapes in `decontaminate`."""

from contextlib import suppress

import numpy as np

import maybeset as ms
from fuzz.mutation import edited
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.records.contract import ReadOptions
from maybeset.records.inputs import discover
from maybeset.records.texts import Texts

QUESTION = "Où était le phare 𠀋 où Марина dînait chaque été après la fête du village"
BROKEN = rb"""\ \\ \u \u00e \u+123 \ud83d \ude00 \ud83d\u0041 \ud83d\ \U0011ffff \U0000d800
    \Uffffffff \x \xc \xc3 \xe2\x82 \xf4\x90\x80\x80 \xed\xa0\x80 \xe0\x80\x80 \xff \x00
    \n \t \q a""".split()


def _spelled(rng, character):
    """Returns the character as it is, or as one of its escapes after any number of backslashes."""
    units = character.encode("utf-16-be").hex(" ", 2).split()
    escapes = [
        [f"u{unit}" for unit in units],
        [f"U{ord(character):08X}"],
        [f"x{byte:02x}" for byte in character.encode()],
    ]
    backslashes = "\\" * rng.choice([1, 1, 2, 4, 64])
    return rng.choice([character, "".join(backslashes + own for own in rng.choice(escapes))])


def escapes(folder):
    """A question is found however it is spelled and whatever is beside it, and is quoted as it was
    written. Any bytes are safe, in a document and in a benchmark."""
    (path := folder / "benchmark.txt").write_text(QUESTION, "utf-8")
    step = Decontaminate(rephrased=True)
    sources = discover([path], step.reference_reading(ReadOptions()))
    find = step.with_references(sources, 1).benchmarks.matcher

    def leaks(text):
        # A bytes object ends in a zero, which would hide a read just past it.
        bare = np.frombuffer(text, np.uint8).copy()
        return find(Texts(bare, np.array([0]), np.array([len(text)])))

    def attempt(rng):
        question = "".join(_spelled(rng, character) for character in QUESTION)
        before, after = (b"".join(rng.choices(BROKEN, k=rng.choice([0, 1, 9]))) for _ in range(2))
        text = b"%b . %b . %b" % (before, question.encode(), after)
        assert leaks(text)[0].evidence["match"] == question[:1000]
        leaks(text := edited(rng, text)[: rng.choice([None, rng.randrange(len(text))])])
        with suppress(ms.InputError):
            ms.contaminated([QUESTION], [text.decode(errors="replace")], workers=1)

    return attempt


TARGETS = {"escapes": escapes}
