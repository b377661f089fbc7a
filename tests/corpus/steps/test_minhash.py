import hashlib
import pickle

import numpy as np
import pytest
from support.near import fingerprints, prose, signatures

from maybeset.corpus.steps import minhash
from maybeset.corpus.steps.minhash import Bands, NearFingerprinter
from maybeset.records.texts import Texts

PAIRS = 400


def pairs_of_words(union, share, threshold=0.8):
    """Fingerprints, over single words, of pairs whose Jaccard similarity is exactly `share`."""
    own = round(union * (1 - share) / 2)
    sides = [[], []]
    for pair in range(PAIRS):
        words = [f"p{pair}w{n}" for n in range(union)]
        sides[0].append(" ".join(words[own:]))
        sides[1].append(" ".join(words[: union - own]))
    return [fingerprints(side, threshold, ngram=1) for side in sides]


@pytest.mark.parametrize("union", [40, 200, 1000, 3000])
@pytest.mark.parametrize("share", [0, 0.5, 0.8])
def test_the_estimate_is_unbiased_and_close(union, share):
    ones, others = pairs_of_words(union, share)
    errors = minhash.similarities(ones.signatures, others.signatures) - share
    # Three standard errors, of a mean and of a standard deviation.
    assert abs(errors.mean()) < 3 * 0.021 / PAIRS**0.5
    assert 0.001 < errors.std() < 0.021 * (1 + 3 / (2 * PAIRS) ** 0.5)


@pytest.mark.parametrize("union", [40, 1000])
@pytest.mark.parametrize("threshold", [0.4, 0.5, 0.8, 0.95])
def test_bands_collide_as_often_as_the_formula_says(union, threshold):
    ones, others = pairs_of_words(union, threshold, threshold)
    shared = (ones.keys.data.view(np.uint64) == others.keys.data.view(np.uint64)).reshape(PAIRS, -1)
    assert shared.mean() == pytest.approx(
        threshold ** Bands.for_threshold(threshold).rows, abs=0.02
    )
    assert shared.any(axis=1).mean() > 0.965


def test_every_threshold_has_bands_and_a_cut():
    for threshold in np.linspace(0.4, 1, 61):
        bands = Bands.for_threshold(threshold)
        assert bands.rows >= 2
        assert bands.bands * bands.rows <= minhash.BINS
        assert bands.miss_rate(threshold) <= 0.016
        assert bands.miss_rate(min(threshold + 0.05, 1)) < 0.005
        needed = minhash.agreements_needed(threshold)
        assert minhash.similarity(needed - 1) < threshold <= minhash.similarity(needed) <= 1


@pytest.mark.parametrize("threshold", [0.39, 1.01, float("nan")])
def test_other_thresholds_are_refused(threshold):
    with pytest.raises(ValueError, match=r"threshold must be from 0\.4 to 1"):
        NearFingerprinter(threshold)


def test_repeats_within_a_text_change_nothing():
    short, long = signatures(["ha " * 20, "ha " * 500_000])
    assert (short == long).all()


@pytest.mark.parametrize("gap", [30_000, 300_000])
def test_a_huge_text_read_in_pieces_loses_no_shingle(gap):
    words = [*prose(0, 20).split(), *"字字字字字字字字字字字字漢", "end"]
    spread, close = signatures([("-" * gap + " ").join(words), ",".join(words)])
    assert (spread == close).all()


def test_twenty_words_make_a_long_text():
    texts = [prose(0, 19), prose(0, 20), "字" * 39, "字" * 40, "ﷺ " * 5, "", "😀" * 100]
    assert fingerprints(texts).is_long.tolist() == [False, True, False, True, True, False, False]


@pytest.mark.parametrize(
    ("ngram", "version", "least"), [(2, 2, 8), (30, 2, 120), (2, 1, 20), (30, 1, 30)]
)
def test_the_least_length_follows_the_ngram(ngram, version, least):
    found = fingerprints([prose(0, least - 1), prose(0, least)], ngram=ngram, version=version)
    assert found.is_long.tolist() == [False, True]


@pytest.mark.parametrize(("version", "digest"), [(1, "e4c5cbb8c7d06d39"), (2, "2884b915493a3a8e")])
def test_fingerprints_are_pinned(version, digest):
    """Stored states hold them."""
    texts = [b"The quick brown fox. " * 9, "いろはにほへとちりぬるを".encode() * 9, b" Short  TEXT"]
    found = pickle.loads(pickle.dumps(NearFingerprinter(0.8, 5, version)))(Texts.from_list(texts))
    long_parts = (found.signatures.lengths // minhash.BINS).astype(np.uint8)
    columns = [long_parts, *found.signatures, *found.keys, found.digests[~found.is_long]]
    assert hashlib.sha256(b"".join(map(bytes, columns))).hexdigest()[:16] == digest


def test_the_bands_are_pinned():
    """A state records its threshold alone, and its band keys follow from that."""
    shapes = [tuple(Bands.for_threshold(percent / 100)) for percent in range(40, 101)]
    assert hashlib.sha256(repr(shapes).encode()).hexdigest()[:16] == "69f1a6819ac4d8e1"
