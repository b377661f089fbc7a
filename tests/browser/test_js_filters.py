"""js/maybeset.js finds the keys that Python finds, false positives included."""

import random
from functools import cache
from itertools import chain
from pathlib import Path
from uuid import UUID

import pytest
from support.keys import SPELLINGS, urls

import maybeset as ms

pytestmark = pytest.mark.system

GOLDEN = Path(__file__).parent.parent / "golden"
KINDS = ["bloom", "scalable", "classic", "fuse"]


def generated_key(rng):
    match rng.randrange(7):
        case 0:
            return rng.randbytes(rng.randrange(rng.choice([17, 17, 17, 260])))
        case 1:
            return rng.choice([1, -1]) * rng.getrandbits(rng.randrange(1, 68))
        case 2:
            return "".join(rng.choices("-00123456789", k=rng.randrange(23)))
        case 3:
            return "".join(
                rng.choices("az\0\x7f\x80é\u07ff\u0800日\ufeff\udc00🐈", k=rng.randrange(20))
            )
        case 4:
            return tuple(generated_key(rng) for _ in range(rng.randrange(4)))
    return f"https://www.example.com/{rng.getrandbits(rng.randrange(1, 200)):x}"


def assert_same_answers(ask, filters, keys):
    for ours, theirs in zip(filters, ask([f.to_bytes() for f in filters], keys), strict=True):
        assert isinstance(theirs, list), theirs
        pairs = zip(keys, ours.contains_many(keys).tolist(), theirs, strict=True)
        assert [key for key, python, js in pairs if python != js][:5] == [], ours


def has_js_form(key):
    return (
        all(map(has_js_form, key)) if type(key) is tuple else type(key) in (str, bytes, int, UUID)
    )


def test_golden_files(ask):
    keys = [*filter(has_js_form, chain(*SPELLINGS)), *urls(0, 2000)]
    files = [(GOLDEN / f"{kind}.mset").read_bytes() for kind in KINDS]
    expected = [[key in each for key in keys] for each in map(ms.from_bytes, files)]
    assert ask(files, keys) == expected
    assert all(100 < sum(answers) < 300 for answers in expected)


@cache
def generated():
    rng = random.Random(0)
    keys = [generated_key(rng) for _ in range(100_000)]
    filters = [
        ms.BloomFilter(50_000, 0.05),
        ms.ScalableBloomFilter(initial_capacity=1000, error_rate=0.1),
        ms.ClassicBloomFilter(50_000, 0.05),
    ]
    for each in filters:
        each.update(keys[::2])
    return [*filters, ms.FuseFilter(keys[::2], 0.05)], keys


def test_generated_keys(ask):
    assert_same_answers(ask, *generated())


def test_keys_of_every_length(ask):
    """XXH3 has a path for each range of lengths, and blocks of 1,024 bytes. A tuple is seeded."""
    rng = random.Random(1)
    keys = [rng.randbytes(size) for size in [*range(1100), 2047, 2048, 2049, 4088, 4096, 100_000]]
    keys += [(key,) for key in keys]
    assert ask([ms.FuseFilter(keys, 1e-15).to_bytes()], keys) == [[True] * len(keys)]


def test_every_geometry(ask):
    filters = [ms.FuseFilter(range(200), 2.0**-bits) for bits in range(1, 50)]
    filters += [ms.FuseFilter(range(count), 0.3) for count in (0, 1, 2)]
    for rate in (0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12):
        for capacity in (1, 200, 20_000):
            for kind in (ms.BloomFilter, ms.ClassicBloomFilter):
                filters.append(kind(capacity, rate))
                filters[-1].update(range(capacity))
    assert_same_answers(ask, filters, list(range(-300, 300)))


@pytest.mark.parametrize("key", [1.5, True, None, {}, 2.0**53, ("a", None)], ids=repr)
def test_what_is_no_key_is_refused(ask, key):
    (answer,) = ask([(GOLDEN / "bloom.mset").read_bytes()], [key])
    assert answer.startswith("TypeError: a key is")
