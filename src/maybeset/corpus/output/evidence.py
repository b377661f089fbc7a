"""The files that list each removed, edited and unreadable record.

They hold JSON Lines, under names that no glob for data takes in.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from maybeset._native import corpus as native
from maybeset.corpus.state.ledger import Names, json_name, repeated
from maybeset.corpus.totals import Report
from maybeset.corpus.verdicts import Verdict
from maybeset.records.formats.bundles import Bundle
from maybeset.records.texts import Bytes, Indexes, Texts
from maybeset.storage.append import AppendFile

REMOVED, EDITED, ERRORS = FILES = "removed.log", "edited.log", "errors.log"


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


def names_in(ids: Texts | None, file: str, rows_before: int, indexes: Indexes) -> Names:
    """Of some records of a batch that has those `ids`."""
    own_ids = repeated(b"", len(indexes)) if ids is None else ids.take(indexes)
    return Names(repeated(json_name(file), len(indexes)), indexes + rows_before + 1, own_ids)


def names_in_bundle(ids: Texts | None, bundle: Bundle, indexes: Indexes) -> Names:
    """As `names_in`, for a batch that is several files."""
    owners = bundle.owners(indexes)
    distinct, which = np.unique(owners, return_inverse=True)
    files = [json_name(bundle.files[owner].source.name) for owner in distinct.tolist()]
    names = names_in(ids, "", 0, indexes)
    return Names(Texts.from_list(files).take(which), names.rows - bundle.bounds[owners], names.ids)


def removed_lines(names: Names, causes: Names, verdict: Verdict) -> bytes:
    """`names` and `causes` have a row for each record that `verdict` removes."""
    lines = native.removed_lines(*names, *causes, verdict.similarities[verdict.removed])
    if not verdict.details:
        return lines
    indexes = np.flatnonzero(verdict.removed).tolist()
    return b"".join(
        json_line(json.loads(line) | verdict.details.get(index, {}))
        for index, line in zip(indexes, lines.splitlines(), strict=True)
    )


class Evidence:
    def __init__(self, folder: Path, sizes: Mapping[str, int]) -> None:
        """`sizes` is what `sync` returned, to go on from there."""
        self._files = {name: AppendFile(folder / name, sizes.get(name, 0)) for name in FILES}

    def append(self, name: str, lines: bytes | Bytes) -> None:
        self._files[name].append(lines)

    def sync(self) -> dict[str, int]:
        return {name: file.sync() for name, file in self._files.items()}

    def close(self) -> None:
        for file in self._files.values():
            file.close()
