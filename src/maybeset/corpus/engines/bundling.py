"""Makes one piece of a run of small inputs, since a piece costs more than such a file's records."""

from collections.abc import Iterable, Iterator

from maybeset.corpus.engines.pieces import Examiner, Part, Piece
from maybeset.records.contract import MOST_BLOCK_LINES
from maybeset.records.formats.bundles import SmallFile, parse_together, read_small

MOST_BUNDLE_BYTES = 1 << 20


def bundled(examiner: Examiner, parts: Iterable[Part]) -> Iterator[Part | Piece]:
    """The parts in order, with pieces that have a `bundle` in place of some."""
    run: list[tuple[Part, SmallFile]] = []
    size_bytes = lines = 0
    for part in parts:
        file = None
        if part.is_unseen and not part.is_judged and not examiner.surveys:
            file = read_small(part.source, digests_content=examiner.digests_contents)
        if not file or size_bytes >= MOST_BUNDLE_BYTES or lines + file.lines > MOST_BLOCK_LINES:
            yield from _together(examiner, run)
            run, size_bytes, lines = [], 0, 0
        if file:
            run.append((part, file))
            size_bytes, lines = size_bytes + len(file.text), lines + file.lines
        else:
            yield part
    yield from _together(examiner, run)


def _together(examiner: Examiner, run: list[tuple[Part, SmallFile]]) -> Iterator[Part | Piece]:
    if len(run) < 2:
        yield from (part for part, _ in run)
    elif parsed := parse_together([file for _, file in run]):
        bundle, batch = parsed
        input_bytes = sum(part.source.size_bytes or 0 for part, _ in run)
        yield examiner.piece_of(batch, input_bytes, bundle=bundle)
    else:  # A file with a bad or blank line goes by itself.
        yield from _together(examiner, run[: len(run) // 2])
        yield from _together(examiner, run[len(run) // 2 :])
