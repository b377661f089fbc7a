import json
from collections import Counter

import numpy as np
import pytest
from contract.each import every_kind
from support.cli import run
from support.keys import lines

import maybeset as ms
from maybeset.filter_files.describing import as_text, describe


def test_info_tells_the_fill_and_the_room_left(tmp_path):
    seen = ms.BloomFilter(10_000)
    seen.update(range(2500))
    seen.save(tmp_path / "f")
    facts = json.loads(run("info", tmp_path / "f", "--json").stdout)
    assert (facts["kind"], facts["capacity"], facts["error_rate"]) == ("bloom", 10_000, 0.01)
    assert facts["fill"] == pytest.approx(0.25, rel=0.02)
    assert facts["estimated_count"] + facts["room_left"] == 10_000
    assert facts["estimated_error_rate"] == seen.estimated_error_rate < 1e-4
    assert f"{facts['room_left']:,}" in run("info", tmp_path / "f").stdout.decode()


@every_kind
def test_info_describes_every_kind(kind):
    facts = describe(kind.holding(["cat", "dog"]))
    assert json.loads(json.dumps(facts, allow_nan=False))["kind"] == kind.name
    assert as_text(facts).split()[:2] == ["kind", kind.name]
    assert not kind.is_filter or facts["estimated_count"] == 2


def test_top_is_exact_on_few_keys(tmp_path):
    done = run("top", "-k", 2, stdin=b"a\nb\r\n\xc3\xa9\nb\n\xc3\xa9\nb")
    assert (done.stdout, done.stderr) == (b"3\tb\n2\t\xc3\xa9\n", b"")
    assert run("top", "--field", "q", stdin=b'{"q": "a\\nb"}\n').stdout == b"1\ta\\nb\n"


def test_top_bounds_its_errors_on_many_keys():
    stream = np.sort(np.random.default_rng(0).zipf(1.1, 200_000))[::-1].tolist()
    done, true = run("top", "--json", stdin=lines(stream)), Counter(map(str, stream))
    found = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["key"] for each in found] == [key for key, _ in true.most_common(10)]
    assert all(0 <= true[each["key"]] - each["count"] <= each["error"] for each in found)
    assert b"may be short" in done.stderr
