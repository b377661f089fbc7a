"""What the sharded engine's tasks do, on any thread or node."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from maybeset.corpus.engines.bundling import bundled
from maybeset.corpus.engines.orders import Edited, Editor, Order, Written, naming_place
from maybeset.corpus.engines.pieces import Event, Examiner, Part, Piece, has_problems
from maybeset.corpus.output.drafts import OutputFolder
from maybeset.corpus.output.staging import StagedWriter, Staging
from maybeset.corpus.report import sizes
from maybeset.errors import InputError
from maybeset.records.contract import Batch, Outline, Source, Writer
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
                yield from _write_part(editor, writer, own)
        yield Written(writer.path if isinstance(writer, StagedWriter) else None)


def _write_part(editor: Editor, writer: Writer | None, own: Assignment) -> Iterator[Edited]:
    """Each batch and its output are gone before the next block is read."""
    source = own.parts[0].source
    blocks = source.blocks() if own.batches is None else iter(())

    def carry_out(order: Order, outline: Outline | None) -> tuple[Any, Edited | None]:
        if own.batches is not None:
            return editor.carry_out(source, own.batches.pop(0), order)
        if not (block := next(blocks, None)):
            raise _changed(source)
        if outline and not (order.added or order.needs_text) and outline.fits(block):
            return outline.render(block, order.keep, compress=bool(editor.compress)), None
        if len((batch := block.parse()).status) != len(order.keep):
            raise _changed(source)
        return editor.carry_out(source, batch, order)

    for order, outline in zip(own.orders, own.outlines, strict=True):
        rendered, edited = carry_out(order, outline)
        if writer:
            with naming_place(source, order.lines_before):
                writer.write(rendered)
        del rendered
        if edited:
            yield edited
    if next(blocks, None):
        raise _changed(source)


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} changed while it was being read; run again when it is whole")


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
