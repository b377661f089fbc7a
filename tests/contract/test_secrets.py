"""`secret=` hides the hash, and is needed to read a structure back."""

import pytest
from support.keys import urls

import maybeset as ms
from contract.each import each_kind, every_kind
from contract.kind import OTHER_SECRET, SECRET
from maybeset.core.secret import derive

KEYS = urls(0, 1000)


@every_kind
@pytest.mark.parametrize(
    ("made_with", "given"), [(SECRET, None), (SECRET, OTHER_SECRET), (None, SECRET)]
)
def test_a_wrong_or_missing_secret_is_refused(kind, made_with, given):
    data = kind.holding(KEYS[:10], secret=made_with).to_bytes()
    with pytest.raises(ms.IncompatibleError, match="secret"):
        ms.from_bytes(data, secret=given, **kind.options)


@every_kind
def test_the_secret_is_neither_stored_nor_shown(kind):
    structure, key = kind.holding(KEYS[:10], secret=SECRET), derive(SECRET).hash_key
    exposed = structure.to_bytes() + repr(structure).encode()
    for form in (SECRET, SECRET.hex().encode(), key[:8], key[8:], key.hex().encode()):
        assert form not in exposed


@every_kind
def test_structures_with_other_secrets_differ(kind):
    assert kind.empty(secret=SECRET) == kind.empty(secret=bytearray(SECRET))
    assert kind.empty() != kind.empty(secret=SECRET) != kind.empty(secret=OTHER_SECRET)


@every_kind
def test_a_short_or_textual_secret_is_refused(kind):
    for secret, error in ((b"", ValueError), (b"x" * 15, ValueError), ("x" * 16, TypeError)):
        with pytest.raises(error, match="secret"):
            kind.empty(secret=secret)


@each_kind(lambda kind: kind.approximate)
@pytest.mark.parametrize("known", [None, OTHER_SECRET])
@pytest.mark.parametrize("candidates", [range(10**6, 10**6 + 30_000), urls(1000, 31_000)], ids=type)
def test_crafted_false_positives_fail_under_another_secret(kind, known, candidates):
    answers = kind.answers(kind.holding(KEYS, secret=known), candidates)
    crafted = [key for key, answer in zip(candidates, answers, strict=True) if answer]
    assert crafted
    hits = sum(map(bool, kind.answers(kind.holding(KEYS, secret=SECRET), crafted)))
    # By chance alone they hit at the usual rate. This allows five standard deviations.
    by_chance = len(crafted) ** 2 / len(candidates)
    assert hits <= by_chance + 5 * by_chance**0.5 + 1
