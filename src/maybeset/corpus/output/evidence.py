"""The files that list each removed, edited and unreadable record.

They hold JSON Lines, under names that no glob for data takes in.
"""

import json
import os
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.state.documents import Names
from maybeset.corpus.totals import Error, Report
from maybeset.corpus.verdicts import Verdict
from maybeset.execution.peers import Peers
from maybeset.execution.threads import Backlog
from maybeset.records.texts import Bytes, Indexes, Texts
from maybeset.storage import system
from maybeset.storage.append import write_all

REMOVED, EDITED, ERRORS = FILES = "removed.log", "edited.log", "errors.log"
_SMALL_BYTES, _MOST_WAITING_BYTES = 1 << 16, 16 << 20


def json_line(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def report_json(report: Report) -> bytes:
    """Indented, but with each file's counts on one line. Indenting those too would take seconds
    and hundreds of MB for 100,000 files."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    files = ",".join(f"\n    {encode(counts)}" for counts in report["files"])
    text = json.dumps({**report, "files": []}, ensure_ascii=False, indent=2) + "\n"
    text = text.replace('\n  "files": []', f'\n  "files": [{files}\n  ]', 1)
    return text.encode(errors="backslashreplace")


def removed_lines(names: Names, causes: Names, verdict: Verdict, step: int) -> bytes:
    """`names` and `causes` have a row for each record that the step at that index removes."""
    lines = native.removed_lines(*names, *causes, verdict.similarities[verdict.removed], step + 1)
    if not verdict.details:
        return lines
    indexes = np.flatnonzero(verdict.removed).tolist()
    return b"".join(
        json_line(json.loads(line) | verdict.details.get(index, {}))
        for index, line in zip(indexes, lines.splitlines(), strict=True)
    )


def edited_lines(names: Names, cuts: Texts, step: int) -> bytes:
    return native.edited_lines(*names, cuts, step + 1)


def error_lines(errors: Sequence[Error]) -> Bytes:
    return np.frombuffer(b"".join(map(json_line, errors)), np.uint8)


def by_row(lists: Sequence[tuple[Indexes, bytes]]) -> Bytes:
    """Merges several steps' lines, each list after the indexes of its records. The order then does
    not depend on where a file is cut into batches."""
    data = np.frombuffer(b"".join(lines for _, lines in lists), np.uint8)
    if len(lists) < 2:
        return data
    lines = Texts.from_offsets(data, np.r_[0, np.flatnonzero(data == ord("\n")) + 1])
    order = np.argsort(np.concatenate([indexes for indexes, _ in lists]), kind="stable")
    return lines.take(order).compacted().data


class EvidenceLists:
    """Writes one worker's lines into the lists, at the offsets that the driver gives them. Making
    it is collective."""

    def __init__(self, folder: Path | None, peers: Peers, stack: ExitStack) -> None:
        """A worker that does not see the run's `folder` has none, and writes through worker 0."""
        self._peers, self._held = peers, deque[Sequence[Bytes]]()
        self._paths = [folder / name for name in FILES] if folder else []
        # Over NFS, only a synchronous write is sure to leave the rest of its page alone.
        flags = os.O_WRONLY | os.O_DSYNC * (peers.size > 1)
        self._files = [os.open(path, flags) for path in self._paths]
        for fd in self._files:
            stack.callback(os.close, fd)
        self._service = peers.register(self._write)
        # Another thread writes, so that the calling one can go on judging.
        self._backlog = stack.enter_context(Backlog(_MOST_WAITING_BYTES, lambda: None))

    def hold(self, lines: Sequence[Sequence[Bytes]]) -> None:
        """Takes the lines of the next pieces, for each list."""
        self._held += lines

    def write(self, offsets: Sequence[Sequence[int]], *, syncs: bool) -> None:
        """Starts to write as many pieces' lines as there are rows of offsets. With `syncs`, it
        waits until all so far are on the disk."""
        for at, lines in enumerate(zip(*(self._held.popleft() for _ in offsets), strict=True)):
            # Small pieces that follow one another are written as one. Joining large ones would cost
            # more than it saves.
            runs: list[tuple[int, list[Bytes]]] = []
            end = -1
            for row, own in zip(offsets, lines, strict=True):
                if len(own):
                    if row[at] != end or max(len(own), len(runs[-1][1][-1])) > _SMALL_BYTES:
                        runs.append((row[at], []))
                    runs[-1][1].append(own)
                    end = row[at] + len(own)
            for offset, run in runs:
                weight = max(sum(map(len, run)), _SMALL_BYTES)  # A job takes memory of its own.
                self._backlog.submit(partial(self._send, at, offset, run), weight)
        if syncs:
            self._backlog.drain()
            for fd in self._files:
                system.sync(fd)

    def _send(self, at: int, offset: int, run: list[Bytes]) -> None:
        data = run[0] if len(run) == 1 else np.concatenate(run)
        rank = self._peers.rank if self._files else 0
        self._peers.start_call(rank, self._service, at, offset, data)()

    def _write(self, at: int, offset: int, data: Bytes) -> None:
        write_all(self._files[at], data, self._paths[at], offset)
        if len(data) > _SMALL_BYTES:  # So that the last sync has little to wait for.
            system.start_writeback(self._files[at], offset)
