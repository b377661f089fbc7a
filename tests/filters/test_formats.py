"""Plain readers, written from docs/format.md, give the same answers as the filters."""

import math
import struct

import pytest
from support import containers
from support.moving_clock import MovingClock

import maybeset as ms
from maybeset.core.keys import hash_many

WORD = 2**64
ASKED = range(1500)
HASHES = hash_many(list(ASKED), None).tolist()


def scale(word, count):
    return word * count // WORD


def mix(x):
    x %= WORD
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def field(section, index, width):
    start, shift = divmod(index * width, 8)
    return (int.from_bytes(section[start : start + 8], "little") >> shift) % 2**width


def matching_slots(shape, section, low, high, tag_bits=0):
    """The key's fingerprint, its lower bucket, and the slots that have the fingerprint."""
    count, bits = shape["buckets"], shape["fingerprint_bits"]
    fingerprint, first = scale(high, 2**bits - 1) + 1, scale(low, count)
    pair = {first, (scale(mix(fingerprint), count) - first) % count}
    slots = [field(section, 4 * b + i, bits + tag_bits) for b in pair for i in range(4)]
    return fingerprint, min(pair), [slot for slot in slots if slot % 2**bits == fingerprint]


def stored(structure):
    description, sections = containers.split(structure.to_bytes())
    return description["params"], sections


@pytest.mark.parametrize("rate", [0.1, 1e-12])
def test_fuse(rate):
    built = ms.FuseFilter(range(500), rate)
    params, (cells,) = stored(built)
    length, width, seed = params["segment_cells"], params["fingerprint_bits"], params["seed"]
    for key, (low, high) in zip(ASKED, HASHES, strict=True):
        x = mix(low + (high * seed % WORD ^ scale(high, seed)))
        first = scale(x, (params["segments"] - 2) * length)
        places = first, first + length ^ (x >> 18) % length, first + 2 * length ^ x % length
        a, b, c = (field(cells, place, width) for place in places)
        assert (a ^ b ^ c == high % 2**width) == (key in built)


@pytest.mark.parametrize("rate", [0.1, 1e-6])
def test_counting(rate):
    counts = ms.CountingBloomFilter(500, rate)
    counts.update([*range(500), *range(100), *[7] * 20])
    params, (_, counters) = stored(counts)
    for key, (low, high) in zip(ASKED, HASHES, strict=True):
        words = [low, high, *(mix(low + i * (high | 1)) for i in range(2, params["probes"]))]
        assert counts.count(key) == min(
            field(counters, 128 * scale(x, params["lines"]) + 32 * q + (x >> 5 * q) % 32, 4)
            for x in words[: params["probes"]]
            for q in range(4)
        )


@pytest.mark.parametrize("rate", [1e-6, 1e-15])
def test_cuckoo(rate):
    def copies(key):
        return 40 if key == 7 else key % 4

    multiset = ms.CuckooFilter(500, rate)
    multiset.update(key for key in range(500) for _ in range(copies(key)))
    params, (_, table, side, counters) = stored(multiset)
    counter_bits, _ = struct.unpack("<QQ", counters)
    entries = list(struct.iter_unpack("<QII", side))
    for key, (low, high) in zip(ASKED, HASHES, strict=True):
        fingerprint, bucket, slots = matching_slots(params, table, low, high, counter_bits)
        at = scale(mix(bucket * 0x9E3779B97F4A7C15 + fingerprint), len(entries))
        while entries[at][2] and (entries[at][0] % 2**63, entries[at][1]) != (fingerprint, bucket):
            at = (at + 1) % len(entries)
        counted = sum(1 + (slot >> params["fingerprint_bits"]) for slot in slots)
        assert counted + entries[at][2] == (copies(key) if key < 500 else 0)


@pytest.mark.parametrize("later", [-500, 0, 30, 60])
def test_window(later):
    clock = MovingClock()
    start, recent = clock.now, ms.WindowFilter(50, 0.1, window=60, clock=clock)
    for key in range(500):
        clock.now = start + key / 5 - 600 * (key >= 400)
        recent.add(key)
    clock.now = start + 80 + later
    params, (timeline, *sections) = stored(recent)
    *epochs, _, _, behind, _, latest = struct.unpack_from("<9d4B", timeline)
    now = math.floor(clock.now * (4.9 / params["window"]))

    def live(tag):
        return now < epochs[latest if behind >> tag & 1 and now >= epochs[latest] else tag] + 6

    for key, (low, high) in zip(ASKED, HASHES, strict=True):
        assert (key in recent) == any(
            live(slot >> shape["fingerprint_bits"])
            for shape, table in zip(params["layers"], sections[1::2], strict=True)
            for slot in matching_slots(shape, table, low, high, 3)[2]
        )
