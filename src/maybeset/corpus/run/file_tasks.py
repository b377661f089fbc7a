"""The executor that works on many files at once, with a thread for each.

One task reads a file and gives its fingerprints. Once they have all been judged, another task
writes the file's output, from the batches if they fitted in memory, or else by reading it again.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from maybeset.corpus.run.reading import FilePart, Piece, Reader
from maybeset.corpus.run.writing import OutputFile, PieceWriter, Written
from maybeset.execution.thread_tasks import ThreadTask, ThreadTasks
from maybeset.records.shares import text_bytes
from maybeset.storage import system

# A task takes small files until it has this much.
_TASK_TEXT_BYTES, _TASK_FILES = 4 << 20, 512
_MOST_GROUP_BYTES = 256 << 20


def task_bytes(memory_bytes: int, threads: int) -> int:
    """Returns the memory for one task's results. Each also gets a few blocks out of what every
    thread takes besides the budget."""
    return memory_bytes // (2 * threads + 2) + (8 << 20)


class FileTaskExecutor:
    """An `Executor` for inputs that can be read twice. Its threads stop when `stack` is closed."""

    def __init__(
        self, threads: int, writer: PieceWriter, stack: ExitStack, memory_bytes: int, scratch: Path
    ) -> None:
        """`memory_bytes` is for what waits between the tasks. The rest waits in `scratch`."""
        self._threads, self._writer = threads, writer
        self._task_bytes = task_bytes(memory_bytes, threads)
        self._group_bytes = min(memory_bytes // 2, _MOST_GROUP_BYTES)
        self._tasks = stack.enter_context(ThreadTasks(threads, scratch, self._task_bytes))
        self._judged: list[list[Piece]] = []
        """The pieces of each part that no task has been given yet."""
        self._closed_bytes = self._closed_files = 0
        self._open: list[Piece] = []
        self._writers: deque[ThreadTask[Written]] = deque()
        self._results: deque[Written] = deque()

    def read(self, reader: Reader, parts: Sequence[FilePart]) -> Generator[list[Piece], None, None]:
        self._reader, groups, readers = reader, _groups(parts), deque[ThreadTask[Piece]]()

        def start_more(threads: int) -> None:
            while len(readers) <= threads and (group := next(groups, None)):
                readers.append(self._tasks.start(_read(reader, group, self._task_bytes)))

        # Threads beyond the cores would only delay an error in the first file, as a wrong field is.
        start_more(min(self._threads, system.usable_cores()))
        pieces, size_bytes, will_stop = list[Piece](), 0, False
        while readers:
            if pieces and (size_bytes >= self._group_bytes or not readers[0].is_ready()):
                yield pieces
                pieces, size_bytes = [], 0
            try:
                taken = readers[0].take()
            except Exception:
                yield pieces
                raise
            if not taken:
                readers.popleft()
            if not (will_stop := will_stop or any(map(reader.ends_the_run, taken))):
                start_more(self._threads)
            pieces += taken
            size_bytes += sum(piece.size_bytes for piece in taken)
        yield pieces

    def write(self, piece: Piece) -> None:
        self._open.append(piece)
        if piece.closes:
            self._judged.append(self._open)
            self._open, self._closed_files = [], self._closed_files + len(piece.parts)
            self._closed_bytes += sum(text_bytes(part.source) for part in piece.parts)
            if self._closed_bytes >= _TASK_TEXT_BYTES or self._closed_files >= _TASK_FILES:
                self._start_writer()

    def _start_writer(self) -> None:
        while len(self._writers) > self._threads:
            self._collect()
        if self._judged:
            self._writers.append(
                self._tasks.start(_write(self._reader, self._writer, self._judged))
            )
            self._judged, self._closed_bytes, self._closed_files = [], 0, 0

    def _collect(self) -> None:
        """Waits for something from the oldest writer."""
        if not (results := self._writers[0].take()):
            self._writers.popleft()
        self._results += results

    def results(self, *, wait: bool) -> Iterator[Written]:
        while True:
            while self._results:
                yield self._results.popleft()
            if self._writers and (wait or self._writers[0].is_ready()):
                self._collect()
            elif self._judged and (wait or not self._writers):
                self._start_writer()
            else:
                return


def _groups(parts: Iterable[FilePart]) -> Iterator[list[FilePart]]:
    group, size_bytes = [], 0
    for part in parts:
        group.append(part)
        size_bytes += text_bytes(part.source)
        if size_bytes >= _TASK_TEXT_BYTES or len(group) >= _TASK_FILES:
            yield group
            group, size_bytes = [], 0
    yield group


def _read(reader: Reader, parts: Sequence[FilePart], room_bytes: int) -> Iterator[Piece]:
    """Pieces keep their text as long as all that it has yielded fits `room_bytes`."""
    fits = True
    for piece in map(reader.examine, reader.pieces(parts, bundles=True)):
        if piece.opens:
            fits = text_bytes(piece.parts[0].source) < room_bytes
        if not piece.bundle and not (fits := fits and piece.size_bytes <= room_bytes):
            piece.drop_text()
        room_bytes -= piece.size_bytes
        yield piece
        if reader.ends_the_run(piece):
            return


def _write(reader: Reader, writer: PieceWriter, files: list[list[Piece]]) -> Iterator[Written]:
    files.reverse()  # So that each file's text is freed once it is written.
    while files:
        if (pieces := files.pop())[0].bundle:
            yield writer.write_bundle(pieces[0], *writer.finish(pieces[0], renders=True))
        else:
            yield from _write_part(reader, writer, deque(pieces))


def _write_part(reader: Reader, writer: PieceWriter, pieces: deque[Piece]) -> Iterator[Written]:
    """Each batch and its output are gone before the next block is read."""
    part = pieces[0].parts[0]
    is_copied = (
        writer.may_copy(part) and part.spans == 1 and not any(map(writer.is_changed, pieces))
    )
    renders = bool(writer.output) and not is_copied
    dropped = [piece for piece in pieces if piece.views and not piece.batches]
    reads_again = bool(dropped) and (renders or any(map(writer.accountant.needs_text, dropped)))
    blocks = part.source.blocks() if reads_again else None
    del dropped
    with OutputFile(writer, part) as file:
        while pieces:
            piece = pieces.popleft()
            block, rendered = next(blocks, None) if blocks else None, None
            needs_text = writer.job.added or writer.accountant.needs_text(piece)
            if block and piece.line_spans and renders and not needs_text:
                rendered = piece.line_spans.render(block, piece.alive)
            if blocks and not rendered:
                reader.restore_text(piece, block)
            parsed, written = writer.finish(piece, renders=renders)
            file.write(piece, rendered or parsed)
            piece.batches = block = rendered = parsed = None  # Others still refer to the piece.
            yield written._replace(drafts=[file.finish()]) if piece.closes else written
