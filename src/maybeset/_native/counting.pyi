from maybeset.core.keys import Key

class Counting:
    def count(self, key: Key, /) -> int: ...
