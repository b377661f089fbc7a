from maybeset.keys import Key
from maybeset.structure import Layout

class Hitters:
    def add(self, key: Key, /, count: int = 1) -> None: ...

def merge(mine: Layout, theirs: Layout, /) -> None: ...
