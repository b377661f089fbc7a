"""Splits a benchmark's record into items: one for each question, wherever it stands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from maybeset.corpus.steps.item_records import ID, decoded, has_question, id_of, is_keyed_by_ids
from maybeset.corpus.steps.item_roles import (
    SPEAKER_KEYS,
    SPEECH_KEYS,
    Role,
    has_words,
    option_roles,
    role_of,
    speaker_role,
    swapped_roles,
)
from maybeset.records.contract import MOST_NESTING

MOST_SHARERS = 64
"""What stands beside more questions than this is given to the first of them only, so that the
items are never much larger than their record. native/kernel/dedup/benchmark_items.hpp agrees."""


class Id(str):
    """A key that is an id. In a path it stands for a position, as a list's index does."""


Path: TypeAlias = tuple[str | int, ...]


class Value(NamedTuple):
    """A string or a number of a record."""

    order: int
    """It counts up through the record."""
    path: Path
    role: Role
    text: str


@dataclass(slots=True)
class Question:
    """A question, with the values that belong to it."""

    value: Value
    others: list[Value] = field(default_factory=list)
    id: Any = None


class _Found(NamedTuple):
    questions: list[Question]
    loose: list[Value]
    """The values that belong to no question yet."""


# Within one object, the fields of the lowest rank are the questions.
_QUESTION, _PROMPT, _INSTRUCTION, _UNNAMED, _PASSAGE, _LABEL, _NO_QUESTION = range(7)
_RANKS = {
    Role.PROMPT: _PROMPT,
    Role.INSTRUCTION: _INSTRUCTION,
    Role.OTHER: _UNNAMED,
    Role.PASSAGE: _PASSAGE,
}
_ASKING = (Role.QUESTION, Role.PROMPT)


def _or_other(role: Role | None) -> Role:
    return Role.OTHER if role is None else role


def _rank(value: Value) -> int:
    if value.role is Role.QUESTION:
        return _QUESTION
    if value.role not in _RANKS:
        return _NO_QUESTION
    return _RANKS[value.role] if has_words(value.text, 3) else _LABEL


def questions_in(record: Any, *, is_chosen: bool = False) -> list[Question]:
    """Returns the record's questions in order. One that has no text at all has none.

    Args:
        record: Dicts, lists and scalars.
        is_chosen: The user has chosen these fields, so none is ignored.

    Raises:
        RecursionError: The record nests deeper than MOST_NESTING.
    """
    record = decoded(record)
    record = record if isinstance(record, dict) else {"": record}
    questions, loose = _Splitter(is_chosen).of_object(record, (), None, _NO_QUESTION)
    if loose and not questions:
        first = min(loose, key=_rank)
        return [Question(first, [own for own in loose if own is not first], id_of(record))]
    return sorted(questions, key=lambda question: question.value.order)


def alternatives(question: Question) -> list[Value]:
    """If the question was chosen only for standing first, returns the long fields without telling
    names beside it. Any of them may be the real question."""
    others = question.others if question.value.role is Role.OTHER else ()
    return [v for v in others if v.role is Role.OTHER and has_words(v.text, 8, numbers_count=False)]


def spelled(path: Path, *, positions: bool) -> str:
    """Returns a path such as `qas[2].question`, or without its `positions`, `qas[].question`."""
    steps = (f".{s}" if type(s) is str else f"[{s if positions else ''}]" for s in path if s != "")
    return "".join(steps).removeprefix(".")


