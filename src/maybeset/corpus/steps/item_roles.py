"""Tells from the name of a benchmark's field what the field is for."""

import enum
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any


class Role(enum.IntEnum):
    """What a field of an item is for. native/kernel/dedup/benchmark_items.hpp agrees."""

    QUESTION = 0
    PROMPT = 1
    """It is the question unless a field beside it is named as one."""
    INSTRUCTION = 2
    """It is the question if there is no prompt either."""
    OTHER = 3
    PASSAGE = 4
    OPTION = 5
    ANSWER = 6
    IGNORED = 7
    TASK = 8
    """An instruction that is the item's question."""
    CANARY = 9
    """A GUID that marks the benchmark's files."""


# Where two patterns fit, as for `system_prompt` and `question_id`, the earlier one counts.
_NAMES = {
    Role.IGNORED: r"(\w+_)?(id|uid|uuid|idx|index|url)|qid|canary(_\w+)?|meta(data)?|split|subset"
    r"|subject|category|topic|domain|level|difficulty|type|language|lang|license|entry_point"
    r"|answer_(start|end)",
    Role.INSTRUCTION: r"instructions?|task|system(_prompt)?",
    Role.OPTION: r"(answer_)?(choices?|options?)(_?\w)?|endings|candidates|distractor\d*|sol\d"
    r"|(\w+_)?incorrect_answers?(_?\d)?|target_scores|mc\d_targets",
    Role.QUESTION: r"q|stem|queries|(\w+_)?(questions?|problems?|query)"
    r"(_?\d+|_(text|content|statement|body|[a-z]{2}))?",
    Role.PROMPT: r"(\w+_)?prompts?(_?\d+)?|inputs?|turns|turn_?\d+|goal|ctx|user|human",
    Role.ANSWER: r"(\w+_)?(answers?|solutions?)(_?\d+)?|answerkey|targets?|outputs?|completion"
    r"|response|label|gold|ideal|reference|(reference_|solution_)?code|correct|final_decision"
    r"|bot|assistant",
    Role.PASSAGE: r"(contexts?|passages?|paragraphs?|articles?|story|support|evidence|ctxs)"
    r"(_text)?",
}
_SPEAKERS = {
    **dict.fromkeys(["user", "human"], Role.PROMPT),
    **dict.fromkeys(["system", "developer"], Role.INSTRUCTION),
    **dict.fromkeys(["assistant", "gpt", "model"], Role.ANSWER),
}
SPEAKER_KEYS = ("role", "from")
SPEECH_KEYS = ("content", "value", "text", "parts")
ID_KEYS = ("id", "task_id", "question_id", "problem_id", "qid", "uid", "uuid", "record_id", "idx")
"""An item's id is in the first of these fields that it has."""
OPTION_LETTERS = "abcdefghij"


@lru_cache(4096)
def plain_name(key: str) -> str:
    """Returns the key in lower case, with `_` between its words."""
    return re.sub(r"[ .-]+|(?<=[a-z])(?=[A-Z][a-z])", "_", key.strip()).lower()


@lru_cache(4096)
def role_of(key: str) -> Role | None:
    """Returns the role that a field of this name has, or None for a name that tells nothing."""
    names = (key.strip().lower(), plain_name(key)) if len(key) <= 64 else ()
    fitting = (role for role in _NAMES for name in names if re.fullmatch(_NAMES[role], name))
    return next(fitting, None)


def speaker_role(node: Mapping[str, Any]) -> Role | None:
    """Returns the role of what a chat's turn says, or None if `node` is no turn."""
    for key in SPEAKER_KEYS:
        if isinstance(speaker := node.get(key), str) and any(k in node for k in SPEECH_KEYS):
            return _SPEAKERS.get(speaker.lower())
    return None


def option_roles(node: Mapping[str, Any]) -> dict[str, Role]:
    """Returns the roles of options that their names alone do not tell.

    Those are the fields `A`, `B` and so on, and in a table without a header the cells between the
    question and a last cell that is the letter of one of them.
    """
    if ("A" in node and "B" in node) or ("a" in node and "b" in node):
        return {key: Role.OPTION for key in node if len(key) == 1 and key.lower() in OPTION_LETTERS}
    if len(node) > 3 and "1" in node and all(map(str.isdecimal, node)):
        _, *options, last = node
        if str(node[last]).strip().lower() in list(OPTION_LETTERS[: len(options)]):
            return {**dict.fromkeys(options, Role.OPTION), last: Role.ANSWER}
    return {}


def swapped_roles(node: Mapping[str, Any]) -> dict[str, Role]:
    """Returns the roles of fields whose names mislead, given the fields beside them."""
    # The program is what is asked about, and `input` is only its argument.
    if node.keys() >= {"code", "input", "output"}:
        tasks = (
            key for key in node if key == "text" or role_of(key) in (Role.QUESTION, Role.PROMPT)
        )
        return {"code": Role.PROMPT, "input": Role.OTHER} if list(tasks) == ["input"] else {}
    # A `question` of one word, such as "cause", only says what is asked about another field.
    label = node.get("question")
    if isinstance(label, str) and label.isascii() and label.isalpha():
        others = (own for key, own in node.items() if role_of(key) in (None, Role.PROMPT))
        if any(isinstance(own, str) and has_words(own, 3) for own in others):
            return {"question": Role.OTHER}
    return {}


def has_words(text: str, least: int, *, numbers_count: bool = True) -> bool:
    """Tells whether the text has at least that many words."""
    return _words_pattern(least, numbers_count).match(text) is not None


@cache
def _words_pattern(least: int, numbers_count: bool) -> re.Pattern[str]:
    # In a script without spaces, two characters count as a word.
    word = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{1,2}|[^\\W_]+"
    gap = r"[\W_]" if numbers_count else r"[\W\d_]"
    return re.compile(f"(?:{gap}*+(?>{word})){{{least}}}")
