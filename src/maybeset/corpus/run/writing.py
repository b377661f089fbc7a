"""The writing side of a worker: it turns judged pieces into output files and their accounts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from maybeset.corpus.job import Job
from maybeset.corpus.output.drafts import Draft, Drafts, draft_name
from maybeset.corpus.run.accounts import Account, Accountant
from maybeset.corpus.run.clusters import Clusters
from maybeset.corpus.run.reading import FilePart, Piece
from maybeset.records.contract import Block, Column, Source, Writer
from maybeset.records.edits import NO_EDITS
from maybeset.records.standard_output import StandardOutput


class Written(NamedTuple):
    """The outcome of one piece."""

    account: Account
    drafts: Sequence[Draft | None] = ()
    """If the piece closes its parts, the file of each. None if there is to be no such file."""
    is_changed: bool = False
    """Whether the piece's records differ from the input's."""

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self.account.lines))


class PieceWriter:
    """Accounts for pieces and renders them. Any thread may call it."""

    def __init__(
        self,
        job: Job,
        accountant: Accountant,
        clusters: Clusters | None,
        output: Drafts | StandardOutput | None,
    ) -> None:
        self.job, self.accountant, self._clusters, self.output = job, accountant, clusters, output
        self._compresses = isinstance(output, Drafts)

    def may_copy(self, part: FilePart) -> bool:
        """Whether the file is to be copied as it is stored, if it loses nothing."""
        is_asked = self.job.added or self.job.options.compression_level is not None
        return self._compresses and not is_asked and part.whole.can_be_copied

    def as_written(self, source: Source) -> Source:
        """Returns the source whose `Writer` takes what the last step's batches render."""
        return source.with_options(self.job.readings[-1]) if self.job.steps[1:] else source

    def is_changed(self, piece: Piece) -> bool:
        has_cuts = any(len(verdict.cuts) for verdict in piece.verdicts.values())
        return has_cuts or piece.leaves_text_out or not piece.alive.all()

    def finish(self, piece: Piece, *, renders: bool) -> tuple[Any, Written]:
        """Returns what the file's `Writer` takes, or None unless it `renders`; and the outcome."""
        if not piece.views:
            return None, Written(Account())
        job, last = self.job, len(self.job.steps) - 1
        written = Written(self.accountant.of_input(piece), (), self.is_changed(piece))
        if not (renders and self.output and piece.batches):
            return None, written
        keep, added = (
            piece.alive,
            list[Column](self._clusters.columns(piece) if self._clusters else ()),
        )
        if job.options.annotate:
            keep = keep | piece.verdicts[0].removed
            added = [*job.steps[0].annotate(piece.verdicts[0]), *added]
        edits, compresses = piece.batches.edits(last)[0], self._compresses and not piece.bundle
        rendered = piece.batches.batch(last).render(keep, edits, compress=compresses, added=added)
        return piece.bundle.divide(rendered, keep) if piece.bundle else rendered, written

    def render_whole(self, block: Block) -> Any:
        batch = block.parse(self.job.readings[-1])
        return batch.render(np.ones(len(batch.status), np.bool_), NO_EDITS)

    def write_bundle(self, piece: Piece, shares: Iterable[Any] | None, written: Written) -> Written:
        """Writes the files of a bundle, given what `finish` returned for it."""
        if shares is None:
            return written._replace(drafts=[None] * len(piece.parts))
        changed = ~piece.alive
        for verdict in piece.verdicts.values():
            changed[verdict.cuts[:, 0]] = True
        drafts, losses = [], np.diff(np.flatnonzero(changed).searchsorted(piece.bounds)).tolist()
        for part, share, lost in zip(piece.parts, shares, losses, strict=True):
            is_copied = not lost and part.source.is_packed and self.may_copy(part)
            with OutputFile(self, part) as file:
                file.write(piece, None if is_copied else share)
                drafts.append(file.finish())
        return written._replace(drafts=drafts)


class OutputFile(ExitStack):
    """Writes the output of one part, on one thread. Leaving it before `finish` drops the file.

    Pieces that were not rendered lost nothing. If the whole file is so, it is copied as it is
    stored; otherwise those pieces' blocks are read again when the first rendered one comes.
    """

    def __init__(
        self, pieces: PieceWriter, part: FilePart, map: Callable[..., Iterable[Any]] = map
    ) -> None:
        """`map` may share out the work of rendering those blocks."""
        super().__init__()
        self._pieces, self._part, self._map = pieces, part, map
        self._writer: Writer | None = None
        self._drafts: list[Draft] = []
        self._unwritten_blocks = 0

    def _opened(self) -> Writer:
        if not self._writer:
            part, output = self._part, self._pieces.output
            source = self._pieces.as_written(part.source)
            if isinstance(output, Drafts):
                name = draft_name(part.position, part.span if part.spans > 1 else None)
                writing = output.writing(source, name, self._drafts.append)
            else:
                assert output
                writing = output.writing(source)
            self._writer = self.enter_context(writing)
            blocks = islice(part.source.blocks(), self._unwritten_blocks)
            for rendered in (
                self._map(self._pieces.render_whole, blocks) if self._unwritten_blocks else ()
            ):
                self._writer.write(rendered)
        return self._writer

    def write(self, piece: Piece, rendered: Any) -> None:
        if rendered is None:
            self._unwritten_blocks += bool(piece.views)
            return
        with _naming_place(self._part, piece.lines_before):
            self._opened().write(rendered)

    def finish(self) -> Draft | None:
        if not (output := self._pieces.output):
            return None
        if self._unwritten_blocks and not self._writer and isinstance(output, Drafts):
            with _naming_place(self._part, 0):
                return output.copy(self._part.whole, draft_name(self._part.position))
        self._opened()
        self.close()
        return self._drafts[0] if self._drafts else None


@contextmanager
def _naming_place(part: FilePart, lines_before: int) -> Iterator[None]:
    """Adds to a failure to write how far the input had come."""
    try:
        yield
    except OSError as error:
        # A new error, as a changed `strerror` would be lost on its way from another process.
        reason = f"{error.strerror or error}, from line {lines_before + 1} of {part.source.name} on"
        raise OSError(error.errno, reason, error.filename) from error
