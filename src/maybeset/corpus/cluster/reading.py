"""The first pass: a lane counts and fingerprints its share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.cluster import judging
from maybeset.corpus.cluster.families import Groups
from maybeset.corpus.cluster.judging import Notes, Records, Rules
from maybeset.corpus.cluster.mesh import Each, Lane
from maybeset.corpus.cluster.shares import Part
from maybeset.corpus.engine import errors_in, stopped_by
from maybeset.corpus.output.staging import Staging
from maybeset.corpus.report.totals import Error
from maybeset.corpus.settings import OnError
from maybeset.corpus.state.ledger import repeated
from maybeset.errors import InputError
from maybeset.records.contract import Status
from maybeset.records.presence import Presence
from maybeset.records.texts import Texts


class Plan(NamedTuple):
    """What tasks need of a job."""

    rules: Rules
    on_error: OnError
    staging: Staging | None
    dry_run: bool
    tracks_causes: bool


@dataclass
class Extent:
    """A part, and where it lies."""

    part: Part
    first: int
    """The place of its first record in the lane."""
    block_records: list[int] = field(default_factory=list)
    lines: int = 0
    presence: Presence = field(default_factory=Presence)
    stop: Error | InputError | None = None
    """What ended the reading. Its line is counted within the part."""
    rows_before: int = 0
    lines_before: int = 0
    """Both are of the input's earlier parts, and `place` sets them."""


def read(lane: Lane, plan: Plan, share: list[Part]) -> tuple[list[Extent], Texts, Notes, Groups]:
    """The second result is each record's id, if the evidence may name it as a cause."""
    if plan.staging:
        plan.staging.require_shared()
    extents: list[Extent] = []
    ids, id_sizes = [], [np.zeros(1, np.int64)]

    def batches() -> Iterator[Records]:
        first = 0
        for part in share:
            extents.append(extent := Extent(part, first))
            try:
                for block in part.source.blocks():
                    batch = block.parse()
                    if batch.problems and plan.on_error == "stop":
                        extent.stop = errors_in(batch, part.source.name, extent.lines, "keep")[0]
                        return
                    extent.presence.take(batch)
                    extent.block_records.append(records := len(batch.status))
                    extent.lines, first = extent.lines + batch.lines, first + records
                    if plan.tracks_causes:
                        own = repeated(b"", records) if batch.ids is None else batch.ids
                        ids.append(native.join(own))
                        id_sizes.append(own.ends - own.starts)
                    live = batch.status == Status.OK.value
                    yield Records(batch.values, batch.texts, live, part.reference)
            except InputError as error:
                extent.stop = error
                return

    notes, signed = judging.fingerprint(lane, plan.rules, batches())
    offsets = np.cumsum(np.concatenate(id_sizes))
    return extents, Texts.from_offsets(b"".join(ids), offsets), notes, signed


def require_fields(extents: Each, fields: Sequence[str]) -> None:
    """Raises InputError if no record has one of them, or a reference has none."""
    every = [extent for lane in extents for extent in lane]
    for _, group in groupby(every, lambda extent: extent.part.input):
        parts = list(group)
        if parts[0].part.reference:
            presence = Presence.of_all(extent.presence for extent in parts)
            presence.require_any(fields, parts[0].part.source.name)
    Presence.of_all(extent.presence for extent in every).require_all(fields)


def place(extents: list[Extent], earlier: Each) -> None:
    """Adds a lane's extents to those of the `earlier` ones, or raises what stopped it."""
    before = next((lane[-1] for lane in reversed(earlier) if lane), None)
    for extent in extents:
        if before and before.part.input == extent.part.input:
            extent.rows_before = before.rows_before + sum(before.block_records)
            extent.lines_before = before.lines_before + before.lines
        if isinstance(extent.stop, InputError):
            raise extent.stop
        if extent.stop:
            extent.stop["line"] += extent.lines_before
            raise stopped_by(extent.stop)
        before = extent
    earlier.append(extents)
