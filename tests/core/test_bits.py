"""The stored bits are those that docs/format.md specifies, on every processor."""

import os
import platform
import struct
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from contract.kind import SECRET
from hypothesis import given
from support import containers, reference
from support.keys import SPELLINGS, any_key, urls

import maybeset as ms
from maybeset._native import core

ROOT = Path(__file__).parents[2]
KEYS = [row[0] for row in SPELLINGS] + urls(0, 200) + list(range(-100, 100))
FOREIGN = {"aarch64": "x86_64", "x86_64": "aarch64"}[platform.machine()]
VECTORS = {"aarch64": "neon", "x86_64": "avx2"}
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "native"]
FLAGS += ["-isystem", pa.get_include()]


def test_the_reference_siphash_gives_the_published_vector():
    hashed = reference.siphash(*struct.unpack("<2Q", bytes(range(16))), b"", rounds=(2, 4))
    assert struct.pack("<2Q", *hashed).hex() == "a3817f04ba25a8e66df67214c7550293"


@pytest.mark.parametrize("secret", [None, SECRET])
@given(any_key)
def test_any_key_has_the_reference_hash(secret, key):
    hash_key = secret and reference.derive(secret)[0]
    assert core.hash_one(key, hash_key) == reference.hash_key(key, secret)


@pytest.mark.parametrize("secret", [None, SECRET])
def test_keys_of_every_length_have_the_reference_hash(secret):
    hash_key = secret and reference.derive(secret)[0]
    for length in [*range(260), 1023, 1024, 1025, 5000]:
        text = "x" * length
        for key in (text, "9" * length, text + "é" + text[:9], (text, length, "猫" + text, text)):
            assert core.hash_one(key, hash_key) == reference.hash_key(key, secret)


@pytest.mark.parametrize("secret", [None, SECRET])
@pytest.mark.parametrize(
    "new",
    [
        *(partial(ms.BloomFilter, 500, rate) for rate in (0.6, 0.3, 0.1, 0.01, 1e-6, 1e-12)),
        partial(ms.BloomFilter, 2_000_000, 1e-6),
        partial(ms.ClassicBloomFilter, 500),
        partial(ms.ClassicBloomFilter, bits=1001, hashes=3),
        partial(ms.ScalableBloomFilter, initial_capacity=7),
    ],
    ids=lambda new: f"{new.func.__name__}{new.args}",
)
def test_filters_have_the_reference_bits(new, secret):
    singly, at_once = new(secret=secret), new(secret=secret)
    for key in KEYS:
        singly.add(key)
    at_once.update(KEYS)
    description, _ = containers.split(singly.to_bytes())
    assert description["secret_check"] == (secret and reference.derive(secret)[1])
    expected = containers.join(description, reference.sections_holding(description, KEYS, secret))
    assert (singly.to_bytes(), at_once.to_bytes()) == (expected, expected)


def test_the_portable_path_gives_the_same_file():
    code = """
import sys, numpy, maybeset
seen = maybeset.BloomFilter(10_000, 1e-6)
seen.update(numpy.arange(-4000, 4000)), seen.add("cat")
assert "cat" in seen and seen.contains_many(numpy.arange(8000)).sum() == 4000
sys.stdout.buffer.write(maybeset._native.bloom.simd().encode() + seen.to_bytes())
"""
    portable = {**os.environ, "MAYBESET_PORTABLE": "1"}
    seen = ms.BloomFilter(10_000, 1e-6)
    seen.update(np.arange(-4000, 4000)), seen.add("cat")
    output = subprocess.check_output([sys.executable, "-c", code], env=portable)
    assert output == b"portable" + seen.to_bytes()


@pytest.mark.parametrize(
    "machine", [platform.machine(), pytest.param(FOREIGN, marks=pytest.mark.system)]
)
def test_the_kernel_gives_the_reference_bits_on(machine, tmp_path):
    """The foreign processor is emulated: it needs qemu-user and Debian's cross compiler."""
    program, source = tmp_path / "kernel_bits", Path(__file__).with_name("kernel_bits.cpp")
    compiler = f"{machine}-linux-gnu-g++" if machine == FOREIGN else "c++"
    subprocess.run([compiler, *FLAGS, "-O2", source, "-o", program], check=True)
    emulator = [f"qemu-{machine}", "-L", f"/usr/{machine}-linux-gnu", "-cpu", "max"]
    command = [*emulator, program] if machine == FOREIGN else [program]

    expected = b""
    texts = ["x" * length for length in range(300)]
    for words, probes in ((8, 1), (8, 3), (4, 1)):
        shape = {"regions": 3, "region_blocks": 50, "block_words": words, "probes": probes}
        description = {"kind": "bloom", "params": {**shape, "limit": 2**60}}
        description["sections"] = [8, 150 * words * 8]
        keys = [*range(-100, 100), *texts]
        expected += b"".join(reference.sections_holding(description, keys))
    expected += struct.pack("<2Q", *reference.siphash(1, 2, texts[21].encode()))

    for name, environment in ((VECTORS[machine], {}), ("portable", {"MAYBESET_PORTABLE": "1"})):
        output = subprocess.check_output(command, env={"PATH": os.environ["PATH"], **environment})
        assert output == name.encode() + expected


@pytest.mark.system
def test_the_binding_and_modules_compile_for_the_foreign_processor(tmp_path):
    compiler = [f"{FOREIGN}-linux-gnu-g++", *FLAGS, "-isystem", sysconfig.get_path("include")]
    # What all sources include is parsed once.
    common = tmp_path / "common.hpp"
    common.write_text('#include "binding/filter.hpp"\n')
    subprocess.run([*compiler, common], check=True)
    sources = sorted(ROOT.glob("native/*/*.cpp"))
    subprocess.run([*compiler, "-include", common, "-fsyntax-only", *sources], check=True)
