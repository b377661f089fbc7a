"""A slow reader of Bloom filters, written from docs/format.md. It uses nothing of maybeset."""

import hashlib
import re
import struct
import uuid
from decimal import Decimal

from xxhash import xxh3_128_intdigest

WORD = 2**64
GOLDEN = 0x9E3779B97F4A7C15


def mix(x):
    x %= WORD
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def scale(word, size):
    return word * size >> 64


def spell(key):
    if isinstance(key, tuple):
        items = [(spell(item), isinstance(item, tuple)) for item in key]
        return b"".join(struct.pack("<Q", 2 * len(data) + inner) + data for data, inner in items)
    if isinstance(key, int):
        key = format(Decimal(key), "f")
    if isinstance(key, str | uuid.UUID):
        return str(key).encode("utf-8", "surrogatepass")
    return key


def siphash(k0, k1, data, rounds=(1, 3)):
    """With 128 bits of output."""
    start = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v = [k0 ^ start[0], k1 ^ start[1] ^ 0xEE, k0 ^ start[2], k1 ^ start[3]]

    def rotate(word, by):
        return (word << by | word >> 64 - by) % WORD

    def stir(times):
        for a, b, by, swap in [
            (0, 1, 13, 32),
            (2, 3, 16, 0),
            (0, 3, 21, 0),
            (2, 1, 17, 32),
        ] * times:
            v[a] = (v[a] + v[b]) % WORD
            v[b] = rotate(v[b], by) ^ v[a]
            v[a] = rotate(v[a], swap)
        return v[0] ^ v[1] ^ v[2] ^ v[3]

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for (word,) in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        stir(rounds[0])
        v[0] ^= word
    v[2] ^= 0xEE
    low = stir(rounds[1])
    v[1] ^= 0xDD
    return low, stir(rounds[1])


def derive(secret):
    """SipHash's key, and the check that files hold."""
    digest = hashlib.blake2b(secret, digest_size=32, person=b"maybeset").digest()
    return digest[:16], digest[16:].hex()


def hash_key(key, secret=None):
    """The low and the high word."""
    data, is_tuple = spell(key), isinstance(key, tuple)
    if secret:
        k0, k1 = struct.unpack("<2Q", derive(secret)[0])
        return siphash(k0, WORD - 1 - k1 if is_tuple else k1, data)
    if not is_tuple and re.fullmatch(rb"0|-?[1-9][0-9]{0,19}", data) and abs(int(data)) < WORD:
        step = WORD - GOLDEN if int(data) < 0 else GOLDEN
        low = mix(abs(int(data)) + step)
        return low, low * step % WORD ^ scale(low, step)
    high, low = divmod(xxh3_128_intdigest(data, seed=int(is_tuple)), WORD)
    return low, high


def bloom_positions(params, low, high):
    regions, size, words = params["regions"], params["region_blocks"], params["block_words"]
    probes = [(scale(low, regions * size), high)]
    for i in range(1, params["probes"]):
        block = scale(low, regions) * size + scale(mix(low + i * GOLDEN), size)
        probes.append((block, mix(high + i * GOLDEN)))
    return [
        64 * (block * words + w) + (picks >> 8 * w & 63)
        for block, picks in probes
        for w in range(words)
    ]


def classic_positions(params, low, high):
    return [scale(mix(low + i * (high | 1)), params["bits"]) for i in range(params["hashes"])]


def sections_holding(description, keys, secret=None):
    """The sections of the described filter after these adds."""
    params, classic = description["params"], description["kind"] == "classic"
    layers = params.get("layers", [params])
    positions = classic_positions if classic else bloom_positions
    counts, bits, top = [0] * len(layers), [set() for _ in layers], 0
    for key in keys:
        hashed = hash_key(key, secret)
        if not any(bits[i].issuperset(positions(layers[i], *hashed)) for i in range(top + 1)):
            top += counts[top] >= layers[top]["limit"]
            bits[top].update(positions(layers[top], *hashed))
            counts[top] += 1
    sections = []
    for count, ones, size in zip(counts, bits, description["sections"][1::2], strict=True):
        sections.append(
            struct.pack("<2Q", count, len(ones)) if classic else struct.pack("<Q", count)
        )
        sections.append(bytearray(size))
        for bit in ones:
            sections[-1][bit // 8] |= 1 << bit % 8
    return sections
