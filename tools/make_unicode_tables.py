"""Writes native/kernel/text/unicode_tables.hpp from the Unicode Character Database.

Stored states hold hashes of words, so the version is pinned: another one is another format.
Debian 12's `unicode-data` package puts this one into /usr/share/unicode.
"""

import argparse
import itertools
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

VERSION = "15.0.0"
HEADER = Path(__file__).parent.parent / "native/kernel/text/unicode_tables.hpp"

UNSPACED_BLOCKS = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x302D),  # Han numerals and marks
    (0x3030, 0x312F),  # Hiragana, Katakana, Bopomofo
    (0x31A0, 0x31FF),  # their extensions
    (0x3400, 0xA48F),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
    (0xF900, 0xFAFF),  # Han
    (0x16FE0, 0x1B2FF),  # Tangut, Khitan, old kana, Nushu
    (0x20000, 0x3FFFF),  # Han
]

# As `Properties` in native/kernel/text/unicode.hpp reads them.
SEPARATOR, LETTER, DIGIT, UNSPACED = range(4)
DECOMPOSES, FOLDS, ATTACHES, UNSTABLE = 4, 8, 16, 32

Mapping = dict[int, list[int]]


def rows(path: Path) -> Iterator[list[str]]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if content := line.partition("#")[0].strip():
            yield [field.strip() for field in content.split(";")]


def points(text: str) -> list[int]:
    return [int(point, 16) for point in text.split() if not point.startswith("<")]


def span(text: str) -> range:
    first, _, last = text.partition("..")
    return range(int(first, 16), int(last or first, 16) + 1)


class Database:
    def __init__(self, folder: Path) -> None:
        if f"CaseFolding-{VERSION}" not in (folder / "CaseFolding.txt").read_text("utf-8"):
            raise SystemExit(f"{folder} does not hold Unicode {VERSION}")
        characters = {int(row[0], 16): row for row in rows(folder / "UnicodeData.txt")}
        self.categories = {
            point: category
            for where, category in rows(folder / "extracted/DerivedGeneralCategory.txt")
            for point in span(where)
        }
        self.classes = {point: int(row[3]) for point, row in characters.items()}
        self.steps = {point: points(row[5]) for point, row in characters.items() if row[5]}
        self.folds = {
            int(row[0], 16): points(row[2])
            for row in rows(folder / "CaseFolding.txt")
            if row[1] in "CF"
        }
        derived: dict[str, set[int]] = {}
        for row in rows(folder / "DerivedNormalizationProps.txt"):
            derived.setdefault("=".join(row[1:]), set()).update(span(row[0]))
        self.never_normal, self.second_halves = derived["NFKC_QC=N"], derived["NFKC_QC=M"]
        self.compositions = sorted(
            (*parts, point)
            for point, parts in self.steps.items()
            if "<" not in characters[point][5]
            and point not in derived["Full_Composition_Exclusion"]
        )

    def decomposed(self, point: int) -> list[int]:
        if point not in self.steps:
            return [point]
        return [last for part in self.steps[point] for last in self.decomposed(part)]

    def kind(self, point: int) -> int:
        category = self.categories[point]
        if category[0] not in "LMN":
            return SEPARATOR
        if category != "Nd" and any(first <= point <= last for first, last in UNSPACED_BLOCKS):
            return UNSPACED
        return DIGIT if category[0] == "N" else LETTER

    def properties(self, point: int) -> int:
        lead = self.decomposed(point)[0]
        return (
            self.classes.get(point, 0) << 8
            | self.kind(point)
            | DECOMPOSES * (point in self.steps)
            | FOLDS * (point in self.folds)
            | ATTACHES * (lead in self.second_halves or self.classes.get(lead, 0) > 0)
            | UNSTABLE * (point in self.never_normal)
        )


def array(declaration: str, items: Iterable[int | tuple[int, ...]]) -> str:
    text = " ".join(str(item).replace(" ", "") + "," for item in items)
    lines = textwrap.wrap(text.translate(str.maketrans("()", "{}")), 100)
    return "\n".join([f"inline constexpr {declaration}[] = {{", *lines, "};\n"])


def mapping_tables(name: str, mapping: Mapping) -> str:
    runs, pool = [], []
    for point, target in sorted(mapping.items()):
        if len(mapping.get(point - 1, ())) != len(target):
            runs.append((point, len(target), len(pool)))
        pool += target
    return array(f"MappingRun {name}_RUNS", runs) + "\n" + array(f"u32 {name}_POINTS", pool)


def header(database: Database) -> str:
    runs = itertools.groupby(range(0x110000), database.properties)
    decompositions = {point: database.decomposed(point) for point in database.steps}
    return f"""\
// Unicode {VERSION}, written by tools/make_unicode_tables.py. See licenses/Unicode.txt.
// clang-format off
#pragma once

#include "kernel/integers.hpp"

namespace maybeset::unicode {{

// The code points from `first` up to the next run's have these properties.
struct PropertyRun {{ u32 first; u16 bits; }};
// If code point `first + i` is mapped at all, it is to `length` points from `at + i * length`.
struct MappingRun {{ u32 first; u16 length, at; }};
struct Composition {{ u32 first, second, composed; }};

{array("PropertyRun PROPERTY_RUNS", ((next(run), bits) for bits, run in runs))}
{mapping_tables("DECOMPOSITION", decompositions)}
{mapping_tables("FOLDING", database.folds)}
{array("Composition COMPOSITIONS", database.compositions)}
}}  // namespace maybeset::unicode
"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default="/usr/share/unicode")
    HEADER.write_text(header(Database(parser.parse_args().folder)))
