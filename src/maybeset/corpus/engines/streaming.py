"""The streaming engine reads each input once: one thread reads, a pool examines and edits, and one
thread writes. It takes pipes and standard output, and shares out the blocks of a single file."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

from maybeset.corpus.engines.orders import Edited, Editor, Order, Written, naming_place
from maybeset.corpus.engines.pieces import Closed, Event, Examiner, Opened, Part, Piece, Unexamined
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.execution.threads import Backlog, ordered_groups
from maybeset.records.contract import Source, Writer
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.standard_output import StandardOutput


def _in_blocks(size_bytes: int) -> int:
    """Only a long record makes more than one."""
    return max(size_bytes // BLOCK_BYTES, 1)


def _weight(step: Opened | Unexamined | Closed) -> int:
    return _in_blocks(step.block.size_bytes) if isinstance(step, Unexamined) else 1


class StreamingEngine:
    """An `Engine`. On leaving it, its threads stop and an unfinished output is dropped."""

    shares_memory = True

    def __init__(
        self, workers: int, editor: Editor, output: OutputFolder | StandardOutput | None
    ) -> None:
        self._editor, self._output, self._ahead = editor, output, workers + 2
        self._results: deque[Edited | Written] = deque()
        self._open_file = ExitStack()
        self._writer: Writer | None = None
        self._threads = ExitStack()
        self._threads.push(self._open_file)
        self._pool = self._threads.enter_context(ThreadPoolExecutor(workers, "maybeset worker"))
        self._backlog = self._threads.enter_context(Backlog(self._ahead, self._interrupt_output))

    def _interrupt_output(self) -> None:
        if isinstance(self._output, StandardOutput):
            self._output.interrupt()

    def split(self, parts: Sequence[Part]) -> Sequence[Part]:
        return parts

    def read(self, examiner: Examiner, parts: Sequence[Part]) -> Generator[list[Event], None, None]:
        steps = (step for part in parts for step in examiner.blocks(part))
        return ordered_groups(examiner.examine, steps, self._pool, self._ahead, _weight)

    def begin(self, part: Part) -> None:
        self._source = part.source
        self._backlog.submit(partial(self._open, part.source))

    def write(self, piece: Piece, order: Order) -> None:
        assert piece.batch
        edited = self._pool.submit(self._editor.carry_out, self._source, piece.batch, order)
        job = partial(self._write, self._source, order.lines_before, edited)
        # A batch holds its text twice: as stored, and decoded.
        self._backlog.submit(job, _in_blocks(piece.batch.size_bytes // 2))

    def end(self) -> None:
        self._backlog.submit(self._close)

    def results(self, *, wait: bool) -> Iterator[Edited | Written]:
        failure = None
        try:
            if wait:
                self._backlog.drain()
        except Exception as error:
            failure = error
        while self._results:
            yield self._results.popleft()
        if failure:
            raise failure

    # These three run on the writing thread.

    def _open(self, source: Source) -> None:
        if self._output:
            self._writer = self._open_file.enter_context(self._output.writing(source))

    def _write(self, source: Source, lines_before: int, ready: Future[tuple[Any, Edited]]) -> None:
        rendered, edited = ready.result()
        if self._writer:
            with naming_place(source, lines_before):
                self._writer.write(rendered)
        self._results.append(edited)

    def _close(self) -> None:
        self._open_file.close()
        self._results.append(Written())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._threads.__exit__(*error)
