from maybeset.corpus.texts import Indexes, Texts
from maybeset.storage.memory import Section

def item_patterns(
    items: Texts, ids: Texts, first: int, ngram: int, /
) -> tuple[bytes, bytes, bytes, bytes, int]: ...
def add_patterns(slots: Section, patterns: bytes, part: int, parts: int, /) -> None: ...
def add_anchors(slots: Section, anchors: bytes, /) -> None: ...
def add_windows(filter: Section, windows: bytes, /) -> None: ...
def match(
    texts: Texts,
    ngram: int,
    patterns: Section,
    anchors: Section,
    windows: Section,
    anchor_windows: Section,
    out: Indexes,
    /,
) -> None: ...
