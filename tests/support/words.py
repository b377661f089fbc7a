"""The rule for words and shingles, in plain Python."""

import functools
import itertools
import unicodedata

UNSPACED_NAMES = (
    *("CJK", "IDEOGRAPHIC", "HANGZHOU", "HIRAGANA", "KATAKANA", "HENTAIGANA", "BOPOMOFO", "YI "),
    *("COMBINING KATAKANA", "VERTICAL KANA", "VERTICAL IDEOGRAPHIC", "MASU", "NUSHU", "TANGUT"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TAI ", "NEW TAI", "BALINESE", "JAVANESE", "KHITAN"),
)


@functools.cache
def half_words(character):
    """0 for a separator, 1 in a script written without spaces, and otherwise 2."""
    category = unicodedata.category(character)
    if category[0] not in "LMN":
        return 0
    name = unicodedata.name(character, "TANGUT")  # Python has no names for these alone.
    return 1 if category != "Nd" and name.startswith(UNSPACED_NAMES) else 2


def tokens(text):
    """Each word, with its weight in half words."""
    found = []
    for weight, run in itertools.groupby(
        unicodedata.normalize("NFKC", text).casefold(), half_words
    ):
        if weight == 2:
            found.append(("".join(run), 2))
        elif weight == 1:
            found += [(character, 1) for character in run]
    return found


def is_trivial(word):
    digits = all(unicodedata.category(character)[0] == "N" for character in word)
    return half_words(word[0]) == 2 and (digits or len(word) == 1)


def shingles(text, n):
    """From each token, the shortest run of tokens that makes `n` words."""
    found, runs = tokens(text), []
    for first in range(len(found)):
        held, run = 0, []
        for word, weight in found[first : first + 2 * n]:
            held += weight
            run.append(word)
            if held >= 2 * n:
                runs.append(tuple(run))
                break
    return runs
