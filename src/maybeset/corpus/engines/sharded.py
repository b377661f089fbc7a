"""The sharded engine works on many files at once, on this machine's threads or on Ray.

One task reads a file and gives its fingerprints. Once the driver has judged them all, another task
writes the file's output, from the batches if they fitted in memory, or else by reading it again.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from maybeset.corpus.engines import tasks
from maybeset.corpus.engines.orders import Edited, Editor, Order, Written
from maybeset.corpus.engines.pieces import Event, Examiner, Part, Piece, has_problems
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.corpus.output.staging import Staging
from maybeset.execution.backend import Backend, Task
from maybeset.records.shares import split_large, text_bytes
from maybeset.storage import system

# A task takes small files until it has this much.
_TASK_TEXT_BYTES, _TASK_FILES = 4 << 20, 512


class Room(NamedTuple):
    """The memory that the engine may fill with what waits for the driver or for a writer."""

    task_bytes: int
    turn_bytes: int
    """The driver is given this much at a time, or one task's offering."""

    @classmethod
    def within(cls, memory_bytes: int, slots: int) -> "Room":
        """Each task also gets a few blocks out of what every worker takes besides the budget."""
        return cls(memory_bytes // (2 * slots + 2) + (8 << 20), min(memory_bytes // 2, 256 << 20))


class ShardedEngine:
    """An `Engine` for inputs that can be read twice."""

    def __init__(
        self, backend: Backend, room: Room, editor: Editor, output: OutputFolder | Staging | None
    ) -> None:
        self._backend, self._room, self._output = backend, room, output
        self.shares_memory = backend.shares_memory
        self._writing_arguments = backend.share(editor), backend.share(output)
        self._assignments: list[tasks.Assignment] = []
        self._present = tasks.Assignment()
        self._assigned_bytes = self._assigned_files = 0
        self._may_cut = editor.cutter is not None
        self._writers: deque[Task[Edited | Written]] = deque()
        self._unfinished: deque[Part] = deque()
        self._staged: list[str | None] = []
        """Of the input whose parts are coming back from the writers."""
        self._results: deque[Edited | Written] = deque()

    def split(self, parts: Sequence[Part]) -> Sequence[Part]:
        """Joining a file's spans costs a copy, so on one machine it is better to stream it."""
        if self.shares_memory:
            return parts
        splits = split_large(self._backend, [part.source for part in parts])
        return [
            part._replace(
                source=span,
                is_first=span is spans[0],
                is_last=span is spans[-1],
                judged_contents=frozenset() if spans[1:] else part.judged_contents,
            )
            for part, spans in zip(parts, splits, strict=True)
            for span in spans
        ]

    def read(self, examiner: Examiner, parts: Sequence[Part]) -> Generator[list[Event], None, None]:
        shared, groups = self._backend.share(examiner), _groups(parts)
        room_bytes = self._room.task_bytes if self.shares_memory else 0
        outlines = self.shares_memory and not self._may_cut
        readers: deque[Task[Event]] = deque()

        def start_more(slots: int) -> None:
            while len(readers) <= slots and (group := next(groups, None)):
                readers.append(self._backend.start(tasks.read, shared, group, room_bytes, outlines))

        # Threads beyond the cores would only delay an error in the first file, as a wrong field is.
        slots = self._backend.slots
        start_more(min(slots, system.usable_cores()) if self.shares_memory else slots)
        events, size_bytes, is_doomed = list[Event](), 0, False
        while readers:
            if events and (size_bytes >= self._room.turn_bytes or not readers[0].is_ready()):
                yield events
                events, size_bytes = [], 0
            try:
                taken = readers[0].take()
            except Exception:
                yield events
                raise
            if not taken:
                readers.popleft()
            is_doomed |= examiner.stops_at_bad and any(map(has_problems, taken))
            if not is_doomed:
                start_more(slots)
            events += taken
            size_bytes += sum(event.size_bytes for event in taken)
        yield events

    def begin(self, part: Part) -> None:
        self._present.parts.append(part)

    def write(self, piece: Piece, order: Order) -> None:
        self._present.orders.append(order)
        self._present.outlines.append(piece.outline)
        self._present.bundle = piece.bundle
        if piece.batch is None:
            self._present.batches = None
        elif self._present.batches is not None:
            self._present.batches.append(piece.batch)

    def end(self) -> None:
        self._assignments.append(self._present)
        parts, self._present = self._present.parts, tasks.Assignment()
        self._unfinished += parts
        self._assigned_bytes += sum(text_bytes(part.source) for part in parts)
        self._assigned_files += len(parts)
        if self._assigned_bytes >= _TASK_TEXT_BYTES or self._assigned_files >= _TASK_FILES:
            self._start_writer()

    def _start_writer(self) -> None:
        while len(self._writers) > self._backend.slots:
            self._collect()
        if self._assignments:
            task = self._backend.start(tasks.write, *self._writing_arguments, self._assignments)
            self._writers.append(task)
            self._assignments, self._assigned_bytes, self._assigned_files = [], 0, 0

    def _collect(self) -> None:
        """Waits for something from the oldest writer."""
        if not (results := self._writers[0].take()):
            self._writers.popleft()
        for result in results:
            if isinstance(result, Edited):
                self._results.append(result)
                continue
            self._staged.append(result.staged)
            if (part := self._unfinished.popleft()).is_last:
                staged, self._staged = list(filter(None, self._staged)), []
                if staged[1:]:
                    (result,) = self._backend.start(
                        tasks.join, self._output, part.whole, staged
                    ).take()
                self._results.append(result)

    def results(self, *, wait: bool) -> Iterator[Edited | Written]:
        while True:
            while self._results:
                yield self._results.popleft()
            if self._writers and (wait or self._writers[0].is_ready()):
                self._collect()
            elif self._assignments and (wait or not self._writers):
                self._start_writer()
            else:
                return


def _groups(parts: Iterable[Part]) -> Iterator[list[Part]]:
    group, size_bytes = [], 0
    for part in parts:
        group.append(part)
        size_bytes += text_bytes(part.source)
        if size_bytes >= _TASK_TEXT_BYTES or len(group) >= _TASK_FILES:
            yield group
            group, size_bytes = [], 0
    yield group
