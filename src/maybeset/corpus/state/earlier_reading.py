"""Lets a state of 0.2.0 find the same records again in the JSON files that it has read.

That release took more objects for holders of records than this one does, and did not record which.
The ledger's count of a file's records tells. Any other file is read by the present rule.
"""

from dataclasses import replace
from pathlib import Path

from maybeset.corpus.state.ledger import stored_entries
from maybeset.corpus.state.parts import read_manifest
from maybeset.errors import InputError
from maybeset.records.contract import Source
from maybeset.records.formats.json.layout import JsonLayout
from maybeset.records.formats.json.source import JsonLines


def as_state_read_them(sources: list[Source], state: Path) -> list[Source]:
    """Returns the sources, with each file whose bytes the state knows set to be read as then."""
    entries = stored_entries(state, read_manifest(state).parts)
    sizes = {entry.size_bytes for entry in entries} - {None}
    counts = {(entry.content, entry.read_as): entry.records for entry in entries}

    def as_read(source: Source) -> Source:
        if not isinstance(source, JsonLines) or source.size_bytes not in sizes:
            return source
        then = replace(source, as_in_0_2=True)
        if not _is_holder(then) and _is_holder(source) is False:
            return source
        count = counts.get((source.content_digest(), then.read_as))
        if count is None or _count(then)[0] != count:
            return source
        records, problems = _count(source)
        if source.read_as != then.read_as:  # `--records` may name just the list that was read.
            return then if records == count else source
        return source if records == count and not problems else then

    return list(map(as_read, sources))


def _is_holder(source: JsonLines) -> bool | None:
    """Returns None if the file is refused."""
    try:
        with source.opened() as (_, layout):
            return layout is JsonLayout.HOLDER
    except InputError:
        return None


def _count(source: JsonLines) -> tuple[int | None, int]:
    """Returns the number of its records, or None if it is refused, and of the unreadable ones."""
    records = problems = 0
    try:
        for batch in (block.parse() for block in source.blocks()):
            records, problems = records + len(batch.status), problems + len(batch.problems)
    except InputError:
        return None, problems
    return records, problems
