from maybeset.corpus.texts import Indexes, Texts
from maybeset.storage.memory import Section

def item_patterns(
    items: Texts, ids: Texts, first: int, ngram: int, /
) -> tuple[bytes, bytes, int]: ...
def add_patterns(slots: Section, filter: Section, patterns: bytes, as_lists: bool, /) -> None: ...
def match(
    texts: Texts,
    ngram: int,
    slots: Section,
    filter: Section,
    anchor_slots: Section,
    anchor_filter: Section,
    out: Indexes,
    /,
) -> None: ...
