"""Rebuilds the indexes of `exact` and `near` without later documents, to undo a run that has no
restore point, as no run of 0.1.0 has. Only these indexes tell which document added each entry."""

import tempfile
from bisect import bisect_left
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from maybeset.core.keys import Mask
from maybeset.corpus.state import near_migration
from maybeset.corpus.state.documents import ID_FILES
from maybeset.corpus.state.history import Point
from maybeset.corpus.state.journal import JOURNAL_FILES, rows_between
from maybeset.corpus.state.ledger import Entry, stored_entries
from maybeset.corpus.state.logs import MOST_LOGS, Log
from maybeset.corpus.state.parts import Snapshot, State
from maybeset.corpus.state.signatures import RECORD, SignatureFile, Signatures
from maybeset.corpus.state.stores import Stores
from maybeset.errors import CorruptFileError
from maybeset.execution.threads import ALONE
from maybeset.lsm.entries import Values
from maybeset.lsm.index_files import pruned

_MEMORY_BYTES = 500_000_000


def point_before(state: State, place: int) -> Point:
    """Writes the files for a point just before that entry of the ledger."""
    folder, later = state.folder, stored_entries(state.folder, state.snapshots)[place:]
    first, point = later[0].first, Point({}, {})
    signatures = np.zeros(MOST_LOGS, np.int64)
    """How many records of each log of signatures stay."""
    for name, snapshot in state.snapshots.items():
        kind, _, number = name.partition(".")
        if kind in ("ledger", "journal"):
            own = [entry for entry in later if entry.log == int(number or 0)]
            point.parts[name] = files = _log_before(kind, folder / name, snapshot, first, own)
            point.file_bytes |= {f"{name}/{f.replace('_', '-')}": files[f]["bytes"] for f in files}
        elif kind == "signatures":
            count = signatures[int(number or 0)] = _records_before(folder / name, snapshot, first)
            point.parts[name] = {"records": count}
            point.file_bytes[f"{name}/records"] = count * RECORD.itemsize
        elif kind in ("exact", "short-texts"):
            point.parts[name] = pruned(
                folder / name, snapshot, lambda own: own < first, _MEMORY_BYTES
            )

    def leads_to_earlier(slots: Values) -> Mask:
        positions, logs = np.divmod(slots, MOST_LOGS)
        is_earlier: Mask = positions < signatures[logs]
        return is_earlier

    if "bands" in state.snapshots:
        point.parts["bands"] = pruned(
            folder / "bands", state.snapshots["bands"], leads_to_earlier, _MEMORY_BYTES
        )
    if near_migration.OLD_PART in state.snapshots:
        point.parts |= _migrated_before(state, first)
    return point


def _log_before(
    kind: str, folder: Path, stored: Snapshot, first: int, later: list[Entry]
) -> Snapshot:
    """`later` are the entries in this log that are to be forgotten."""
    with closing(Log(ID_FILES if kind == "ledger" else list(JOURNAL_FILES), folder, stored)) as log:
        if kind == "journal":
            rows = JOURNAL_FILES.items()
            sizes = {name: rows_between(log[name], row, 0, first).nbytes for name, row in rows}
        else:
            offsets = log["id_offsets"].view(np.int64)
            ids = next((e.first_id for e in later if e.first_id is not None), len(offsets) - 1)
            log["id_offsets"].check(8 * ids, 8 * ids + 8)
            if not (0 <= ids < len(offsets) and 0 <= offsets[ids] <= log["ids"].size_bytes):
                raise CorruptFileError(f"{folder} disagrees with the rest of its state")
            sizes = {"ids": int(offsets[ids]), "id_offsets": 8 * (ids + 1)}
        return {name: log[name].snapshot_at(size) for name, size in sizes.items()}


def _records_before(folder: Path, stored: Snapshot, first: int) -> int:
    """`first` begins a run, so all the records with lower numbers come before the others."""
    with closing(SignatureFile(folder, stored)) as file:
        return bisect_left(
            range(len(file)), first, key=lambda at: file.read(np.array([at]))["number"][0]
        )


def _migrated_before(state: State, first: int) -> dict[str, Snapshot]:
    with ExitStack() as stack:
        stores = Stores(
            folder=state.folder,
            scratch=Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="maybeset-"))),
            salt=state.salt,
            memory_bytes=_MEMORY_BYTES,
            crew=ALONE,
            stack=stack,
            snapshots=state.snapshots,
            folder_mode=state.folder_mode,
            durable=True,
        )
        bands = stores.index("bands", 1 / 2, 0, values=True, short_keys=True)
        short_texts = stores.index("short-texts", 1 / 2, 0, values=True)
        near_migration.migrate(stores, Signatures(stores), bands, short_texts, below=first)
        stores.flush()
        return {name: part.prepare() for name, part in stores.parts.items()}
