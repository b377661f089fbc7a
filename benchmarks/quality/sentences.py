"""How often a cut of `paragraph` or `ngram` breaks a sentence.

The measure shares no code with the rule that it checks, and knows what that rule cannot: from a
document's id, whether it came from HTML, where a line is a paragraph, or from a wrapped source. It
reflows each paragraph, splits it into sentences, and looks for those that lost only some lines.
A second corpus is wrapped here, so that its sentences are known.
"""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import jobs
from benchmarks.harness import Bench, Row

_STOP = r"(?:[.!?。！？．؟।]|\.\.\.)(?:[\"'”’»」』)）\]*_`]|\\f[A-Z]| \")*"
_ENDS_SENTENCE = re.compile(rf"(?<!\be\.g)(?<!\bi\.e)(?<!\bMr)(?<!\bvs){_STOP}$")
_HOLDS_STOP = re.compile(rf"\w{_STOP}(?:\s|$)|[。！？]")
_COMMENT = re.compile(r"""[.']\\"|#+(?= |$)|//|>+|\.\. """)
_FONT_MACRO = re.compile(r"\.(?:[BIR]{1,2}|SM|UR|UE|MT|ME)(?: |$)")
_REQUEST = re.compile(r"\.[A-Za-z]{1,2}(?: |$)")
_ITEM = re.compile(r"(?:[-*+•]|\d+[.)]|:[\w -]+:) ")
_LETTER = re.compile(r"[^\W\d_]")


class Tally(NamedTuple):
    cut_lines: int
    cuts: int
    """Runs of adjacent cut lines."""
    broken: list[tuple[str, int]]
    """The id and line, from 0, of each place where a cut starts or ends inside a sentence."""


def _wrapped_paragraphs(lines: list[str]) -> Iterator[list[tuple[int, str]]]:
    """The numbers and printed text of each paragraph's lines."""
    paragraph: list[tuple[int, str]] = []
    mark_above = ""
    for number, line in enumerate(lines):
        mark = found.group() if (found := _COMMENT.match(line)) else ""
        text = line[len(mark) :].strip()
        if _FONT_MACRO.match(text):
            text = text.partition(" ")[2] or "macro"
        elif _REQUEST.match(text) or not re.search(r"\w", text):
            text = ""
        if not text or mark != mark_above or mark == ".. " or _ITEM.match(text):
            yield paragraph
            paragraph = []
        if text:
            paragraph.append((number, text))
        mark_above = mark
    yield paragraph


def _inside_wrapped_sentences(lines: list[str]) -> Iterator[int]:
    """The lines that carry on a sentence. Text that never comes to a stop is no sentence."""
    for paragraph in _wrapped_paragraphs(lines):
        waiting: list[int] = []
        within = False
        for number, text in paragraph:
            if within:
                waiting.append(number)
            if _HOLDS_STOP.search(text) or text.endswith((":", "：")) or text[0].islower():
                yield from waiting
                waiting = []
            within = not _ENDS_SENTENCE.search(text)


def _inside_html_sentences(lines: list[str]) -> Iterator[int]:
    """There a sentence spans lines only around a list, an example or a forced break."""
    for number in range(1, len(lines)):
        above, line = lines[number - 1].strip(), lines[number].strip()
        if not _LETTER.search(above) or not line or "¶" in (above[-1], line[-1]):
            continue
        leads_on = above.endswith((",", ":", "、", "，", "："))
        if leads_on or (line[0].islower() and not _ENDS_SENTENCE.search(above)):
            yield number


def _records(path: Path) -> Iterator[dict]:
    with path.open("rb") as file:
        yield from map(json.loads, file)


def tally(corpus: Path, edits: Path) -> Tally:
    """`edits` is a run's list of edited documents. A record may name its own `inside` lines."""
    cut_by_id = {edit["id"]: {cut["line"] - 1 for cut in edit["cut"]} for edit in _records(edits)}
    cut_lines, cuts, broken = 0, 0, []
    for shard in sorted(corpus.glob("*.jsonl")):
        for record in _records(shard):
            if not (cut := cut_by_id.get(record["id"])):
                continue
            find = (
                _inside_html_sentences
                if record["id"].endswith(".html")
                else _inside_wrapped_sentences
            )
            inside = record["inside"] if "inside" in record else find(record["text"].split("\n"))
            broken += [(record["id"], n) for n in inside if (n in cut) != (n - 1 in cut)]
            cut_lines += len(cut)
            cuts += sum(n - 1 not in cut for n in cut)
    return Tally(cut_lines, cuts, broken)


def write_wrapped(corpus: Path, target: Path) -> Path:
    """The corpus's HTML paragraphs, in all their languages, wrapped at 72 columns.

    No blank line parts them, and every other document has a word of its own in some paragraphs, so
    that sentences repeat in part.
    """
    target.mkdir(exist_ok=True)
    with (target / "wrapped.jsonl").open("w") as file:
        for shard in sorted(corpus.glob("*.jsonl")):
            for row, record in enumerate(_records(shard)):
                if "handbook" not in record["id"]:
                    continue
                lines: list[str] = []
                inside = []
                for place, paragraph in enumerate(record["text"].split("\n")):
                    if not _ENDS_SENTENCE.search(paragraph):
                        continue
                    if row % 2 and place % 3 == 0:
                        paragraph = f"{paragraph[:-1]} {shard.stem}x{row}{paragraph[-1]}"
                    wide = len(re.findall("[\u3000-\ud7ff]", paragraph)) > len(paragraph) / 3
                    for index, line in enumerate(textwrap.wrap(paragraph, 36 if wide else 72)):
                        if index and not _ENDS_SENTENCE.search(lines[-1]):
                            inside.append(len(lines))
                        lines.append(line)
                wrapped = {"id": record["id"], "text": "\n".join(lines), "inside": inside}
                file.write(json.dumps(wrapped) + "\n")
    return target


def rows(bench: Bench) -> Iterator[Row]:
    wrapped = write_wrapped(bench.corpus, bench.scratch / "wrapped")
    for name, corpus in (("the corpus", bench.corpus), ("its handbook, wrapped", wrapped)):
        for mode in ("paragraph", "ngram"):
            jobs.ours(bench, "dedup", corpus, "--mode", mode)()
            [edits] = bench.scratch.glob("**/ours/**/edited.*")
            found = tally(corpus, edits)
            rate = 1000 * len(found.broken) / found.cuts
            yield Row(
                f"`{mode}` on {name}: cuts that break a sentence",
                f"{len(found.broken):,} of {found.cuts:,} cuts ({found.cut_lines:,} lines)",
                result=f"{rate:.2g} in 1,000",
                target="< 1 in 1,000",
                met=rate < 1,
            )
