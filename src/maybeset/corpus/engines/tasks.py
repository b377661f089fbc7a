"""What the sharded engine's tasks do, on any thread or node."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeAlias

from maybeset.corpus.engines.bundling import bundled
from maybeset.corpus.engines.orders import Edited, Editor, Order, Written, naming_place
from maybeset.corpus.engines.pieces import Event, Examiner, Part, Piece, has_problems
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.corpus.output.staging import StagedWriter, Staging
from maybeset.corpus.report import sizes
from maybeset.errors import InputError
from maybeset.records.contract import Batch, Outline, Source
from maybeset.records.formats.bundles import Bundle
from maybeset.records.shares import text_bytes

Output: TypeAlias = OutputFolder | Staging | None


@dataclass
class Assignment:
    """A part for a task to write, or all those of a bundle."""

    parts: list[Part] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    batches: list[Batch] | None = field(default_factory=list)
    """None if it must be read again."""
    outlines: list[Outline | None] = field(default_factory=list)
    bundle: Bundle | None = None


def read(
    examiner: Examiner, parts: Sequence[Part], room_bytes: int, keeps_outlines: bool
) -> Iterator[Event]:
    """Pieces keep their batches as long as all that it has yielded fits `room_bytes`. A bundle
    always does, so there is none without room."""
    for part in bundled(examiner, parts) if room_bytes else parts:
        if isinstance(part, Piece):
            room_bytes -= part.size_bytes
            yield part
            continue
        may_fit = text_bytes(part.source) < room_bytes
        for event in map(examiner.examine, examiner.blocks(part)):
            if isinstance(event, Piece) and event.batch:
                event.outline = event.batch.outline() if keeps_outlines else None
                if not may_fit or event.size_bytes > room_bytes:
                    event.sizes, event.batch, may_fit = sizes.of_records(event.batch), None, False
            room_bytes -= event.size_bytes
            yield event
            if examiner.stops_at_bad and has_problems(event):
                return


def write(
    editor: Editor, output: Output, assignments: list[Assignment]
) -> Iterator[Edited | Written]:
    for own in assignments:
        if own.bundle:
            yield from _write_bundle(editor, output, own, own.bundle)
            continue
        source = own.parts[0].source
        with output.writing(source) if output else nullcontext() as writer:
            if writer or any(order.needs_text for order in own.orders):
                for order, rendered, edited in _carried_out(editor, own):
                    if writer:
                        with naming_place(source, order.lines_before):
                            writer.write(rendered)
                    if edited:
                        yield edited
        yield Written(writer.path if isinstance(writer, StagedWriter) else None)


def _carried_out(editor: Editor, own: Assignment) -> Iterator[tuple[Order, Any, Edited | None]]:
    source = own.parts[0].source
    if (held := own.batches) is not None:
        for order in own.orders:
            yield order, *editor.carry_out(source, held.pop(0), order)
        return
    for block, order, outline in zip_longest(source.blocks(), own.orders, own.outlines):
        if block and outline and not (order.added or order.needs_text) and outline.fits(block):
            yield order, outline.render(block, order.keep, compress=bool(editor.compress)), None
        elif block and order and len((batch := block.parse()).status) == len(order.keep):
            yield order, *editor.carry_out(source, batch, order)
        else:
            raise InputError(
                f"{source.name} changed while it was being read; run again when it is whole"
            )


def _write_bundle(
    editor: Editor, output: Output, own: Assignment, bundle: Bundle
) -> Iterator[Edited | Written]:
    assert own.batches
    (order,), source = own.orders, own.parts[0].source
    editor = editor._replace(compress=False if output else None)
    rendered, edited = editor.carry_out(source, own.batches.pop(), order, bundle)
    yield edited
    if not output:
        yield from (Written() for _ in own.parts)
        return
    for part, share in zip(own.parts, bundle.divide(rendered, order.keep), strict=True):
        with output.writing(part.source) as writer, naming_place(part.source, 0):
            writer.write(share)
        yield Written()


def join(staging: Staging, source: Source, staged: list[str]) -> Iterator[Written]:
    """Makes one file of the outputs of a source's spans."""
    yield Written(staging.join(source, staged))
