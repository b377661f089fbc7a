"""Targets: .mset files. Each takes a folder, and returns a function that tries one case."""

import struct
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
from contract.each import KINDS
from support import containers

import maybeset as ms
from fuzz.mutation import damaged, lying, overwritten
from fuzz.texts import URLS

GOLDEN = Path(__file__).parent.parent / "golden"
KEYS = [*range(150), *range(20), *range(10), "é", b"\xff", ("a", (1, b"b"))]
# No honest file of a few kilobytes grows to this with a few thousand more keys.
MOST_BYTES = 50 << 20


def resealed(rng, data):
    """A file whose checksums are valid, and whose parameters or sections lie."""
    description, sections = containers.split(data)
    if rng.random() < 0.5:
        description["params"] = lying(rng, description["params"])
    else:
        for at in rng.choices(range(len(sections)), k=rng.choice([1, 1, 2, 3])):
            sections[at] = damaged(rng, sections[at])
    return containers.join({**description, "sections": list(map(len, sections))}, sections)


def container(folder):
    files = [path.read_bytes() for path in sorted(GOLDEN.glob("*.mset"))]

    def attempt(rng):
        data = rng.choice(files)
        description, sections = containers.split(data)
        match rng.randrange(4):
            case 0:
                data = damaged(rng, data)
            case 1:
                fields = data[:8] + overwritten(rng, data[8:56])
                data = fields + struct.pack("<Q", containers.checksum(fields)) + data[64:]
            case 2:
                data = containers.join(
                    damaged(rng, data[64:].partition(b"]}")[0] + b"]}"), sections
                )
            case 3:
                data = containers.join(lying(rng, description), sections, flags=rng.randrange(2))
        (path := folder / "fuzzed.mset").write_bytes(data)
        repr(ms.load(path, mmap=rng.random() < 0.5, verify=rng.random() < 0.5))

    return attempt


def _uses(kind, structure, honest):
    column = np.arange(100, 1500)
    uses = [structure.__repr__, structure.to_bytes, lambda: structure == honest]
    uses.append(lambda: kind.answers(structure, KEYS[::9]))
    if kind.is_filter:
        uses += [lambda: structure.contains_many(column), lambda: structure.estimated_error_rate]
    if kind.mutable:
        uses += [structure.clear, lambda: [kind.add(structure, key) for key in KEYS[::3]]]
        uses += [lambda: kind.update(structure, KEYS), lambda: kind.update(structure, column)]
    if kind.deleting:

        def remove():
            for key in KEYS:
                with suppress(KeyError):
                    structure.remove(key)

        uses.append(remove)
    for name in "merge", "__ior__", "__iand__":
        if combine := getattr(structure, name, None):
            uses += [lambda combine=combine: combine(structure.copy())]
            uses += [lambda name=name: getattr(honest.copy(), name)(structure)]
    return uses


def _kind_target(kind):
    def target(folder):
        honest = [kind.holding(KEYS[:size], 200) for size in (0, 30, len(KEYS))]

        def attempt(rng):
            original, clock = rng.choice(honest), count(1_700_000_000, rng.choice([0, 0.1, 20, -5]))
            options = {"clock": clock.__next__} if kind.clocked else {}
            structure = ms.from_bytes(resealed(rng, original.to_bytes()), **options)
            uses = _uses(kind, structure, original)
            for use in rng.sample(uses, len(uses)):
                try:
                    use()
                except ms.MaybesetError:
                    pass
                except ValueError as error:
                    # An honest structure, too, refuses a clock that is too many windows away.
                    if "the clock must give" not in str(error):
                        raise
                assert structure.size_bytes < MOST_BYTES

        return attempt

    return target


def blocklist_file(folder):
    data = (GOLDEN / "blocklist.mset").read_bytes()

    def attempt(rng):
        blocklist = ms.from_bytes(resealed(rng, data))
        assert blocklist.contains_many(URLS).tolist() == [url in blocklist for url in URLS]
        assert repr(blocklist.copy()) and blocklist.estimated_error_rate >= 0

    return attempt


def blocklist_update(folder):
    """An update that lies, on its own, with its base, and saved in one file with its base."""
    base, update = GOLDEN / "blocklist.v2.mset", (GOLDEN / "blocklist-update.mset").read_bytes()
    updated = (GOLDEN / "blocklist.v3.mset").read_bytes()

    def attempt(rng):
        if rng.random() < 0.5:
            blocklist = ms.from_bytes(resealed(rng, updated))
        else:
            changes = ms.from_bytes(resealed(rng, update))
            assert repr(changes)
            blocklist = ms.Blocklist.load(base, update=changes)
        assert blocklist.contains_many(URLS).tolist() == [url in blocklist for url in URLS]
        assert repr(blocklist.copy()) and blocklist.estimated_error_rate >= 0

    return attempt


TARGETS = {
    "container": container,
    "blocklist-file": blocklist_file,
    "blocklist-update": blocklist_update,
    **{kind.name: _kind_target(kind) for kind in KINDS},
}
