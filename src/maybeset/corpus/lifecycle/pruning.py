"""Takes a state back to an input for which it has no point, as no state of 0.1.0 has.

That can be done where the indexes tell which document added each entry: in `exact` and `near`.
"""

from contextlib import closing
from pathlib import Path

import numpy as np

from maybeset.corpus.modes.minhash import key_digests
from maybeset.corpus.modes.near_judge import RECORD
from maybeset.corpus.state.history import Point
from maybeset.corpus.state.journal import Journal
from maybeset.corpus.state.ledger import Ledger
from maybeset.corpus.state.parts import Snapshot, State
from maybeset.errors import CorruptFileError
from maybeset.keys import Mask
from maybeset.lsm.index_files import Entries, pruned
from maybeset.lsm.snapshots import reporting_damage
from maybeset.storage.append import AppendFile

_PIECE_RECORDS = 1 << 16


def point_before(state: State, place: int) -> Point:
    """Writes the files for a point just before that entry of the ledger."""
    folder, stored = state.folder, state.snapshots
    with closing(Ledger(folder / "ledger", stored["ledger"])) as ledger:
        first, parts = ledger.entries[place].first, {"ledger": ledger.files_before(place)}
    with closing(Journal(folder / "journal", stored["journal"])) as journal:
        parts["journal"] = journal.snapshot_before(first)
    file_bytes = {
        f"{part}/{name.replace('_', '-')}": file["bytes"]
        for part, files in parts.items()
        for name, file in files.items()
    }
    if "exact" in stored:
        parts["exact"] = pruned(folder / "exact", stored["exact"], lambda rows: rows[:, 2] < first)
    if "near" in stored:
        parts["near"] = _near_before(folder / "near", stored["near"], first)
        file_bytes["near/signatures"] = parts["near"]["signatures"] * RECORD.itemsize
    return Point(parts=parts, file_bytes=file_bytes)


def _near_before(folder: Path, snapshot: Snapshot, first: int) -> Snapshot:
    with reporting_damage(folder):
        slots = _slots_before(folder / "signatures", snapshot["signatures"], first)

        def is_earlier(entries: Entries) -> Mask:
            # A band's key leads to a slot, and a short text's digest to a number.
            is_key = key_digests(entries[:, 0])[:, 1] == entries[:, 1]
            return entries[:, 2].view(np.int64) < np.where(is_key, slots, first)

        index = pruned(folder, snapshot["index"], is_earlier)
    return {**snapshot, "signatures": slots, "index": index}


def _slots_before(path: Path, stored: int, first: int) -> int:
    """How many signatures are of documents with a lower number. They must come first."""
    slots, piece_bytes = 0, _PIECE_RECORDS * RECORD.itemsize
    with closing(AppendFile(path, stored * RECORD.itemsize)) as file:
        for start in range(0, stored, _PIECE_RECORDS):
            numbers = file.window(start * RECORD.itemsize, piece_bytes).view(RECORD)["number"]
            earlier = start + np.flatnonzero(numbers < first)
            slots += len(earlier)
            if len(earlier) and earlier[-1] != slots - 1:
                raise CorruptFileError(f"{path} is damaged: its documents are out of order")
    return slots
