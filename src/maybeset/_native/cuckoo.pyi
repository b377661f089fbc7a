from maybeset.storage.memory import Section
from maybeset.structure import Layout

class Cuckoo:
    def _absorb(self, other: Layout, /) -> None: ...

def move_side(old: Section, larger: Section, /) -> int: ...
