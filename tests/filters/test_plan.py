"""`plan` tells what the real structures take."""

import json
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from support.cli import error_of, run

import maybeset as ms
from maybeset.cli import charts, plan_plot

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize("capacity", [1, 100, 200_000])
@pytest.mark.parametrize("rate", [0.3, 0.01, 1e-9])
def test_sizes_are_those_of_the_real_filters(capacity, rate):
    real = {
        "bloom": ms.BloomFilter(capacity, rate),
        "scalable": ms.ScalableBloomFilter(error_rate=rate),
        "classic": ms.ClassicBloomFilter(capacity, rate),
        "counting": ms.CountingBloomFilter(capacity, rate),
        "cuckoo": ms.CuckooFilter(capacity, rate),
        "fuse": ms.FuseFilter(np.arange(capacity), rate),
        "window": ms.WindowFilter(capacity, rate, window=1),
    }
    real["scalable"].update(np.arange(capacity))
    planned = ms.plan(capacity, rate)
    assert list(planned) == [*real, "set"]
    for kind, structure in real.items():
        assert planned[kind].size_bytes == structure.size_bytes
        assert 0 <= planned[kind].error_rate_at(capacity) <= 1.01 * rate
    for kind in ("bloom", "classic"):
        assert (planned[kind].cells, planned[kind].hashes) == (real[kind].bits, real[kind].hashes)


@pytest.mark.parametrize("count", [1000, 1228, 1229, 100_000])
def test_the_hash_set_is_a_real_one(count):
    real = {f"{n:031}" for n in range(count)}
    taken = sys.getsizeof(real) + sum(map(sys.getsizeof, real))
    assert ms.plan(count, key_bytes=31)["set"].size_bytes == pytest.approx(taken, rel=0.08)


def test_a_size_gives_each_kind_the_lowest_rate_that_fits():
    planned = ms.plan(10**9, size="2GB")
    assert "window" not in planned and planned.pop("set").size_bytes > 10**11
    for kind, sized in planned.items():
        assert sized == ms.plan(10**9, sized.error_rate)[kind] and sized.size_bytes <= 2 * 10**9
        assert ms.plan(10**9, 0.9 * sized.error_rate)[kind].size_bytes > 2 * 10**9


def test_the_textbook_filter():
    textbook = ms.plan(1000, bits=10_000, hashes=3)
    assert textbook.error_rate == pytest.approx(0.0174, rel=0.01) and textbook.best_hashes == 7
    assert ms.plan(1000, bits=10_000).error_rate == textbook.best_error_rate
    assert textbook.best_error_rate == pytest.approx(0.00819, rel=0.01)


def test_kinds_that_cannot_do_it_are_left_out():
    assert list(ms.plan(1000, 1e-20)) == ["bloom", "scalable", "classic", "counting", "set"]
    assert not {"cuckoo", "window"} & set(ms.plan(10**12))


@pytest.mark.parametrize(
    "arguments",
    [
        {"capacity": 0},
        {"capacity": 10**400},
        {"capacity": 9, "error_rate": float("nan")},
        {"capacity": 9, "error_rate": 0.1, "size": "1MB"},
        {"capacity": 9, "hashes": 3},
        {"capacity": 9, "bits": 10**400},
        {"capacity": 9, "bits": 90, "hashes": 256},
        {"capacity": 10**9, "size": "1kB"},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError):
        ms.plan(**arguments)


def lines_of(svg):
    """The labels, and the curves, which must all lie within the picture."""
    root = ElementTree.fromstring(svg)
    curves = [line.get("points").split() for line in root.iter(f"{SVG}polyline")]
    for point in (point for curve in curves for point in curve):
        x, y = map(float, point.split(","))
        assert 0 < x < charts.WIDTH and 50 < y < charts.HEIGHT
    return [text.text for text in root.iter(f"{SVG}text")], [c for c in curves if len(c) > 2]


@pytest.mark.parametrize("capacity", [1, 1000, 10**15])
def test_extreme_plots_stay_in_the_picture(capacity):
    for rate in (0.99, 0.01, 1e-24):
        assert lines_of(plan_plot.of_filters(capacity, ms.plan(capacity, rate)))[1]
    for bits in (1, 10 * capacity, 10**18):
        assert lines_of(plan_plot.of_textbook(capacity, ms.plan(capacity, bits=bits, hashes=2)))[0]


def test_the_command_prints_a_table_and_draws_each_kind(tmp_path):
    table = run("plan", "1e6", "--plot", tmp_path / "plan.svg").stdout.decode()
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines()[1:9]}
    assert rows["classic"] == ["1.2", "MB", "9.6", "0.01", "9,585,059", "1", "7"] and "set" in rows
    labels, curves = lines_of((tmp_path / "plan.svg").read_text())
    assert "classic, 1.2 MB" in labels and len(curves) == 7


def test_the_command_takes_a_size_or_bits():
    sized = json.loads(run("plan", 10**6, "--size", "1MB", "--json").stdout)
    assert sized["fuse"]["size_bytes"] <= 10**6 and sized["fuse"]["error_rate"] == 0.0079
    assert b"best k = 7: error rate 0.00819" in run("plan", 1000, "--bits", "1e4").stdout


def test_the_command_names_what_is_wrong(tmp_path):
    assert "such as 1000000 or 1e6" in error_of("plan", "lots")
    assert ".svg" in error_of("plan", 9, "--plot", tmp_path / "plan.png")
    assert "absent" in error_of("plan", 9, "--plot", tmp_path / "absent/plan.svg")
