"""Reads the benchmarks of `decontaminate` into items, each of which is one question."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from maybeset._native import contamination as native
from maybeset.corpus.steps.item_records import chosen_part, id_of, records_in
from maybeset.corpus.steps.item_roles import ID_KEYS, OPTION_LETTERS, Role, plain_name, role_of
from maybeset.corpus.steps.item_splitting import Question, alternatives, questions_in, spelled
from maybeset.errors import InputError
from maybeset.records.contract import Purpose, Quoting, ReadOptions, Source
from maybeset.records.fields import BETWEEN_FIELDS, NOT_A_STRING, listing
from maybeset.records.texts import Texts
from maybeset.records.trees import TOO_DEEP, Trees, read_trees

_MOST_PATHS = 8
# An alternative that more items have is an instruction or a credit, and no question.
_MOST_ALTERNATIVE_SHARERS = 10
# No UTF-8 has this byte. A field whose name opens with it is named by its role alone.
_BY_ROLE = b"\xfd"
_LABELS = {role: _BY_ROLE + b"%d" % role + NOT_A_STRING for role in Role}
_GUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_CANARY = re.compile(rf"canary\b.{{0,40}}?({_GUID.pattern})", re.IGNORECASE)
_ASKING = (Role.QUESTION, Role.TASK, Role.CANARY)


class Item(NamedTuple):
    """One question of a benchmark. Backslash escapes in its texts are as they were written."""

    question: str
    answer: str
    """Its first answer, or "". For a letter or a number that points to an option, that option."""
    options: list[str]
    passage: str
    """The text that the question is about, or ""."""


@dataclass
class Benchmark:
    """One file or table, and how it was read."""

    name: str
    items: range = range(0)
    """The numbers of its items."""
    question_paths: list[str] = field(default_factory=list)
    answer_paths: list[str] = field(default_factory=list)
    """Both are the first few different ones, such as `qas[].question`."""
    canaries: list[str] = field(default_factory=list)
    """The GUIDs by which its makers have marked it."""


def benchmark_reading(
    chosen: tuple[str, ...], encoding: str = "utf-8", header: bool = True, quoting: Quoting = "auto"
) -> ReadOptions:
    """Returns how benchmarks are read. The arguments after `chosen` are those of the corpus."""
    names = tuple(name for name in chosen if not name.isdecimal())
    return ReadOptions(
        Purpose.FIELDS,
        encoding=encoding,
        header=header or bool(names) or not chosen,
        quoting=quoting,
        likely_columns=names,
    )


class Items:
    """The items of all benchmarks, in memory and numbered from 0 in the order read.

    `items[number]` is an `Item`. The benchmarks' canaries have the numbers from `len(items)` on.
    After those come the *alternatives*: fields that may be an item's real question, and so are
    looked for by themselves too.

    Args:
        benchmarks: The name and the records of each.
        chosen: The fields that the user named. A record with none of them is read whole.

    Raises:
        InputError: No benchmark has one of the chosen fields, or a record is malformed. That holds
            whatever `--on-error` says, as an item that was passed over would leave its matches in.
    """

    def __init__(
        self, benchmarks: Iterable[tuple[str, Iterable[Trees]]], chosen: Sequence[str]
    ) -> None:
        self.benchmarks: list[Benchmark] = []
        self._chosen, self._chosen_found = chosen, set[str]()
        self._records: list[Texts] = []
        self._ids: list[Texts] = []
        self._rows: list[int] = []
        self._paths: dict[int, str] = {}
        """Where the question stands, for each item that shares its record with another."""
        self._alternatives = defaultdict[str, list[int]](list)
        """The items that have each."""
        for name, pieces in benchmarks:
            self.benchmarks.append(benchmark := Benchmark(name))
            start = len(self)
            try:
                self._read(benchmark, iter(pieces))
            except RecursionError:
                raise InputError(f"{name}: {TOO_DEEP}") from None
            benchmark.items = range(start, len(self))
        if self._rows and (lacking := [path for path in chosen if path not in self._chosen_found]):
            raise InputError(
                f"no record has the field {listing(lacking)}; "
                "correct or leave out its --against-field"
            )
        self.canaries = [(own, guid) for own in self.benchmarks for guid in own.canaries]
        guids = [_LABELS[Role.CANARY] + guid.encode() for _, guid in self.canaries]
        rare = {t: n for t, n in self._alternatives.items() if len(n) <= _MOST_ALTERNATIVE_SHARERS}
        self.owners = {at: own[0] for at, own in enumerate(rare.values(), len(self) + len(guids))}
        """For the number of each alternative, that of the first item that has it."""
        asked = [_LABELS[Role.QUESTION] + text.encode("utf-8", "surrogatepass") for text in rare]
        self.records = Texts.joined([*self._records, Texts.from_list(guids + asked)])
        """Each of all these as `Purpose.FIELDS` describes it. `role` explains the names."""
        self._records, self._ids = [], [Texts.joined(self._ids)]
        self._alternatives.clear()

    @classmethod
    def read(cls, sources: Sequence[Source], chosen: Sequence[str], workers: int) -> Self:
        """Reads sources that were found with `benchmark_reading`."""
        with ThreadPoolExecutor(workers) as pool:
            return cls(((s.name, read_trees(s, pool, workers)) for s in sources), chosen)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Item:
        fields = self.fields(number)

        def texts(*roles: Role) -> list[str]:
            return [text for role, text in fields if role in roles]

        options, answer = texts(Role.OPTION), next(iter(texts(Role.ANSWER)), "")
        pointers = [*OPTION_LETTERS[: len(options)], *map(str, range(len(options)))]
        if answer not in options and (pointer := answer.strip("(). ").lower()) in pointers:
            answer = options[int(pointer) if pointer.isdecimal() else pointers.index(pointer)]
        return Item("".join(texts(*_ASKING)), answer, options, "\n".join(texts(Role.PASSAGE)))

    def fields(self, number: int) -> list[tuple[Role, str]]:
        """Returns the role and the text of each field of an item that is compared, in order."""
        named = (own.partition(NOT_A_STRING) for own in self.records[number].split(BETWEEN_FIELDS))
        found = ((self.role(name), text.decode(errors="replace")) for name, _, text in named)
        return [(role, text) for role, text in found if text and role is not Role.IGNORED]

    def text(self, number: int) -> str:
        """Returns the fields that are compared, one a line."""
        return "\n".join(text for _, text in self.fields(number))

    @staticmethod
    def role(name: bytes) -> Role:
        """Returns the role of a field in `records`."""
        if name.startswith(_BY_ROLE):
            return Role(int(name[1:]))
        role = role_of(name.decode(errors="replace"))
        return Role.OTHER if role is None else role

    def name(self, number: int) -> dict[str, Any]:
        """Returns an item's file, row, id and path, as the evidence gives them."""
        if number >= len(self):
            benchmark, guid = self.canaries[number - len(self)]
            return {"file": benchmark.name, "canary": guid}
        at = bisect_right(self.benchmarks, number, key=lambda own: own.items.stop)
        name: dict[str, Any] = {"file": self.benchmarks[at].name, "row": self._rows[number]}
        if raw := self._ids[0][number]:
            name["id"] = json.loads(raw)
        if number in self._paths:
            name["path"] = self._paths[number]
        return name

    def _read(self, benchmark: Benchmark, pieces: Iterator[Trees]) -> None:
        first_two, rows = list(islice(pieces, 2)), 0
        for piece in chain(first_two, pieces):
            if not self._chosen and (taken := self._take_flat(benchmark, piece, rows)):
                rows += taken
                continue
            records = piece.decode()
            _note_canaries(benchmark, records)
            if len(first_two) == len(records) == 1 and piece.may_hold_records:
                records = list(records_in(records[0]))
            self._take_split(benchmark, records, rows)
            rows += len(records)

    def _take_flat(self, benchmark: Benchmark, piece: Trees, rows_before: int) -> int:
        """Takes a piece whose fields are not nested, and counts its records; or else returns 0.

        Those that are plainly one item are not decoded. That is only a faster way to what
        `_take_split` would give.
        """
        if piece.flattened is None or (count := len(piece.flattened)) < 2:
            return 0
        names = native.field_names(piece.flattened).split(BETWEEN_FIELDS)[:-1]
        keys = [name.decode(errors="replace") for name in names]
        asking = [name for name in names if self.role(name) is Role.QUESTION]
        answers = [key for key in keys if role_of(key) is Role.ANSWER]
        # An answer of true or false is not among the flattened fields.
        if len(asking) != 1 or not answers or any(map(_needs_decoding, keys)):
            return 0
        _note(benchmark.question_paths, asking[0].decode(errors="replace"))
        for key in answers:
            _note(benchmark.answer_paths, key)
        is_single = np.empty(count, np.bool_)
        native.mark_single_items(piece.flattened, Texts.from_list(asking), is_single)
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(is_single)) + 1).tolist(), count]):
            rows = slice(start, end)
            if is_single[start]:
                self._records.append(piece.flattened.take(rows).compacted())
                self._ids.append((piece.ids or Texts.empty(count)).take(rows).compacted())
                self._rows += range(rows_before + start + 1, rows_before + end + 1)
            else:
                _note_canaries(benchmark, records := piece.decode(rows))
                self._take_split(benchmark, records, rows_before + start)
        return count

    def _take_split(self, benchmark: Benchmark, records: list[Any], rows_before: int) -> None:
        encoded, ids = [], []
        for row, record in enumerate(records, rows_before + 1):
            part = chosen_part(record, self._chosen, self._chosen_found) if self._chosen else None
            questions = questions_in(part or record, is_chosen=part is not None)
            if not questions:  # It counts as an item that is too short.
                encoded.append(b"")
                ids.append(id_of(record) if isinstance(record, dict) else None)
                self._rows.append(row)
            for question in questions:
                if len(questions) > 1:
                    self._paths[len(self)] = spelled(question.value.path, positions=True)
                for value in alternatives(question):
                    self._alternatives[value.text].append(len(self))
                encoded.append(_encoded(question))
                ids.append(question.id)
                self._rows.append(row)
                _note(benchmark.question_paths, spelled(question.value.path, positions=False))
                for value in question.others:
                    if value.role is Role.ANSWER:
                        _note(benchmark.answer_paths, spelled(value.path, positions=False))
        self._records.append(Texts.from_list(encoded))
        self._ids.append(
            Texts.from_list([b"" if i is None else json.dumps(i).encode() for i in ids])
        )


