"""Stored structures come back whole or not at all."""

import copy
import os
import pickle
import random
from contextlib import suppress
from pathlib import Path

import pytest
from support import containers
from support.keys import SPELLINGS, urls

import maybeset as ms
from contract.each import every_kind, every_mutable
from contract.kind import SECRET

GOLDEN = Path(__file__).parent.parent / "golden"
KEYS = urls(0, 300)
ASKED = urls(200, 400)
LIES = [0, 1, 3, -1, 65, 255, 2**16, 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64, 10**400]
LIES += [0.5, 1e308, float("nan"), float("inf"), None, True, "7", [], [1], {}]


@every_kind
@pytest.mark.parametrize("secret", [None, SECRET])
@pytest.mark.parametrize("keys", [KEYS, []], ids=["filled", "empty"])
def test_round_trips(kind, secret, keys, tmp_path):
    structure, path = kind.holding(keys, secret=secret), tmp_path / "saved.mset"
    structure.save(path)
    assert path.read_bytes() == structure.to_bytes() and os.listdir(tmp_path) == [path.name]
    options = {**kind.options, "secret": secret}
    for back in (
        ms.load(path, **options),
        ms.load(str(path), mmap=True, **options),
        ms.load(path, mmap=True, verify=False, **options),
        ms.from_bytes(structure.to_bytes(), **options),
        ms.from_bytes(memoryview(bytearray(b"x" + structure.to_bytes()))[1:], **options),
        pickle.loads(pickle.dumps(structure)),
    ):
        assert type(back) is type(structure) and back == structure
        assert kind.answers(back, ASKED) == kind.answers(structure, ASKED)
        assert back.to_bytes() == structure.to_bytes()


@every_mutable
def test_a_loaded_structure_goes_on_like_the_original(kind):
    original = kind.holding(KEYS)
    loaded = ms.from_bytes(original.to_bytes(), **kind.options)
    for key in urls(250, 900):
        assert kind.add(loaded, key) == kind.add(original, key)
    assert loaded == original


@every_mutable
def test_nothing_writes_through_a_mapping(kind, tmp_path):
    path = tmp_path / "saved.mset"
    kind.holding(KEYS).save(path)
    stored, mapped = path.read_bytes(), ms.load(path, mmap=True, **kind.options)
    changes = [lambda: kind.add(mapped, "new")]
    changes += [mapped.clear, lambda: mapped.update(["new"])] if kind.is_filter else []
    changes += [lambda: mapped.remove(KEYS[0])] if kind.deleting else []
    for change in changes:
        with pytest.raises(ValueError, match="read-only"):
            change()
    copied = mapped.copy()
    kind.add(copied, "new")
    assert all(kind.answers(copied, ["new"])) and path.read_bytes() == stored


@every_kind
def test_a_mapping_outlives_a_save_onto_its_file(kind, tmp_path):
    path = tmp_path / "saved.mset"
    kind.holding(KEYS).save(path)
    mapped = ms.load(path, mmap=True, **kind.options)
    mapped.save(path)
    kind.empty().save(path)
    assert all(kind.answers(mapped, KEYS))


def damaged(data, places):
    yield data + b"\0"
    for at in places:
        yield data[:at]
        yield data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]


@every_kind
def test_a_flipped_bit_or_a_cut_anywhere_is_refused(kind, tmp_path):
    data = kind.holding(KEYS[:20], 20).to_bytes()
    for broken in damaged(data, range(0, len(data), len(data) // 4096 + 1)):
        with pytest.raises(ms.CorruptFileError):
            ms.from_bytes(broken, **kind.options)
    path = tmp_path / "broken.mset"
    for broken in damaged(data, [0, 9, 63, 64, len(data) // 2, len(data) - 1]):
        path.write_bytes(broken)
        for mmap in (False, True):
            with pytest.raises(ms.CorruptFileError, match=path.name):
                ms.load(path, mmap=mmap, **kind.options)


def with_one_lie(value):
    """Copies of a JSON value, each with one part replaced or left out."""
    if isinstance(value, dict | list):
        for name in list(value) if isinstance(value, dict) else range(min(len(value), 2)):
            for lie in [*LIES, *with_one_lie(value[name])]:
                changed = copy.copy(value)
                changed[name] = lie
                yield changed
            changed = copy.copy(value)
            del changed[name]
            yield changed


def lying_files(data):
    description, sections = containers.split(data)
    for changed in with_one_lie(description):
        yield containers.join(changed, sections)
    noise = random.Random(0).randbytes
    for at, old in enumerate(sections):
        size = len(old)
        for new in ([], [b""], [old[:-1]], [old[:-8]], [old * 2], [b"\xff" * size], [noise(size)]):
            changed = [*sections[:at], *new, *sections[at + 1 :]]
            yield containers.join({**description, "sections": list(map(len, changed))}, changed)


@every_kind
def test_fields_that_lie_under_valid_checksums_are_refused_or_harmless(kind):
    uses = [repr, copy.copy, lambda it: it.to_bytes(), lambda it: kind.answers(it, KEYS[:5])]
    if kind.is_filter:
        uses += [lambda it: it.contains_many(KEYS[:50]), lambda it: it.estimated_error_rate]
    if kind.mutable:
        uses += [lambda it: [kind.add(it, key) for key in KEYS[:70]]]
    if kind.deleting:
        uses += [lambda it: it.remove_many(KEYS[:20])]
    if kind.is_filter and kind.mutable:
        uses += [lambda it: it.update(KEYS), lambda it: it.clear()]
    refused = 0
    for data in lying_files(kind.holding(KEYS[:20], 40).to_bytes()):
        try:
            structure = ms.from_bytes(data, **kind.options)
        except (ms.CorruptFileError, ms.IncompatibleError):
            refused += 1
            continue
        for use in uses:
            with suppress(ms.MaybesetError, KeyError, MemoryError, OverflowError, ValueError):
                use(structure)
    assert refused > 100


@every_kind
def test_golden_file(kind):
    """`MAYBESET_WRITE_GOLDEN=1` writes the file of a new kind. An existing one never changes."""
    keys = [row[0] for row in SPELLINGS if row[0] != 10**5000] + KEYS[:60]
    path, built = GOLDEN / f"{kind.name}.mset", kind.holding(keys, 100)
    if os.environ.get("MAYBESET_WRITE_GOLDEN") and not path.exists():
        built.save(path)
    assert all(kind.answers(ms.load(path, **kind.options), keys))
    assert built.to_bytes() == path.read_bytes()
    assert containers.split(path.read_bytes())[0]["kind"] == kind.name
