import itertools
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import words as reference

from maybeset._native import words as native
from maybeset.corpus.report import words

WORD = 2**64 - 1
PRIME = 2**61 - 1

# Characters that compose, reorder, expand or fold, and plain ones to stand between them.
TRICKY = (
    "aZe09 .=<\n\0_éÉßẞİΣςǰͅᾳ\u0301\u0323\u0338\u0308\u0344ﬁ½™㍿ﷺ①Ａｶﾊﾞﾟか\u3099゛漢々〇ー"
    "\u1100\u1161\u11a8가각ㄱㅏกำ\u0e48๑\u0f73\u0b47\u0b3e\u09c7\u09be😀\ufe0f\u00ad\u200b\u200d\ufeff\U000e0067ກកက𝐀𠀀\ud800"
)
texts = st.lists(
    st.text(st.sampled_from(TRICKY)) | st.text("abcXYZ019", max_size=40) | st.just(" " * 61)
).map("".join)


def utf8(text):
    return text.encode(errors="surrogatepass")


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB & WORD
    return x ^ x >> 31


def word_hash(word):
    data, value = word.encode(), 0
    for at in reversed(range(0, len(data), 8)):
        product = value * 0x9E3779B97F4A7C15
        value = int.from_bytes(data[at : at + 8], "little") ^ product & WORD ^ product >> 64
    return mix(value)


def shingle_hash(run):
    low = high = 0
    for value in map(word_hash, run):
        low = (low * 0x6A09E667F3BCC90 + (value >> 3)) % PRIME
        high = (high * 0xBB67AE8584CAA73 + (value & PRIME)) % PRIME
    return [mix(low), mix(high)]


def shingle_rows(text, n):
    return np.frombuffer(native.shingles(utf8(text), n), np.uint64).reshape(-1, 4)


def check_tokens(data, text):
    expected = [
        (word_hash(word), weight, reference.is_trivial(word))
        for word, weight in reference.tokens(text)
    ]
    assert words.tokens(data)[["hash", "weight", "trivial"]].tolist() == expected


@settings(max_examples=300)
@given(texts)
def test_tokens_equal_the_reference(text):
    check_tokens(utf8(text), text)


def test_every_character_of_unicode_3_2_alone_and_decomposed():
    """Later characters are known to some Pythons and not to others."""
    old = unicodedata.ucd_3_2_0
    known = [c for c in map(chr, range(sys.maxunicode)) if old.category(c) not in ("Cn", "Co")]
    text = " ".join(known)
    check_tokens(utf8(text), text)
    check_tokens(utf8(unicodedata.normalize("NFKD", text)), text)


@given(st.lists(st.binary(max_size=4) | st.sampled_from(TRICKY).map(utf8)).map(b"".join))
def test_invalid_utf8_separates_words(data):
    check_tokens(data, data.decode(errors="replace"))


@pytest.mark.parametrize("bad", [b"\xc1\x81", b"\xe0\x81\x81", b"\xf4\x90\x80\x80", b"\xe6\xbc"])
def test_overlong_and_cut_characters_separate_words(bad):
    check_tokens(b"ab" + bad + b"cd" + bad, "ab cd")


@pytest.mark.parametrize("length", [63, 64, 65, 2047, 2048, 2049, 4096, 10_000])
@pytest.mark.parametrize("unit", ["x", "a ", " a", "Seven77 ", "é"])
def test_words_across_blocks(unit, length):
    text = (unit * length)[:length]
    check_tokens(utf8(text), text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Cafe\u0301", "CAFÉ"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("\u1112\u1161\u11ab", "한"),
        ("Straße", "STRASSE"),
    ],
)
def test_forms_of_one_word_are_equal(one, other):
    assert words.tokens(utf8(one))["hash"].tolist() == words.tokens(utf8(other))["hash"].tolist()


def test_spans_quote_the_source():
    data = utf8("Hello, cafe\u0301—ｶﾞ漢x2 ½!")
    quoted = [data[start:end].decode() for start, end in words.spans(data)]
    assert quoted == ["Hello", "cafe\u0301", "ｶﾞ", "漢", "x2", "½", "½"]
    assert words.spans(b"").shape == (0, 2)


@given(texts, st.integers(1, 13))
def test_shingles_equal_the_reference(text, n):
    expected = [
        [first, first + len(run), *shingle_hash(run)]
        for first, run in enumerate(reference.shingles(text, n))
    ]
    assert shingle_rows(text, n).tolist() == expected


def test_repetitive_text_does_not_collide():
    thue_morse = " ".join("ab"[i.bit_count() % 2] for i in range(4096))
    every_order = " ".join(itertools.chain(*itertools.product("ab", repeat=10)))
    for text, n in [(thue_morse, 512), (every_order, 13)]:
        distinct = len(set(reference.shingles(text, n)))
        for half in shingle_rows(text, n)[:, 2:].T:
            assert len(set(half.tolist())) == distinct


@pytest.mark.parametrize("n", [0, 1001])
def test_an_unreasonable_n_is_refused(n):
    with pytest.raises(ValueError, match="1 to 1000 words"):
        native.shingles(b"a b", n)
