"""Native code reads nested fields byte for byte as a plain reference does."""

import datetime
import decimal
import hashlib
import json
import random
import uuid
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import field_rules, reading
from support import nested as random_records

from maybeset.records import fields, in_memory
from maybeset.records.contract import MOST_VALUES, Purpose, ReadOptions, Status
from maybeset.records.formats import nested
from maybeset.records.formats.arrow import record_batches
from maybeset.records.texts import Texts

CHAT = [{"role": "user", "content": 'a "b"\n'}, {"role": "assistant", "content": "é"}]


@pytest.mark.parametrize("seed", range(4))
def test_json_is_read_as_python_reads_it(seed):
    rng, taken = random.Random(seed), 0
    for _ in range(10):
        records = [random_records.record(rng) for _ in range(30)]
        lines = [random_records.spelled(rng, record).encode() for record in records]
        taken += sum(
            random_records.compare_json(lines, random_records.options(rng)) for _ in range(20)
        )
    assert taken > 2000  # Of 6,000, many of which lack the field.


RARE = [b"", b"text", b"\xff", decimal.Decimal("1.50"), uuid.UUID(int=7)]
RARE += [datetime.date(2020, 1, 2), 10**30]


def with_rare_values(rng, value):
    if isinstance(value, dict):
        return {key: with_rare_values(rng, item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_rare_values(rng, item) for item in value]
    return rng.choice(RARE) if rng.random() < 0.15 else value


@pytest.mark.parametrize("kind", ["fields", "dialogue", "auto"])
def test_objects_of_any_type_are_read_as_the_reference_reads_them(kind):
    rng, taken = random.Random(0), 0
    make = random_records.mixed_record if kind == "auto" else random_records.record
    for _ in range(100):
        records = [with_rare_values(rng, make(rng)) for _ in range(20)]
        options = (random_records.auto_options if kind == "auto" else random_records.options)(rng)
        if kind == "dialogue":
            options = replace(options, purpose=Purpose.DIALOGUE)
        taken += random_records.compare(records, nested.of_objects(records, options), options)
    assert taken > 800  # Of 2,000.


def test_the_rules_give_what_stored_states_hold():
    """Changing native code and the reference alike would pass every other test here."""
    rng, digest = random.Random(0), hashlib.sha256()
    for _ in range(1500):
        record, options = random_records.record(rng), random_records.options(rng)
        with suppress(fields.UnusableError):
            value, text, _ = field_rules.read(record, field_rules.find(record, options), options)
            digest.update(repr((value, text)).encode())
    assert digest.hexdigest()[:16] == "47cdce9f99953b1e"


def test_a_callers_arrays_and_tuples_are_the_lists_of_a_file(tmp_path):
    record = {"messages": [*CHAT, {"role": "tool", "content": list(range(2000))}]}
    held = (*CHAT, {"role": "tool", "content": np.arange(2000)})
    records = [{"messages": held}, {"messages": np.array(held)}]
    stored = reading.read(tmp_path / "a.jsonl", json.dumps(record), fields=("messages",))
    (piece,) = in_memory.pieces(records, ReadOptions(Purpose.WORDS, ("messages",)))
    assert (list(piece.values), list(piece.texts)) == (stored.values * 2, stored.texts * 2)


@pytest.mark.parametrize("levels", [128, 129, 600])
def test_the_nesting_limit_is_the_same_in_memory(tmp_path, levels):
    line = '{"text":' + "[" * (levels - 1) + '"a"' + "]" * (levels - 1) + "}"
    stored = reading.read(tmp_path / "a.jsonl", line)
    pieces = in_memory.pieces([json.loads(line)], ReadOptions(Purpose.WORDS))
    if levels == 128:
        assert list(next(pieces).values) == stored.values
    else:
        assert "limit of 128 levels" in stored.problems[1]
        with pytest.raises(ValueError, match="limit of 128 levels"):
            next(pieces)


def test_floats_are_spelled_as_python_spells_them():
    rng = random.Random(0)
    line = random_records.spelled(
        rng, {"text": [random_records.number(rng) for _ in range(20_000)]}
    )
    assert random_records.compare_json([line.encode()], ReadOptions()) == 1


def _column(rng, depth):
    """An Arrow type, and what makes a value of it."""
    scalars = [
        *((kind, random_records.string) for kind in (pa.string(), pa.large_string())),
        (pa.string_view(), random_records.string),
        (pa.dictionary(pa.int16(), pa.string()), random_records.string),
        (pa.float64(), lambda rng: float(random_records.number(rng))),
        (pa.float32(), lambda rng: rng.random()),
        (pa.bool_(), lambda rng: rng.random() < 0.5),
        (pa.null(), lambda rng: None),
        *((f"int{n}", lambda rng, n=n: rng.getrandbits(n) - 2 ** (n - 1)) for n in (8, 16, 32, 64)),
        *((f"uint{n}", lambda rng, n=n: rng.getrandbits(n)) for n in (8, 16, 32, 64)),
    ]
    shape = rng.choice(["scalar", "list", "fixed", "map", "struct", "chat"]) if depth else "scalar"
    if shape == "scalar":
        kind, make = rng.choice(scalars + scalars[:4] * 2)
        kind = pa.type_for_alias(kind) if isinstance(kind, str) else kind
    elif shape in ("struct", "chat"):
        members = {key: _column(rng, depth - 1) for key in rng.sample(random_records.KEYS, 2)}
        members["content"] = _column(rng, depth - 1)
        members["role"] = pa.string(), lambda rng: rng.choice(random_records.ROLES)
        kind = pa.struct({key: member[0] for key, member in members.items()})

        def make(rng):
            return {key: member[1](rng) for key, member in members.items()}

        if shape == "chat":
            kind, make = pa.list_(kind), lambda rng, turn=make: [turn(rng), turn(rng)]
    else:
        inner, item = _column(rng, depth - 1)
        kind, make = {
            "list": (
                rng.choice([pa.list_, pa.large_list])(inner),
                lambda rng: [item(rng) for _ in range(rng.randrange(3))],
            ),
            "fixed": (pa.list_(inner, 2), lambda rng: [item(rng), item(rng)]),
            "map": (pa.map_(pa.string(), inner), lambda rng: [("b", item(rng)), ("a", item(rng))]),
        }[shape]
    return kind, lambda rng: None if rng.random() < 0.1 else make(rng)


@pytest.mark.parametrize("seed", range(2))
def test_arrow_is_read_as_python_reads_it(seed):
    rng, taken = random.Random(seed), 0
    for _ in range(40):
        columns = {name: _column(rng, 3) for name in ("messages", "meta", "text")}
        arrays = {
            name: pa.array([make(rng) for _ in range(13)], kind)
            for name, (kind, make) in columns.items()
        }
        rows = pa.record_batch(arrays)[3:]
        records = rows.to_pylist(maps_as_pydicts="strict")
        for options in (random_records.options(rng) for _ in range(12)):
            results = nested.of_arrow(rows, np.arange(len(rows)), options)
            taken += random_records.compare(records, results, options)
    assert taken > 1500  # Of 4,800.


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[b"\xff"], None, [b"text"]]),
        pa.array([[decimal.Decimal("1.50")], [], [None]]),
        pa.array([{"at": datetime.date(2020, 1, 2)}]),
        pa.array([{"a\0b": 1}]),
        pa.ListArray.from_arrays([0, 1], pa.array([uuid.UUID(int=7).bytes], pa.uuid())),
        pa.ListArray.from_arrays([0, 1], pa.array([3], pa.int8()).cast(pa.bool8())),
        pa.ListArray.from_arrays([0, 1, 2], pa.array([b"\xff", b"a"]).view(pa.string())),
        pa.array([[("a", 1), ("a", 2)], [("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())),
    ],
    ids=lambda column: repr(str(column.type)),
)
def test_rare_arrow_types_give_what_they_give_in_python(column, monkeypatch):
    def read():
        picked = record_batches.pick_fields(
            pa.record_batch({"text": column}), ReadOptions(Purpose.PARTS)
        )
        return list(picked.values), list(picked.texts), list(picked.status), picked.reasons

    natively = read()
    monkeypatch.setattr(nested, "of_arrow", lambda *_: None)
    assert natively == read()


@pytest.mark.parametrize("name", ["in.jsonl", "in.json", "in.parquet"])
@pytest.mark.parametrize("path", ["messages", "messages[].content"])
def test_chats_in_files_never_become_python_objects(tmp_path, monkeypatch, name, path):
    record, options = {"messages": CHAT}, ReadOptions(Purpose.PARTS, (path,))
    value, text, _ = field_rules.read(record, field_rules.find(record, options), options)
    (file := tmp_path / name).write_text(
        json.dumps([record] * 2, indent=2) if name == "in.json" else f"{json.dumps(record)}\n" * 2
    )
    if name == "in.parquet":
        pq.write_table(pa.Table.from_pylist([record] * 2), file)
    monkeypatch.delattr(nested.nested, "read_objects")
    result = reading.run(reading.source_of(file, Purpose.PARTS, fields=(path,)))
    assert (result.values, result.texts) == ([value] * 2, [text] * 2)


def test_records_of_every_path_share_a_batch(tmp_path):
    lines = ['"a"', "[1e2]", '{"b": 1, "b": 2}', "7", "[]", '[{"role": "user", "te\u017ft": 1}]']
    content = "".join(f'{{"text": {line}}}\n' for line in lines) + "{}\n"
    result = reading.read(tmp_path / "in.jsonl", content, Purpose.PARTS)
    assert result.values[:4] == [b"a", b"\xfe[100.0]", b'\xfe{"b":2}', b"\xfe7"]
    assert result.texts == [b"a", b"100.0", b"2", b"7", Status.EMPTY, b"user\n1", Status.BAD]


def test_results_may_be_far_longer_than_their_records():
    line = json.dumps({"k" * 200: [1] * 5000}).encode()
    assert random_records.compare_json([line], ReadOptions(Purpose.FIELDS)) == 1


@pytest.mark.parametrize(
    "line",
    [
        b"[" + b"9" * 700 + b", 0." + b"0" * 20_000 + b"1e20000]",
        '[{"role": "a", "part\u017f": "b", "TH\u0130N\u212aING": "c"}]'.encode(),
        b'[{"a": 1, "b": 2, "a": 3}]',
    ],
    ids=["long numbers", "rare cases of letters", "a repeated key"],
)
def test_rare_json_is_read_as_the_reference_reads_it(line):
    assert random_records.compare_json([line], ReadOptions(Purpose.PARTS, ("[]",))) == 1


def test_only_the_compared_fields_have_a_limit_on_their_values():
    line = b'{"text": ["a"], "samples": [' + b"0," * MOST_VALUES + b"0]}"
    assert list(nested.of_json(Texts.from_list([line]), ReadOptions()).values) == [b'\xfe["a"]']
    refused = nested.of_json(Texts.from_list([line]), ReadOptions(fields=("samples",)))
    assert "limit of 8,388,608 values" in refused.reasons[0]
