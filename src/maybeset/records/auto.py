"""The layouts that `--field auto` reads as a conversation. native/kernel/formats/auto_field.hpp
applies them.

States store digests of what these tables give, so a change needs a new version of the rules.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

NAME = "auto"

Keys: TypeAlias = tuple[str, ...]


class Layout(NamedTuple):
    """One way to write a conversation into a record."""

    needs: tuple[Keys, ...]
    """A record of this layout has a key from each of these groups."""
    turns: Keys = ()
    """The keys that may hold a list of turns. The first with a non-empty list is used."""
    user: Keys = ()
    assistant: Keys = ()
    """The keys of what the user and the assistant say. Several texts are joined into one turn."""
    history: Keys = ()
    """The keys of earlier rounds, each a pair of a question and its answer."""
    needs_filled: bool = False
    """Whether the keys in `needs` must have values too, or else a later layout is tried.

    This matters in a table that mixes layouts, where every row has every key.
    """


@dataclass(frozen=True)
class Rules:
    """The fields that `--field auto` reads from a record, besides its `text`."""

    layouts: tuple[Layout, ...]
    """The layouts, in the order in which they are tried. The first that is not empty is used."""
    system: Keys
    attached: Keys
    """The keys that count with a conversation: a question with other choices is another record."""
    references: Keys
    """The keys that refer to a file.

    They count beside a plain text too, and are compared exactly.
    """

    @cached_property
    def needed_keys(self) -> Keys:
        """The keys by which the layouts are recognised."""
        groups = (keys for layout in self.layouts for keys in layout.needs)
        return tuple(dict.fromkeys(("text", *(key for keys in groups for key in keys))))

    @cached_property
    def keys(self) -> Keys:
        spoken = (key for row in self.layouts for key in (*row.user, *row.assistant, *row.history))
        every = (*self.needed_keys, *spoken, *self.system, *self.attached, *self.references)
        return tuple(dict.fromkeys(every))

    def fits(self, names: Collection[str]) -> bool:
        """Tells whether a record or a table with these fields has a text or one of the layouts."""
        return "text" in names or any(
            all(any(key in names for key in keys) for keys in row.needs) for row in self.layouts
        )

    @property
    def needs(self) -> str:
        """The start of the message for a record that has none of the layouts."""
        *layouts, last = (" and ".join(map("/".join, row.needs)) for row in self.layouts)
        return f"--field auto needs text, {', '.join(layouts)}, or {last}"


_CHATS = ("messages", "conversations", "conversation")
_QUESTIONS = ("instruction", "prompt", "question", "query", "problem", "input")
_ANSWERS = ("output", "completion", "response", "solution", "answer")
_MEDIA = ("image", "images", "video", "videos", "audio", "audios")
_ALPACA = Layout(
    needs=(("instruction",), ("output",)),
    user=("instruction", "input"),
    assistant=("output",),
    history=("history",),
)
_COMPLETION = Layout(
    needs=(("prompt",), ("completion",)), user=("prompt",), assistant=("completion",)
)
_ANY_PAIR = Layout(
    needs=(_QUESTIONS, _ANSWERS),
    user=_QUESTIONS,
    assistant=(*_ANSWERS, "chosen"),
    history=("history",),
)

RULES = Rules(
    layouts=(
        Layout(needs=(_CHATS,), turns=_CHATS),
        # These two come first, since such sets often repeat the question in a template beside it.
        _ALPACA._replace(needs_filled=True),
        _COMPLETION._replace(needs_filled=True),
        _ANY_PAIR,
        _ANY_PAIR._replace(needs=(("chosen",), ("rejected",))),
    ),
    system=("system", "system_prompt"),
    attached=(
        *("context", "passage", "paragraph", "article", "document", "table", "hint", "tools"),
        *("choices", "options", "A", "B", "C", "D", "E", "chosen", "rejected", "label", "kto_tag"),
    ),
    references=(
        *(*_MEDIA, "img", "image_id", "image_url", "image_path", "video_url", "video_path"),
        *("audio_url", "audio_path", "audio_filepath", "file_name"),
    ),
)

RULES_OF_0_2 = Rules(
    layouts=(Layout(needs=(_CHATS[:2],), turns=_CHATS[:2]), _ALPACA, _COMPLETION),
    system=("system",),
    attached=("context", "tools", *_MEDIA, "chosen", "rejected", "label", "kto_tag"),
    references=(),
)
"""The rules under which the states of 0.2.0 stored their digests."""
