from maybeset.core.keys import Key
from maybeset.core.structure import Layout

class Hitters:
    def add(self, key: Key, /, count: int = 1) -> None: ...

def merge(mine: Layout, theirs: Layout, /) -> None: ...
