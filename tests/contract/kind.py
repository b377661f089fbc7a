"""What the contract suite needs to know about a structure."""

from collections.abc import Callable
from dataclasses import dataclass

SECRET = b"a secret of sixteen bytes or more"
OTHER_SECRET = b"another secret, just as long"
ERROR_RATE = 0.01


def still_clock():
    return 1_700_000_000.0


@dataclass(frozen=True)
class Kind:
    name: str
    """The `kind` in its files. Its golden file is tests/golden/NAME.mset."""
    new: Callable
    """`new(capacity, **options)`: an empty structure with room for that many keys, at ERROR_RATE.

    The options are `secret`, `error_rate` for a filter, and `clock` if it is clocked. If it is
    not mutable, the first argument is the batch of keys to build it from.
    """
    mutable: bool = True
    deleting: bool = False
    clocked: bool = False
    is_filter: bool = True
    """False for a sketch, which has no `in` and gives its own `answers`."""
    approximate: bool = True
    """False if it stores whole keys, so that it has no false positives."""
    answers: Callable = lambda structure, keys: [key in structure for key in keys]
    """A list with a value for each key, truthy if the key was added. It changes nothing."""
    add: Callable = lambda structure, key: structure.add(key)
    update: Callable | None = lambda structure, keys: structure.update(keys)
    """None if it takes no batches."""

    @property
    def options(self):
        """What `load` and `from_bytes` need, beside the secret."""
        return {"clock": still_clock} if self.clocked else {}

    def empty(self, capacity=1000, **options):
        return self.new(capacity if self.mutable else [], **self.options, **options)

    def holding(self, keys, capacity=1000, **options):
        """A structure of the keys, which are passed as one batch if it takes batches."""
        if not self.mutable:
            return self.new(keys, **self.options, **options)
        structure = self.empty(capacity, **options)
        if self.update:
            self.update(structure, keys)
        else:
            for key in keys:
                self.add(structure, key)
        return structure
