"""Both ways against the real Guava. With SPARK_JAR set to a spark-sketch jar, against Spark too."""

import os
from contextlib import ExitStack
from functools import cache

import pytest

from jvm.cases import CASES, absent
from jvm.programs import running
from maybeset.integrations.guava import GuavaBloomFilter
from maybeset.integrations.spark import SparkBloomFilter

pytestmark = pytest.mark.system

LIBRARIES = {GuavaBloomFilter: ("Guava", os.environ.get("GUAVA_JAR", "/usr/share/java/guava.jar"))}
if "SPARK_JAR" in os.environ:
    LIBRARIES[SparkBloomFilter] = "Spark", os.environ["SPARK_JAR"]
each_case = pytest.mark.parametrize(
    "case", [case for case in CASES if case.kind in LIBRARIES], ids=str
)


@pytest.fixture(scope="module")
def started():
    """One process a library, since each takes a second or two to compile and start."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(running(*LIBRARIES[kind])))


@pytest.fixture
def java(started, case):
    return started(case.kind)


@each_case
def test_we_read_and_extend_what_java_wrote(java, case):
    early, late = case.keys[::2], case.keys[1::2]
    java.read(case.key_type, case.empty_file)
    java.put(early)
    ours = case.read(java.write())
    asked = case.keys + absent(case.key_type)
    assert ours.contains_many(early).all()
    assert ours.contains_many(asked).tolist() == java.query(asked)
    assert ours.add_many(late + early).tolist() == java.put(late + early)
    assert ours.to_bytes() == java.write()


@each_case
def test_java_reads_and_extends_what_we_wrote(java, case, tmp_path):
    ours, more = case.filled(), absent(case.key_type, 1000)
    ours.save(tmp_path / "filter")
    java.read(case.key_type, (tmp_path / "filter").read_bytes())
    assert all(java.query(case.keys))
    assert java.put(more) == [ours.add(key) for key in more]
    assert java.write() == ours.to_bytes()


@pytest.mark.parametrize("kind", LIBRARIES)
@pytest.mark.parametrize("size", [(1000, 0.03), (5000, 0.01), (123_456, 1e-5)])
def test_filters_made_with_the_same_arguments_merge_on_either_side(started, kind, size):
    java, ours = started(kind), kind(*size, keys="long")
    ours.update(range(400))
    java.create("long", *size)
    java.put(range(400, 800))
    merged = ours | kind.from_bytes(java.write(), keys="long")
    java.merge(ours.to_bytes())
    assert merged.to_bytes() == java.write() and all(java.query(range(800)))
