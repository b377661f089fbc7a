"""Converts the folder `near` in a state of 0.1.0 or 0.2.0 into the parts that replace it.

The old part is only read. The new ones count from the run's first commit, like anything else that
it adds, so a kill leaves the state as it was.
"""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from maybeset._native import near as native
from maybeset.corpus.state.signatures import RECORD, Signatures
from maybeset.corpus.state.stores import Index, Stores
from maybeset.errors import CorruptFileError
from maybeset.execution.peers import Array
from maybeset.execution.spread_array import SpreadArray
from maybeset.lsm.entries import NO_VALUES
from maybeset.lsm.index_files import stored_entries
from maybeset.lsm.snapshots import Snapshot
from maybeset.storage.manifest import Count, typed
from maybeset.storage.shelves import pieces

OLD_PART = "near"
_OLD_RECORD = np.dtype([("checksum", "<u8"), ("number", "<i8"), ("signature", "u1", 1024)])
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_PIECE_RECORDS = 1 << 13


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    version: Count
    bands: Count
    rows: Count
    signatures: Count
    index: Snapshot


def migrate(
    stores: Stores,
    signatures: Signatures,
    bands: Index,
    short_texts: Index,
    *,
    below: int = 1 << 62,
) -> None:
    """Copies the documents whose numbers are less than `below`. All workers must call it
    together, and worker 0 reads the old files."""
    peers, folder = stores.peers, stores.folder / OLD_PART
    stored = typed(stores.snapshots[OLD_PART], _Stored, folder)
    slots = SpreadArray(stored.signatures, np.array(-1), peers, stores.scratch, stores.stack)
    for piece in pieces(stored.signatures, _PIECE_RECORDS):
        records = (
            _converted(folder / "signatures", piece) if not peers.rank else np.empty(0, RECORD)
        )
        chosen = np.flatnonzero(records["number"] < below)
        slots.put(piece.start + chosen, signatures.add(records[chosen]))
    source = stored_entries(folder, stored.index) if not peers.rank else iter(())
    while any(peers.share((entries := next(source, None)) is not None)):
        digests, values = entries or (np.empty((0, 2), np.uint64), NO_VALUES)
        if len(values) != len(digests):
            raise CorruptFileError(f"{folder} is damaged: its index has no values")
        # The old index held both. A band's key has its first word times _GOLDEN as its second.
        # That key leads to a slot, and a short text's digest to a number.
        is_key = digests[:, 0] * _GOLDEN == digests[:, -1]
        if ((values < 0) | is_key & (values >= stored.signatures)).any():
            raise CorruptFileError(f"{folder} is damaged: its index and its signatures disagree")
        own = slots.take(values[is_key])
        bands.setdefault_batches([digests[is_key, :1][own >= 0]], [own[own >= 0]])
        is_short = ~is_key & (values < below)
        short_texts.setdefault_batches([digests[is_short]], [values[is_short]])


def verify(folder: Path, snapshot: Snapshot) -> None:
    """Reads all the signatures of an old part. Raises CorruptFileError."""
    for piece in pieces(typed(snapshot, _Stored, folder).signatures, _PIECE_RECORDS):
        _converted(folder / "signatures", piece)


def _converted(path: Path, piece: slice) -> Array:
    count, offset = piece.stop - piece.start, piece.start * _OLD_RECORD.itemsize
    old: Any = np.fromfile(path, _OLD_RECORD, count, offset=offset) if path.exists() else []
    records = np.empty(count, RECORD)
    if len(old) != count or not native.convert_records(old, piece.start, records):
        raise CorruptFileError(f"{path} is damaged")
    return records
