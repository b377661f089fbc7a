"""`key=`, for stores whose equality is wider than a filter's."""

import datetime as dt
import ipaddress
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from support import postgres_server
from support.gates import wait_until

import maybeset as ms

DAY = dt.date(2020, 1, 1)
# For each type of column: its key function, and how a caller spells key number n.
COLUMNS = {
    "char(8)": (str.rstrip, lambda n: f"c{n}"),
    "uuid": (lambda key: uuid.UUID(str(key)), lambda n: str(uuid.UUID(int=0xAB << 64 | n)).upper()),
    "bigint": (int, lambda n: f"0{n}"),
    "date": (dt.date.isoformat, lambda n: DAY + dt.timedelta(n)),
    "numeric(12, 2)": (lambda key: Decimal(key).as_integer_ratio(), lambda n: Decimal(n) / 2),
    "inet": (lambda key: ipaddress.ip_address(key).packed, lambda n: f"2001:DB8:0::{n:X}"),
}


@pytest.fixture(scope="module")
def database():
    with postgres_server.server() as address, psycopg.connect(address, autocommit=True) as db:
        yield db


class Column:
    def __init__(self, db, kind):
        self.db, self.kind, (self.key, self.spell) = db, kind, COLUMNS[kind]
        db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (k {kind} PRIMARY KEY, v int)")
        for number in range(50):
            self.insert(number)

    def insert(self, number):
        self.db.execute("INSERT INTO t VALUES (%s, %s)", [self.spell(number), number])

    def get(self, key):
        row = self.db.execute("SELECT v FROM t WHERE k = %s", [key]).fetchone()
        return row and row[0]

    def get_many(self, keys):
        return dict(self.db.execute(f"SELECT k, v FROM t WHERE k = ANY(%s::{self.kind}[])", [keys]))

    def keys(self):
        return self.db.execute("SELECT k FROM t")


@pytest.mark.system
@pytest.mark.parametrize("kind", COLUMNS)
def test_with_key_a_gate_answers_as_postgresql_does(database, tmp_path, kind):
    column = Column(database, kind)
    options = {"key": column.key, "lookup_many": column.get_many}
    with ms.Gate.open(tmp_path / "gate", column.get, keys=column.keys, **options) as gate:
        with gate.adding(column.spell(50)):
            column.insert(50)
        asked, stored = list(map(column.spell, range(200))), [*range(51), *[None] * 149]
        assert [gate.get(key) for key in asked] == gate.get_many(asked) == stored
        assert gate.stats.skipped == 2 * 149 and gate.stats.missed == 0


@pytest.mark.system
@pytest.mark.parametrize("kind", ["char(8)", "uuid", "bigint"])
def test_without_key_the_audit_notices(database, tmp_path, caplog, kind):
    column = Column(database, kind)
    with ms.Gate.open(tmp_path / "g", column.get, column.keys, lookup_many=column.get_many) as gate:
        asked = list(map(column.spell, range(50)))
        gate.get_many(asked * 20)
        assert gate.stats.missed == 1
        wait_until(lambda: gate.get(asked[7]) == 7 and "needs key=, a function" in caplog.text)
        assert gate.get_many(asked) == list(range(50))


@pytest.mark.parametrize("column", [list, iter, np.array, pd.Series, pa.array])
def test_key_applies_to_every_kind_of_batch(column):
    days = [DAY + dt.timedelta(n) for n in range(3)]
    table = dict.fromkeys(days[:2], 1)
    gate = ms.Gate(table.get, keys=lambda: column([days[0], None]), key=dt.date.isoformat)
    gate.update(column(days[1:2]))
    assert gate.get_many(column(days)) == [1, 1, None] and gate.stats.skipped == 1


def test_key_admits_columns_of_timestamps_and_floats():
    for stored, key in (pd.date_range("2020", periods=3), str), (np.arange(3.0), float.hex):
        gate = ms.Gate(dict.fromkeys(stored[:2], 1).get, keys=pd.Series(stored[:2]), key=key)
        assert gate.get_many(stored) == [1, 1, None] and gate.stats.skipped == 1


def test_the_store_decides_on_a_key_that_has_no_canonical_form():
    gate = ms.Gate({"7": 1, "seven": 2}.get, keys=["7"], key=int)
    assert gate.get("seven") == 2 and gate.get_many(["seven", "7", "8"]) == [2, 1, None]
    with pytest.raises(ValueError, match="seven"):
        gate.add("seven")


def test_a_key_function_wider_than_the_store_mixes_up_no_values():
    table = {"cat": 1}

    def get_many(keys):
        return {key: table[key] for key in keys if key in table}

    gate = ms.Gate(table.get, keys=table, lookup_many=get_many, key=str.lower)
    assert gate.get_many(["CAT", "cat"]) == [None, 1]