def _text_of(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode() if value.decode(errors="ignore").encode() == value else ""
    is_number = isinstance(value, int | float | Decimal) and value == value
    return value if isinstance(value, str) else str(value) * (is_number and type(value) is not bool)


def _is_flat(value: Any) -> bool:
    """Tells whether it is a scalar, or lists of them."""
    if isinstance(value, list):
        return all(_is_flat(decoded(own)) for own in value)
    return not isinstance(value, dict)


class _Splitter:
    """Walks through one record.

    In each method, `role` is what the keys above say, and `above` is the rank of the best question
    that an enclosing object has in its own fields.
    """

    def __init__(self, is_chosen: bool) -> None:
        self._is_chosen, self._order = is_chosen, count()

    def of_any(self, node: Any, path: Path, role: Role | None, above: int) -> _Found:
        if len(path) > MOST_NESTING:
            raise RecursionError
        if isinstance(node, dict):
            if not is_keyed_by_ids(node, str(path[-1])) or _has_prose_keys(node, role):
                return self.of_object(node, path, role, above)
            return self.of_list(((Id(k), v) for k, v in node.items()), path, role, above)
        if isinstance(node, list):
            if role in _ASKING and _are_tokens(node):
                return self.of_any(" ".join(map(str, node)), path, role, above)
            return self.of_list(enumerate(node), path, role, above)
        if role is Role.ANSWER and isinstance(node, bool):
            spellings = ("yes", "true") if node else ("no", "false")
            return _Found([], [Value(next(self._order), path, role, own) for own in spellings])
        if role is Role.IGNORED or not (text := _text_of(node)).strip():
            return _Found([], [])
        return _Found([], [Value(next(self._order), path, _or_other(role), text)])

    def of_list(
        self, members: Iterable[tuple[int | Id, Any]], path: Path, role: Role | None, above: int
    ) -> _Found:
        """What a member holds besides questions goes to the last question before it, as a chat's
        answer does."""
        found = _Found([], [])
        for step, member in members:
            questions, loose = self.of_any(decoded(member), (*path, step), role, above)
            for question in questions if isinstance(step, Id) else ():
                question.id = str(step) if question.id is None else question.id
            found.questions.extend(questions)
            follows = found.questions and isinstance(member, dict)
            (found.questions[-1].others if follows else found.loose).extend(loose)
        return found

    def of_object(self, node: dict[str, Any], path: Path, role: Role | None, above: int) -> _Found:
        if (speaker := speaker_role(node)) is not None:
            return self._of_turn(node, path, speaker)
        members = {key: decoded(value) for key, value in node.items() if key != ID}
        roles = self._roles(members, role)
        # The rank of its own questions must be known before the objects within it are read.
        best = _NO_QUESTION
        if any(isinstance(value, dict | list) for value in members.values()):
            flat = (Value(0, path, _or_other(roles[k]), text) for k, text in _flat_texts(members))
            best = min(map(_rank, flat), default=best)
        has_prose_keys = _has_prose_keys(members, role)
        own: list[Value] = []
        found = _Found([], [])
        for key, value in members.items():
            if has_prose_keys and _is_prose(key, role):
                self._take_prose_key(key, value, path, role, found)
                continue
            questions, loose = self.of_any(value, (*path, key), roles[key], min(above, best))
            found.questions.extend(questions)
            for each in loose:
                is_own = all(type(step) is not str for step in each.path[len(path) + 1 :])
                (own if is_own else found.loose).append(each)
        asked = _own_questions(own, len(path), above, found.questions)
        orders = {value.order for value in asked}
        found.loose.extend(value for value in own if value.order not in orders)
        distinct = {value.text: value for value in reversed(asked)}.values()
        questions = [Question(value) for value in reversed(distinct)]
        if not questions and not found.questions:
            return found
        _share_out(found.loose, questions, found.questions, members, len(path))
        questions += found.questions
        if (id := id_of(node)) is not None:
            for question in questions:
                question.id = id if question.id is None else question.id
        return _Found(questions, [])

    def _roles(self, members: dict[str, Any], above: Role | None) -> dict[str, Role | None]:
        roles = {key: role_of(key) for key in members} | option_roles(members)
        roles |= swapped_roles(members)
        if self._is_chosen:
            roles = {key: None if role is Role.IGNORED else role for key, role in roles.items()}
        if "text" in roles and (above is None or above in _ASKING):
            roles["text"] = Role.QUESTION if above is Role.QUESTION else Role.PROMPT
            if any(role is Role.QUESTION for key, role in roles.items() if key != "text"):
                roles["text"] = Role.OTHER
        if above in _ASKING:  # Such as the members of an object in a list of `questions`.
            is_named = any(role in _ASKING for role in roles.values())
            unnamed = (members[key] for key, role in roles.items() if role in (None, Role.PASSAGE))
            above = None if is_named or any(map(has_question, unnamed)) else Role.PROMPT
        elif above is Role.OPTION and "label" in roles:
            roles["label"] = Role.IGNORED
        return {key: above if role is None else role for key, role in roles.items()}

    def _of_turn(self, turn: dict[str, Any], path: Path, speaker: Role) -> _Found:
        said: list[Value] = []
        found = _Found([], [])
        for key, value in turn.items():
            if key not in (*SPEAKER_KEYS, ID):
                role = speaker if key in SPEECH_KEYS else role_of(key)
                questions, loose = self.of_any(decoded(value), (*path, key), role, _QUESTION)
                found.questions.extend(questions)
                (said if role is Role.PROMPT else found.loose).extend(loose)
        found.questions.extend(Question(value) for value in said)
        return found

    def _take_prose_key(
        self, key: str, value: Any, path: Path, role: Role | None, found: _Found
    ) -> None:
        """The key is an option whose value is 1 if it is right, or a question with its answer."""
        place = (*path, Id(key))
        if role is Role.OPTION:
            found.loose.append(Value(next(self._order), place, Role.OPTION, key))
            if _text_of(value) in ("1", "1.0"):
                found.loose.append(Value(next(self._order), place, Role.ANSWER, key))
            return
        question = Value(next(self._order), place, Role.PROMPT, key)
        questions, loose = self.of_any(value, place, Role.ANSWER, _PROMPT)
        found.questions.extend([Question(question, loose), *questions])


def _flat_texts(members: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the key and the text of the members that are scalars, or lists of them."""
    for key, value in members.items():
        if not isinstance(value, dict | list):
            if (text := _text_of(value)).strip():
                yield key, text
        elif value and _is_flat(value):
            yield key, str(value)


def _is_prose(key: str, role: Role | None) -> bool:
    return role is Role.OPTION or (len(key) > 12 and has_words(key.replace("_", ""), 6))


def _has_prose_keys(node: dict[str, Any], role: Role | None) -> bool:
    """Tells whether some keys of the object are the benchmark's text, and not names."""
    if role is Role.OPTION:
        return len(node) > 1 and all(_text_of(v) in ("0", "1", "0.0", "1.0") for v in node.values())
    return any(_is_prose(key, role) for key in node) and not any(map(_is_name, node))


def _is_name(key: str) -> bool:
    return role_of(key) in _ASKING or key == "text"


def _are_tokens(values: list[Any]) -> bool:
    return len(values) > 2 and all(
        isinstance(own, str | int) and not has_words(str(own), 2) for own in values
    )


def _own_questions(own: list[Value], depth: int, above: int, within: list[Question]) -> list[Value]:
    """Chooses the questions among the values in an object's own fields.

    `within` are the questions of the objects that it holds, and `depth` is the length of its path.
    """
    ranks = list(map(_rank, own))
    if (best := min(ranks, default=_NO_QUESTION)) >= _PASSAGE:
        return []
    keys = dict.fromkeys(v.path[depth] for v, rank in zip(own, ranks, strict=True) if rank == best)
    if best >= _INSTRUCTION:
        keys = {min(keys, key=lambda key: str(key).startswith("system")): None}
    asked = [value for value in own if value.path[depth] in keys]
    if best == _UNNAMED:
        first = own[ranks.index(best)]
        asked = [value for value in asked if value is first or has_words(value.text, 8)]
    if best == _QUESTION:
        return asked
    # `text` or a field without a telling name is the passage of named questions near it.
    is_named = best == _PROMPT and list(keys) != ["text"]
    if not is_named and any(question.value.role in _ASKING for question in within):
        return []
    if above <= best:
        if not is_named and above < best and above <= _INSTRUCTION:
            return []
        # These are likelier the inputs of a task's tests, or labels.
        asked = [value for value in asked if has_words(value.text, 6, numbers_count=False)]
    return asked


def _share_out(
    loose: list[Value],
    own: list[Question],
    within: list[Question],
    members: dict[str, Any],
    depth: int,
) -> None:
    """Gives an object's other values to its `own` questions, and to those of the objects `within`.

    Of two lists that are equally long, each question gets the value at its own position.
    """

    def position(value: Value) -> tuple[int, Any] | None:
        steps = value.path[depth : depth + 2]
        if len(steps) < 2 or type(steps[1]) is str or steps[0] not in members:
            return None
        return len(members[str(steps[0])]), steps[1]

    questions = own + within
    at: defaultdict[tuple[int, Any] | None, list[Question]] = defaultdict(list)
    for question in questions if len(questions) > 1 else ():
        at[position(question.value)].append(question)
    at.pop(None, None)
    for value in loose:
        is_reply = value.role in (Role.ANSWER, Role.OPTION)
        takers = (at and at.get(position(value))) or (own if is_reply and own else questions)
        for question in takers if len(takers) <= MOST_SHARERS else takers[:1]:
            question.others.append(value)
