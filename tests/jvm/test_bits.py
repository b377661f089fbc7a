"""The bits are those that Guava and Spark wrote; programs.py made pinned.json from their jars."""

import json
import struct

import pytest

from jvm.cases import CASES, SIZES, absent
from jvm.programs import PINNED, digest
from maybeset.integrations.guava import GuavaBloomFilter as Guava
from maybeset.integrations.spark import SparkBloomFilter as Spark

PINS = dict(zip((Guava, Spark), json.loads(PINNED.read_text()).values(), strict=True))


@pytest.mark.parametrize(
    ("kind", "key_type", "key", "header", "word"),
    [
        (Guava, "text", "cat", "01 07 00000001", "0440440040040040"),
        (Guava, "text", "cat", "00 07 00000001", "0014000000aa8000"),
        (Guava, "utf16", "cat", "01 07 00000001", "8888000022200000"),
        (Guava, "long", 42, "01 07 00000001", "0100000000000000"),
        (Guava, "int", 42, "01 07 00000001", "280000a0000a8000"),
        (Spark, "text", "cat", "00000001 00000007 00000001", "2040800010200000"),
        (Spark, "long", 42, "00000001 00000007 00000001", "0024900000000092"),
        (Spark, "text", "cat", "00000002 00000007 00000000 00000001", "1020400408008100"),
        (Spark, "long", 42, "00000002 00000007 0000004d 00000001", "1010101000101010"),
    ],
)
def test_one_key_in_one_word(kind, key_type, key, header, word):
    seen = kind.from_bytes(bytes.fromhex(header) + bytes(8), keys=key_type)
    assert key not in seen and seen.add(key) and key in seen
    assert seen.to_bytes() == bytes.fromhex(header + word)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_files_and_answers(case):
    pins, single, others = PINS[case.kind], case.empty(), absent(case.key_type, 50_000)
    for key in case.keys:
        single.add(key)
    assert digest(single.to_bytes()) == digest(case.filled().to_bytes()) == pins[f"{case} file"]
    assert digest(single.contains_many(others).tolist()) == pins[f"{case} answers"]
    assert digest(key in single for key in others) == pins[f"{case} answers"]


@pytest.mark.parametrize("kind", PINS)
def test_a_new_filter_has_the_size_that_java_gives_it(kind):
    for capacity, error_rate in SIZES:
        made = kind(capacity, error_rate, keys="long").to_bytes()
        assert digest(made) == PINS[kind][f"create({capacity}, {error_rate})"], (
            capacity,
            error_rate,
        )


def test_sparks_version_and_seed_are_written():
    old, seeded = Spark(1, keys="long", version=1), Spark(1, keys="long", seed=-77)
    assert old.to_bytes() == struct.pack(">iiiq", 1, 6, 1, 0)
    assert seeded.to_bytes() == struct.pack(">iiiiq", 2, 6, -77, 1, 0)
    assert (old.version, old.seed, seeded.version, seeded.seed) == (1, 0, 2, -77)
