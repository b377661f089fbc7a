"""The rule for words and shingles, in plain Python."""

import functools
import itertools
import re
import unicodedata

UNSPACED_NAMES = (
    *("CJK", "IDEOGRAPHIC", "HANGZHOU", "HIRAGANA", "KATAKANA", "HENTAIGANA", "BOPOMOFO", "YI "),
    *("COMBINING KATAKANA", "VERTICAL KANA", "VERTICAL IDEOGRAPHIC", "MASU", "NUSHU", "TANGUT"),
    "KHITAN",
)
SOUTHEAST_ASIAN_NAMES = (
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "TAI ",
    "NEW TAI",
    "BALINESE",
    "JAVANESE",
)
INVISIBLE = re.compile(
    "[\u00ad\u061c\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
WORD, HALF_WORD, LETTER = 22, 11, 4


@functools.cache
def weight_of(character):
    """0 for a separator, and less than `WORD` in a script without spaces."""
    category = unicodedata.category(character)
    if category[0] not in "LMN":
        return 0
    name = unicodedata.name(character, "TANGUT")  # Python has no names for these alone.
    if category != "Nd" and name.startswith(SOUTHEAST_ASIAN_NAMES):
        return LETTER
    return HALF_WORD if category != "Nd" and name.startswith(UNSPACED_NAMES) else WORD


def tokens(text):
    """Each word, with its weight."""
    found = []
    for weight, run in itertools.groupby(
        unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).casefold(), weight_of
    ):
        if weight == WORD:
            found.append(("".join(run), WORD))
        elif weight:
            found += [(character, weight) for character in run]
    return found


def is_trivial(word):
    digits = all(unicodedata.category(character)[0] == "N" for character in word)
    return weight_of(word[0]) == WORD and (digits or len(word) == 1)


def shingles(text, n):
    """From each token, the shortest run of tokens that makes `n` words."""
    found, runs = tokens(text), []
    for first in range(len(found)):
        held, run = 0, []
        for word, weight in found[first : first + 6 * n]:
            held += weight
            run.append(word)
            if held >= WORD * n:
                runs.append(tuple(run))
                break
    return runs
