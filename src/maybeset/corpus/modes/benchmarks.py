"""Reads the benchmarks of `decontaminate`, and tells from a field's name what it is for."""

import enum
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from typing import Any, Self

from maybeset.corpus.state.ledger import repeated
from maybeset.errors import InputError
from maybeset.execution.threads import ordered_map
from maybeset.records.contract import Purpose, Quoting, ReadOptions, Records, Source, Status
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING
from maybeset.records.presence import Presence
from maybeset.records.texts import Texts


class Role(enum.IntEnum):
    """What a field of an item is for. native/kernel/items.hpp explains each."""

    QUESTION = 0
    PROMPT = 1
    INSTRUCTION = 2
    OTHER = 3
    OPTION = 4
    ANSWER = 5
    IGNORED = 6
    SPEAKER = 7
    SPEECH = 8


_NAMES = {
    Role.QUESTION: r"q|(\w+_)?(questions?|problem|query)(_(text|content|statement))?|stem",
    Role.PROMPT: r"(\w+_)?prompt|inputs?|turns|goal|ctx",
    Role.INSTRUCTION: r"instructions?|task|system(_prompt)?",
    Role.OPTION: r"(answer_)?(choices?|options?)(_?\w)?|endings|candidates|distractor\d*|sol\d",
    Role.ANSWER: r"(\w+_)?(answers?|solutions?)|answerkey|targets?|outputs?|completion|response"
    r"|label|gold|ideal|reference",
    Role.IGNORED: r"(\w+_)?(id|uid|uuid|idx|index|url)|qid|canary|meta(data)?|split|subset|subject"
    r"|category|topic|domain|level|difficulty|type|language|lang|license|entry_point",
    Role.SPEAKER: r"role|from",
}
# Where two patterns fit, as for `system_prompt` and `question_id`, the earlier role wins.
_PRECEDENCE = (Role.IGNORED, Role.INSTRUCTION, Role.OPTION, *_NAMES)

SPEAKERS = {
    **dict.fromkeys([b"user", b"human"], Role.PROMPT),
    **dict.fromkeys([b"system", b"developer"], Role.INSTRUCTION),
    **dict.fromkeys([b"assistant", b"gpt", b"model"], Role.ANSWER),
}


@lru_cache(4096)
def role_of(name: str, chosen: bool) -> Role:
    """`name` is the keys that lead to a value, joined by dots; the innermost known one decides.
    If the user has `chosen` the fields, none is ignored."""
    keys = re.sub(r"[ -]+", "_", name.strip().lower()).split(".")
    if len(keys) > 1 and keys[-1] in ("content", "value") and not _known_role(keys[-2]):
        return Role.SPEECH
    roles = [role for key in reversed(keys) for role in _known_role(key)]
    if roles[:1] == [Role.SPEAKER] and len(keys) == 1:
        return Role.OTHER
    if roles[:1] == [Role.IGNORED] and chosen:
        return Role.OTHER
    return roles[0] if roles else Role.PROMPT if keys == ["text"] else Role.OTHER


def _known_role(key: str) -> list[Role]:
    return [role for role in _PRECEDENCE if re.fullmatch(_NAMES[role], key)][:1]


def benchmark_reading(
    chosen: tuple[str, ...], encoding: str = "utf-8", header: bool = True, quoting: Quoting = "auto"
) -> ReadOptions:
    """The arguments after the `chosen` fields are those given for the corpus."""
    header = header or not all(map(str.isdecimal, chosen))
    return ReadOptions(Purpose.FIELDS, chosen, encoding=encoding, header=header, quoting=quoting)


class Items:
    """The records of all benchmarks, in memory and numbered from 0 in the order read.

    Raises InputError for a malformed record, whatever `--on-error` says: an item that was passed
    over would leave its matches in.
    """

    def __init__(
        self, benchmarks: Iterable[tuple[str, Iterable[Records]]], chosen: Sequence[str]
    ) -> None:
        """Each of `benchmarks` is a name and its records. `chosen` are the fields that the user
        named, if any."""
        records: list[Texts] = []
        ids: list[Texts] = []
        self.files: list[str] = []
        self.file_starts = [0]
        """The number of each file's first item, and then the number of all items."""
        presence = Presence()
        for name, pieces in benchmarks:
            for piece in pieces:
                presence.take(set(piece.fields_found), len(piece.live))
                records.append(piece.texts.without(~piece.live).compacted())
                ids.append((piece.ids or repeated(b"", len(piece.live))).compacted())
            self.files.append(name)
            self.file_starts.append(sum(map(len, records)))
        presence.require_all(chosen, "--against-field")
        self._ids, self.records = Texts.chained(ids), Texts.chained(records)
        """Each as `Purpose.FIELDS` describes it."""
        self._chosen = bool(chosen)

    @classmethod
    def read(cls, sources: Sequence[Source], chosen: Sequence[str], workers: int) -> Self:
        with ThreadPoolExecutor(workers) as pool:
            return cls(((s.name, _records(s, pool, workers)) for s in sources), chosen)

    def role(self, name: bytes) -> Role:
        return role_of(name.decode(errors="replace"), self._chosen)

    def name(self, item: int) -> dict[str, Any]:
        """Its file, row and id, as the evidence gives them."""
        file = bisect_right(self.file_starts, item) - 1
        name = {"file": self.files[file], "row": item - self.file_starts[file] + 1}
        return name | {"id": json.loads(raw)} if (raw := self._ids[item]) else name

    def text(self, item: int) -> str:
        """The fields that are compared, one a line."""
        named = (
            field.partition(NOT_A_STRING) for field in self.records[item].split(BETWEEN_FIELDS)
        )
        values = (v for name, _, v in named if self.role(name) not in (Role.IGNORED, Role.SPEAKER))
        return b"\n".join(values).decode(errors="replace")


def _records(source: Source, pool: Executor, workers: int) -> Iterator[Records]:
    lines = 0
    parsed = ordered_map(lambda block: block.parse(), source.blocks(), pool, workers)
    with closing(parsed) as batches:
        for batch in batches:
            for problem in batch.problems:
                raise InputError(f"{source.name}, line {lines + problem.line}: {problem.reason}")
            lines += batch.lines
            live = batch.status == Status.OK.value
            yield Records(batch.values, batch.texts, live, batch.fields_found, batch.ids)
