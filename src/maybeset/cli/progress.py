"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from maybeset.cli.notes import counted, tell
from maybeset.corpus.job import Progress

ShowProgress: TypeAlias = Callable[[Progress], None]


@contextmanager
def progress_bar(*, wanted: bool, verb: str, modes: list[str]) -> Iterator[ShowProgress]:
    """`verb` says what becomes of a duplicate, and `modes` are those of the steps. If no bar is
    `wanted`, only a resume is told."""
    announced = False

    def announce(now: Progress) -> None:
        nonlocal announced
        if now.resumed_files and not announced:
            tell(f"Going on after {counted(now.resumed_files, 'finished file')}.")
        announced = True

    if not wanted or not sys.stderr.isatty():
        yield announce
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(24),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)

        def show(now: Progress) -> None:
            announce(now)
            counts = f"{now.removed:,} of {now.records:,} {verb}"
            if modes[1:]:
                at_work = ", ".join(f"{step + 1}/{len(modes)} {modes[step]}" for step in now.steps)
                counts = f"{f'step {at_work}' if at_work else 'writing'}: {counts}"
            bar.update(task, completed=now.done_bytes, total=now.total_bytes, description=counts)

        yield show
