"""`maybeset.check_state`: reads all of a state, to find damage that no run has met yet."""

from pathlib import Path

from maybeset.corpus.state import digest_filter, history, near_migration, signatures
from maybeset.corpus.state.parts import MANIFEST, Snapshot, locked, read_manifest
from maybeset.errors import MaybesetError
from maybeset.lsm import folder as seen_set_folder
from maybeset.lsm import index_files
from maybeset.lsm.snapshots import reporting_damage
from maybeset.lsm.transactions import check_folder
from maybeset.records.locations import as_path
from maybeset.storage import append
from maybeset.storage.atomic import StrPath, require_local
from maybeset.storage.manifest import typed
from maybeset.storage.permissions import access_of_paths


def check_state(state: StrPath) -> None:
    """Reads every file of a `state` of `dedup` against its checksums, and changes nothing.

    A run checks only the blocks that it needs. So damage never changes its result, but may go
    unnoticed for long. Call this after copying a state, or before relying on a backup.

    Args:
        state: The state's folder. That of a `SeenSet` is checked too.

    Raises:
        CorruptFileError: A file is damaged, cut short or missing. That includes the files that
            only `undo_runs` or the resumption of a run would need.
        MaybesetError: The folder holds no state, or a run is using it.

    Example:
        >>> import maybeset as ms
        >>> _ = Path("pets.txt").write_text("cat\\ndog\\ncat\\n")
        >>> _ = ms.dedup("pets.txt", "unique", state="seen")
        >>> check_state("seen")
    """
    require_local(path := as_path(state))
    if ((folder := Path(path)) / seen_set_folder.LOCK).exists():
        check_folder(folder)
        return
    if not (folder / MANIFEST.name).is_file():
        raise MaybesetError(f"{path} holds no state; give the folder of a dedup's --state")
    with locked(folder, access_of_paths([folder / MANIFEST.name])):
        stored, done = read_manifest(folder), set[Path]()
        interrupted = typed((stored.run or {}).get("parts") or {}, history.Parts, folder)
        for parts in stored.parts, interrupted:
            for name, snapshot in parts.items():
                _check_growing_files(folder / name, snapshot)
        points = [note.before.parts for note in stored.runs if note.before]
        for parts in stored.parts, interrupted, *points:
            check_replaceable_files(folder, parts, done)
            done |= history.replaceable_files(folder, parts)


def check_replaceable_files(folder: Path, parts: history.Parts, skipped: set[Path]) -> None:
    """Reads the indexes and filters that these snapshots name, but for the `skipped` files."""
    for index in history.indexes(folder, parts):
        index_files.verify(*index, skipped)
    for name, snapshot in parts.items():
        if "generation" in snapshot:
            digest_filter.verify(folder / name, snapshot, skipped)


def _check_growing_files(folder: Path, snapshot: Snapshot) -> None:
    """Earlier snapshots of the part name only the beginnings of these files."""
    with reporting_damage(folder):
        if "records" in snapshot:
            signatures.verify(folder, snapshot)
        elif folder.name == near_migration.OLD_PART:
            near_migration.verify(folder, snapshot)
        files = {"hashes": snapshot} if "bytes" in snapshot else snapshot
        for name, size in files.items():
            if isinstance(size, dict) and "bytes" in size:
                path = folder / name.replace("_", "-")
                append.verify(path, typed(size, append.CheckedSize, folder))
