"""Target: the reader of terms and the search of `--rephrased`."""

import numpy as np

from fuzz.mutation import edited
from maybeset.corpus.steps.rephrased import RephrasingFinder
from maybeset.corpus.steps.rephrased_index import Question
from maybeset.records.texts import Texts

WORDS = """the a 1,200.50 7. 3,00 0.0 19th twelve parseHTTPHeader IDs running naïve Straße ４２ 東京
    supercalifragilisticexpialidocious замечательнейшими""".split()  # noqa: SIM905


def rephrasings(folder):
    """Any bytes are safe on both sides, and every passage lies in its document."""

    def attempt(rng):
        words = WORDS + ["".join(rng.choices("bdgkmnpt", k=5)) for _ in range(rng.choice([3, 600]))]
        texts = [
            " ".join(rng.choices(words, k=rng.choice([0, 1, 4, 30, 700]))).encode()
            for _ in range(rng.choice([1, 2, 15]))
        ]
        questions = [Question(edited(rng, t), rng.choice([b"", rng.choice(texts)])) for t in texts]
        find = RephrasingFinder(questions)
        for text in (edited(rng, text * rng.choice([1, 1, 5])) for text in texts):
            # A bytes object ends in a zero, which would hide a read just past it.
            bare = Texts(np.frombuffer(text, np.uint8).copy(), np.array([0]), np.array([len(text)]))
            for found in find(bare):
                assert 0 <= found.start < found.end <= len(text)
                assert found.item < len(questions)
                assert 0 < found.overlap <= 1

    return attempt


TARGETS = {"rephrased": rephrasings}
