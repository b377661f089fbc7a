"""The executor that reads each input once: one thread reads, a pool parses and renders, and one
thread writes. It takes pipes and standard output, and shares out the blocks of a single file."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from maybeset.corpus.run.reading import FilePart, Piece, Reader
from maybeset.corpus.run.writing import OutputFile, PieceWriter, Written
from maybeset.execution.threads import Backlog, ordered_groups, ordered_map
from maybeset.records.formats.buffers import BLOCK_BYTES
from maybeset.records.standard_output import StandardOutput


def _blocks(size_bytes: int) -> int:
    """Only a long record makes more than one."""
    return max(size_bytes // BLOCK_BYTES, 1)


class StreamingExecutor:
    """An `Executor`. When `stack` is closed, its threads stop and an unfinished file is dropped."""

    def __init__(self, threads: int, writer: PieceWriter, stack: ExitStack) -> None:
        self._writer, self._ahead = writer, threads + 2
        self._results: deque[Written] = deque()
        self._file: OutputFile | None = None
        self._renders = True
        stack.push(self._drop_file)
        self._pool = stack.enter_context(ThreadPoolExecutor(threads, "maybeset worker"))
        output = writer.output
        interrupt = output.interrupt if isinstance(output, StandardOutput) else lambda: None
        self._backlog = stack.enter_context(Backlog(self._ahead, interrupt))

    def _drop_file(self, *error: Any) -> None:
        if self._file is not None:
            self._file.__exit__(*error)

    def read(self, reader: Reader, parts: Sequence[FilePart]) -> Generator[list[Piece], None, None]:
        def weight(piece: Piece) -> int:
            return _blocks(piece.batches.block_bytes if piece.batches else 0)

        pieces = reader.pieces(parts, bundles=False)
        return ordered_groups(reader.examine, pieces, self._pool, self._ahead, weight)

    def write(self, piece: Piece) -> None:
        if piece.opens:
            self._renders = not self._writer.may_copy(piece.parts[0])
        self._renders = self._renders or self._writer.is_changed(piece)
        finished = self._pool.submit(self._writer.finish, piece, renders=self._renders)
        # A batch holds its text twice: as stored, and decoded.
        self._backlog.submit(partial(self._write, piece, finished), _blocks(piece.size_bytes // 2))

    def _write(self, piece: Piece, finished: Future[tuple[Any, Written]]) -> None:
        """Runs on the writing thread."""
        rendered, written = finished.result()
        if piece.opens:
            in_parallel = partial(ordered_map, pool=self._pool, ahead=self._ahead)
            self._file = OutputFile(self._writer, piece.parts[0], in_parallel)
        assert self._file is not None
        self._file.write(piece, rendered)
        if piece.closes:
            written = written._replace(drafts=[self._file.finish()])
        self._results.append(written)

    def results(self, *, wait: bool) -> Iterator[Written]:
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
