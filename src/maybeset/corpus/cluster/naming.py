"""The file, row and id of each cause, which only the lane that read it knows."""

import json
from typing import NamedTuple

import numpy as np

from maybeset.corpus.cluster.mesh import Each, Inbox, Lane, Mail, Mesh, joined, lane_of
from maybeset.corpus.cluster.reading import Extent
from maybeset.corpus.modes.base import NO_CAUSE, Verdict
from maybeset.corpus.report.samples import REPEATED, Document
from maybeset.corpus.state.ledger import Names, json_name
from maybeset.records.texts import Indexes, Texts


def explained(extent: Extent) -> bool:
    return not (extent.part.reference or extent.part.source.plain_lines)


def document(number: int, names: Names, at: int) -> Document:
    file, row, id = names.files[at], int(names.rows[at]), names.ids[at]
    return Document(number, json.loads(file), row, id.decode(errors="replace"))


class Causes(NamedTuple):
    numbers: Indexes
    names: Names

    @classmethod
    def of(cls, answers: Inbox) -> "Causes":
        nobody = np.array([NO_CAUSE]), np.array([b""], object), np.array([0])
        numbers, files, rows, ids = joined([(*nobody, nobody[1]), *answers])
        return cls(
            numbers, Names(Texts.from_list(files.tolist()), rows, Texts.from_list(ids.tolist()))
        )

    def named(self, numbers: Indexes) -> Names:
        at = np.searchsorted(self.numbers, numbers)
        return Names(self.names.files.take(at), self.names.rows[at], self.names.ids.take(at))


def name_causes(mesh: Mesh, extents: Each, verdicts: Each, ids: Each) -> tuple[Each, Mail]:
    """Each lane's most repeated documents with their counts, and the answers for `Causes.of`."""
    (questions,) = mesh.run(_ask_names, extents, verdicts, mails=1)
    repeated, answers = mesh.run(_answer_names, extents, ids, questions, values=1, mails=1)
    return repeated, answers


def _ask_names(lane: Lane, extents: list[Extent], verdict: Verdict) -> None:
    wanted = np.repeat(
        np.array([explained(extent) for extent in extents], np.bool_),
        [sum(extent.block_records) for extent in extents],
    )
    causes = verdict.causes[wanted & (verdict.causes != NO_CAUSE)]
    numbers, counts = np.unique(causes, return_counts=True)
    lane.send(lane_of(numbers), numbers, counts, np.full(len(numbers), lane.index))


def _answer_names(
    lane: Lane, extents: list[Extent], ids: Texts, questions: Inbox
) -> tuple[list[tuple[Document, int]]]:
    if not questions:
        return ([],)
    numbers, counts, askers = joined(questions)
    places, firsts = numbers - lane.first, np.array([extent.first for extent in extents])
    owners = np.searchsorted(firsts, places, "right") - 1
    rows = places - firsts[owners] + np.array([e.rows_before for e in extents])[owners] + 1
    files = [json_name(extent.part.source.name) for extent in extents]
    names = Names(Texts.from_list(files).take(owners), rows, ids.take(places))
    own_ids = np.array(list(names.ids), object)
    lane.send(askers, numbers, np.array(files, object)[owners], rows, own_ids)

    distinct, at, which = np.unique(numbers, return_index=True, return_inverse=True)
    totals = np.bincount(which, counts)
    most = np.argsort(-totals, kind="stable")[:REPEATED]
    return ([(document(int(distinct[i]), names, at[i]), int(totals[i])) for i in most],)
