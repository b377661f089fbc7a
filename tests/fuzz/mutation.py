"""Random damage to bytes, and random lies in JSON values."""

import copy

EDGES = [0, 1, 2, 3, 7, 8, 57, 64, 65, 255, 256, 2**16, 2**27, 2**31, 2**32 - 1, 2**32, 2**40]
EDGES += [2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]
ODD_VALUES = [-1, -(2**63), 2**64, 10**400, 0.5, 1e-300, 1e308, float("nan"), float("inf")]
ODD_VALUES += [None, True, "", "7", "../x", "\0", "\ud800", [], [1], [[]], {}, {"x": 1}]
# Doubles: infinity, minus infinity, NaN and the largest.
ODD_WORDS = [0x7FF << 52, 0xFFF << 52, 0x7FF8 << 48, (0x7FF << 52) - 1]
PIECES = [
    *(bytes([byte]) for byte in b"\"\\{}[]:,;\t\r\n '/.%@?#-+0e\0\x7f\x80\xc3\xe2\xed\xf0\xf4\xff"),
    *rb'"" \" \u \ud800 \ud83d\ude00 \u0000 null true 1e999 -0.0 {"text": ``` ~~~'.split(),
    *b"%2e %25 %00 /../ /./ // :// xn-- 0x7f [::1] :99999".split(),
    *(
        text.encode()
        for text in ["é", "ß", "İ", "½", "ﷺ", "ﬃ", "漢", "각", "ᄀ", "ᅡ", "́", "̈́", "\u200d", "😀"]
    ),
    *(b"\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xc0\x80"),
]


def _number_near(rng, old):
    return rng.choice([rng.choice(EDGES), old + 1, old - 1, 2 * old, old // 2, rng.randrange(99)])


def overwritten(rng, data):
    """As long as `data`, with other bits, numbers or whole stretches."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8]) if data else 0):
        width = rng.choice([1, 2, 4, 8, 8])
        at = rng.randrange(len(data)) // width * width
        old, size = int.from_bytes(data[at : at + width], "little"), rng.randrange(len(data)) + 1
        match rng.randrange(8):
            case 0:
                at, new = rng.choice([0, at]), rng.choice([b"\0", b"\1", b"\xff"]) * size
            case 1:
                at, new = rng.choice([0, at]), rng.randbytes(size)
            case 2:
                new = data[rng.randrange(len(data)) // 8 * 8 :][:size]
            case 3:
                new = (old ^ 1 << rng.randrange(8 * width)).to_bytes(width, "little")
            case 4:
                new = rng.choice(ODD_WORDS).to_bytes(8, "little")
            case _:
                new = (_number_near(rng, old) % 256**width).to_bytes(width, "little")
        new = new[: len(data) - at]
        data[at : at + len(new)] = new
    return bytes(data)


def edited(rng, data):
    """With pieces of syntax put in, and stretches cut out or repeated."""
    for _ in range(rng.choice([1, 2, 4, 12])):
        at = rng.choice([rng.randint(0, len(data))] * 4 + [0, len(data)])
        end, copies = at + rng.choice([0, 0, 1, 3, 40]), rng.choice([1] * 9 + [2, 17, 64, 300])
        if rng.random() < 0.1:
            end = len(data)
        piece = rng.choice([rng.choice(PIECES)] * 4 + [b"", data[at:end][:60], rng.randbytes(2)])
        data = data[:at] + piece * copies + data[end:]
    return data


def damaged(rng, data):
    return rng.choice([overwritten, overwritten, overwritten, edited])(rng, data)


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def lying(rng, value):
    """A copy of a JSON object with a few parts replaced, repeated or left out."""
    value = copy.deepcopy(value)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (places := list(_places(value))):
            break
        (parent, key), (other, other_key) = rng.choices(places, k=2)
        old, choice = parent[key], rng.random()
        if type(old) is int and choice < 0.7:
            parent[key] = _number_near(rng, old)
        elif isinstance(old, list) and choice < 0.4:
            parent[key] = copy.deepcopy(old) + old
        elif choice > 0.93:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice([*ODD_VALUES, *[other[other_key]] * 4]))
    return value
