"""Random nested records, and the comparison of the native rules with the reference."""

import json
import math
import struct

from maybeset.records import fields
from maybeset.records.contract import Purpose, ReadOptions, Status
from maybeset.records.formats import nested
from maybeset.records.texts import Texts
from support import chat_rules, field_rules

PURPOSES = [purpose for purpose in Purpose if purpose is not Purpose.DIALOGUE]
PATHS = [
    *(["messages"] * 4 + ["messages[].content"] * 3),
    *("messages[]", "messages[].content[].text", "messages[][]", "messages[].role", "meta", "a.b"),
    *("meta.a", "meta.a.b", "meta.a[]", "meta.", "text", "absent", "[]", "[].content", "a[]", ""),
]
KEYS = [
    *("role", "from", "content", "value", "text", "Text", "parts", "refusal", "ANALYSIS", "type"),
    *("reasoning", "reasoning_content", "reasonings_x", "reasoning_", "reasoning_a_b", "thoughts"),
    *("thinking2", "reasoning_tokens", "thoughtSignature", "thought_id", "tool", "tools", "tool_s"),
    *("tool_calls", "toolCall", "function_results", "functionResponse", "tool_call_id", "_id"),
    *("id", "Id", "aId", "AId", "valid", "a\n_id", "index", "annotations", "cache_control", "name"),
    *("arguments", "args", "input", "output", "response", "parameters", "a", "b", "a.b", "a[]"),
    *("", "é", "\uffff", "😀", '"', "k" * 130, "weight"),
]
ROLES = ["user", "assistant", "system", "System", "HUMAN", "developer", "gpt", "tool", "", "é\n"]
NUMBERS = [
    *(0, 1, -7, 2**63 - 1, 0.0, -0.0, 1.0, 0.1, 1e15, 1e16, 9999999999999998.0, 1e-4, 9.9e-5, 1e22),
    *(1e23, 5e-324, 1.7976931348623157e308, 123456789012345680.0, math.nan, math.inf, -math.inf),
]
SPELLINGS = ["-0", "1E2", "1.50", "1e999", "-1e-999", "0.1000000000000000055511", "9" * 30, "0e+5"]
PIECES = [*'a b"\\/\n\t\r\b\f\0\x1f\x7fué語😀\u2028', "\\u", "NA", "sixteen letters or more"]
SURROGATES = ["\ud83d", "\ude00"]


def string(rng, pieces=PIECES):
    if rng.random() < 0.05:  # Long, and canonical as it is written.
        return "".join(rng.choices(['"', "\\", "\n", "u", "é", "a" * 31], k=rng.randrange(99)))
    return "".join(rng.choices(pieces, k=rng.choice([0, 1, 1, 2, 5, 20])))


def number(rng):
    bits, decimal = (
        struct.unpack("d", rng.randbytes(8))[0],
        rng.random() * 10 ** rng.randint(-7, 18),
    )
    return rng.choice([rng.choice(NUMBERS), bits, decimal, round(decimal, 2)])


def value(rng, depth=3):
    match rng.randrange(9 if depth else 5):
        case 0 | 1:
            return string(rng, PIECES + SURROGATES)
        case 2:
            return number(rng)
        case 3 | 4:
            return rng.choice([None, None, True, False, "", "NA", 0, [], {}])
        case 5:
            return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 6:
            return turn(rng, depth - 1)
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.choice([1, 2, 3, 10]))}


def turn(rng, depth=2):
    members = [(rng.choice(["role", "role", "from"]), rng.choice(ROLES))]
    members += [(key, value(rng, depth)) for key in rng.sample(KEYS, rng.choice([0, 0, 1, 2]))]
    if rng.random() < 0.7:
        members.append(("content", value(rng, depth) if rng.random() < 0.4 else string(rng)))
    if rng.random() < 0.1:
        members += [("role", value(rng, 0)), ("from", "human")]
    return dict(rng.sample(members, len(members)))