def _needs_decoding(key: str) -> bool:
    """Tells whether a flattened field of this name is nested, an id, or of an unsure role."""
    is_other_id = key != "id" and plain_name(key) in ID_KEYS
    return is_other_id or "." in key or key.lower() in ("", "a", "b", "code")


def _note_canaries(benchmark: Benchmark, records: list[Any]) -> None:
    found = [*benchmark.canaries, *map(str.lower, _canaries(records))]
    benchmark.canaries = list(dict.fromkeys(found))


def _note(found: list[str], text: str) -> None:
    if text and len(found) < _MOST_PATHS and text not in found:
        found.append(text)


def _encoded(question: Question) -> bytes:
    asking = Role.TASK if question.value.role is Role.INSTRUCTION else Role.QUESTION
    others = (v._replace(role=Role.OTHER) if v.role in _ASKING else v for v in question.others)
    values = sorted([question.value._replace(role=asking), *others])
    return BETWEEN_FIELDS.join(
        [_LABELS[value.role] + value.text.encode("utf-8", "surrogatepass") for value in values]
    )


def _canaries(node: Any, key: str = "") -> Iterator[str]:
    """Yields each GUID that a field's name, or the text before it, calls a canary."""
    if isinstance(node, str):
        if "canary" in key.lower():
            yield from _GUID.findall(node)
        elif "anary" in node or "ANARY" in node:
            yield from _CANARY.findall(node)
    elif isinstance(node, dict):
        for own, value in node.items():
            yield from _canaries(value, own)
    elif isinstance(node, list):
        for value in node:
            yield from _canaries(value, key)