def record(rng):
    turns = [turn(rng) if rng.random() < 0.9 else value(rng) for _ in range(rng.randrange(4))]
    if rng.random() < 0.1:
        return rng.choice([turns, value(rng)])
    inner = {key: value(rng, 2) for key in rng.sample(["a", "a.b", "a[]", ""], 2)}
    members = [("messages", turns), ("meta", inner), ("text", value(rng, 1))]
    members += [
        (key, rng.choice([inner, {"b": 1}, turns])) for key in ("meta.a", "a", "a.b", "a[]")
    ]
    return dict(rng.sample(members, rng.randint(3, len(members))))


def mixed_record(rng):
    """One for `--field auto`: mostly of some layout, with stray members of the others."""
    layouts = ["text", "messages", "conversations", "instruction input output", "prompt completion"]
    record = {}
    for key in rng.choice(layouts).split() + rng.sample(chat_rules.KEYS, rng.choice([0, 0, 1, 3])):
        if rng.random() < 0.2:
            record[key] = value(rng, 2)
        elif key == "history":
            record[key] = [[string(rng), value(rng, 1)], value(rng, 2)]
        elif key in ("messages", "conversations"):
            record[key] = [turn(rng, rng.randrange(3)) for _ in range(rng.randrange(4))]
        else:
            record[key] = string(rng)
    if rng.random() < 0.3:
        said = [record.get(key) for key in chat_rules.KEYS[3:8]]
        record["text"] = "#".join(part.strip(" ") for part in said if isinstance(part, str))
    return record


def auto_options(rng):
    purpose = rng.choice([Purpose.COMPARE, Purpose.WORDS, Purpose.PARTS])
    return ReadOptions(
        purpose, ("auto",), missing=rng.choice([(), ("NA", "\n")]), old_field_rules=True
    )


def spelled(rng, item):
    """`item` as JSON, in any of the ways that writers have."""
    space = rng.choice(["", "", " ", "\t "])
    if isinstance(item, dict):
        members = list(item.items())
        if members and rng.random() < 0.005:
            members.append((rng.choice(members)[0], "the last one counts"))
        pairs = (f"{spelled(rng, key)}{space}:{space}{spelled(rng, v)}" for key, v in members)
        return "{" + space + f"{space},{space}".join(pairs) + space + "}"
    if isinstance(item, list):
        return "[" + space + f"{space},".join(spelled(rng, each) for each in item) + space + "]"
    if isinstance(item, float) and rng.random() < 0.4:
        return rng.choice([*SPELLINGS, *[f"{item:.20E}", f"{item:.3f}"] * 4 * math.isfinite(item)])
    in_ascii = rng.random() < 0.3 or any(lone in str(item) for lone in SURROGATES)
    text = json.dumps(item, ensure_ascii=in_ascii)
    return text.replace("/", "\\/") if rng.random() < 0.2 else text


def options(rng):
    purpose = rng.choice([*PURPOSES, Purpose.PARTS, Purpose.PARTS])
    count = 1 if purpose in (Purpose.EDIT, Purpose.KEYS) else rng.choice([0, 1, 1, 1, 2, 3])
    return ReadOptions(
        purpose,
        tuple(rng.choices(PATHS, k=count)),
        missing=rng.choice([(), ("NA", "\n")]),
        checks_all=rng.random() < 0.2,
    )


def compare(records, results, reading):
    """Asserts that native code read or refused each record as the reference does. Returns how many
    it read."""
    for at, record in enumerate(records):
        try:
            found = field_rules.find(record, reading)
            value, text, status = field_rules.read(record, found, reading)
        except fields.UnusableError as error:
            assert results.status[at] == Status.BAD, (record, reading)
            assert str(error).startswith("no field") == results.reasons[at].startswith("no field")
            continue
        text = value if reading.purpose is Purpose.COMPARE else text
        got = results.values[at], results.texts[at], results.status[at]
        assert got == (value, text, status), (record, reading)
        if fields.may_be_absent(reading):
            assert results.present[:, at].tolist() == [p in found for p in fields.paths_of(reading)]
    return len(records) - len(results.reasons)


def compare_json(lines, reading):
    results = nested.of_json(Texts.from_list(lines), reading)
    return compare([json.loads(line.decode()) for line in lines], results, reading)
