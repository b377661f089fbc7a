"""The filter in Redis answers as the one in memory does."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import redis_server
from support.keys import SPELLINGS, urls
from support.racing import race

import maybeset as ms
from maybeset.integrations.redis import RedisBloomFilter, description, scripts
from maybeset.integrations.redis.fixed import FixedBits

pytestmark = pytest.mark.system

SECRET = b"a secret of sixteen bytes"
GOLDEN = Path(__file__).parents[2] / "golden/redis.json"


@pytest.fixture
def small_regions(monkeypatch):
    """Gives a filter of 20,000 keys the several parts of one of many millions."""
    monkeypatch.setattr(ms.filters.geometry, "MAX_REGION_BLOCKS", 64)
    ms.filters.geometry.size.cache_clear()
    yield
    ms.filters.geometry.size.cache_clear()


@pytest.mark.parametrize(
    ("capacity", "rate", "secret"),
    [(3000, 0.6, None), (3000, 0.2, None), (3000, 0.01, SECRET), (1_000_000, 1e-9, None)],
)
def test_answers_and_bits_equal_a_local_filters(client, capacity, rate, secret):
    shared = RedisBloomFilter(client, "seen", capacity, rate, secret=secret)
    local = ms.BloomFilter(capacity, rate, secret=secret)
    for keys in (np.random.default_rng(0).integers(0, 1500, 2500), urls(0, 900), pa.array(["é"])):
        assert shared.add_many(keys).tolist() == local.add_many(keys).tolist()
    for first, *others in SPELLINGS:
        assert shared.add(first) is local.add(first)
        assert all(key in shared for key in others)
    asked = urls(0, 2500)
    assert shared.contains_many(iter(asked)).tolist() == local.contains_many(asked).tolist()
    assert shared.add_many([]).shape == (0,)
    assert shared.download().to_bytes() == local.to_bytes()
    assert shared.estimated_error_rate <= rate


@pytest.mark.parametrize("options", [{"decode_responses": True}, {"protocol": 2}, {"protocol": 3}])
def test_any_client_opens_it_by_name(connect, options):
    RedisBloomFilter(connect(), "se*en", 1000, 0.001).update(urls(0, 500))
    opened = RedisBloomFilter(client := connect(**options), "se*en")
    assert (opened.capacity, opened.error_rate, opened.estimated_count) == (1000, 0.001, 500)
    assert opened.download().contains_many(urls(0, 500)).all() and "se*en" in repr(opened)
    other = RedisBloomFilter(client, "seven", 10)
    RedisBloomFilter.delete(client, "se*en")
    assert len(list(client.scan_iter("se*"))) == 2 and other.add("cat")
    with pytest.raises(ValueError, match="no filter"):
        RedisBloomFilter(client, "se*en")


def test_other_parameters_or_other_data_are_refused(client):
    RedisBloomFilter(client, "seen", 1000).add("cat")
    client.set("text", "mine")
    client.rpush("list", "mine")
    for message, arguments, options in [
        ("1000, not 2000", ["seen", 2000], {}),
        (r"0\.01, not 0\.02", ["seen", 1000, 0.02], {}),
        ("secret", ["seen"], {"secret": SECRET}),
        ("no maybeset filter", ["text", 1000], {}),
        ("no maybeset filter", ["list", 1000], {}),
    ]:
        with pytest.raises(ms.IncompatibleError, match=message):
            RedisBloomFilter(client, *arguments, **options)
    with pytest.raises(ms.IncompatibleError):
        RedisBloomFilter.delete(client, "text")
    with pytest.raises(MemoryError, match="Redis has"):
        RedisBloomFilter(client, "huge", 10**12)
    assert client.get("text") == b"mine" and len(list(client.scan_iter())) == 5


def test_racing_clients_create_one_filter_and_each_key_is_new_once(connect, small_regions):
    def work():
        shared = RedisBloomFilter(connect(), "seen", 20_000)
        return [*map(shared.add, range(30)), *shared.add_many(np.arange(30, 4000))]

    winners = np.sum(race(*[work] * 4), axis=0)
    assert winners.max() == 1 and winners.mean() > 0.99


@pytest.mark.parametrize("form", [np.array, iter])
def test_it_holds_its_rate_and_then_refuses_in_order(client, small_regions, form):
    shared, keys = RedisBloomFilter(client, "seen", 20_000), form(range(40_000))
    assert len(list(client.scan_iter("seen:part:*"))) > 1
    with pytest.raises(ms.FilterFullError, match="larger capacity") as full:
        shared.add_many(keys)
    local, consumed = ms.BloomFilter(20_000), full.value.consumed
    assert consumed >= 20_000
    assert full.value.answers.tolist() == local.add_many(range(consumed)).tolist()
    assert shared.download() == local and 0.01 < local.estimated_error_rate < 0.02
    assert form is not iter or next(keys) == consumed + 1
    with pytest.raises(ms.FilterFullError):
        shared.add(consumed)
    assert shared.add(0) is False
    shared.clear()
    assert shared.add(consumed) and shared.estimated_count == 1 and 0 not in shared


def test_a_bad_key_stops_a_batch_after_the_keys_before_it(client):
    shared = RedisBloomFilter(client, "seen", 5000)
    with pytest.raises(TypeError, match="position 1005: float") as stopped:
        shared.update([*range(1005), 1.5, "after"])
    assert stopped.value.consumed == 1005 and 1004 in shared and "after" not in shared
    with pytest.raises(TypeError, match="one key"):
        shared.update("cat")


def test_upload_is_a_union(client, small_regions):
    shared, local = RedisBloomFilter(client, "seen", 20_000), ms.BloomFilter(20_000)
    local.update(range(9000))
    shared.upload(local)
    assert shared.download() == local
    shared.update(range(9000, 10_000))
    other = ms.BloomFilter(20_000)
    other.update(range(5000, 15_000))
    shared.upload(other)
    local.update(range(15_000))
    assert shared.download() == local
    assert shared.estimated_count == pytest.approx(15_000, rel=0.02)

    other.update(range(-10_000, 0))
    with pytest.raises(ms.FilterFullError):
        shared.upload(other)
    with pytest.raises(ms.IncompatibleError):
        shared.upload(ms.BloomFilter(100))
    assert shared.download() == local


def test_racing_uploads_cannot_overfill_it(connect):
    def upload(start):
        shared, local = RedisBloomFilter(connect(), "seen", 1000), ms.BloomFilter(1000)
        local.update(range(start, start + 900))
        try:
            return shared.upload(local) is None
        except ms.FilterFullError:
            return False

    assert sum(race(*(lambda start=start: upload(start) for start in (0, 1000, 2000)))) == 1


def test_an_upload_on_its_way_keeps_its_room(connect):
    shared, local = RedisBloomFilter(connect(), "seen", 1000), ms.BloomFilter(1000)
    assert connect().eval(scripts.RESERVE, 1, *shared._handle.stored.parts[0][:2], 900, 1000) == 1
    local.update(range(900))
    with pytest.raises(ms.FilterFullError):
        shared.upload(local)


def test_a_client_that_has_not_heard_of_the_fill_is_refused_too(connect, small_regions):
    stale, busy = (RedisBloomFilter(connect(), "seen", 20_000) for _ in range(2))
    with pytest.raises(ms.FilterFullError):
        busy.update(np.arange(40_000))
    with pytest.raises(ms.FilterFullError) as full:
        stale.update(np.arange(-5000, 0))
    assert stale.contains_many(np.arange(-5000, full.value.consumed - 5000)).all()
    assert stale.download().estimated_error_rate < 0.02


def test_it_uses_every_node_of_a_cluster(cluster_ports):
    RedisBloomFilter(redis_server.cluster_client(cluster_ports), "wide", 20_000_000)
    assert all(redis_server.client(port).keys("wide:part:*") for port in cluster_ports)


def test_a_filter_far_past_512_mb_is_cut_into_strings_that_fit():
    described = description.describe(FixedBits, {"capacity": 10**11}, None, clustered=False)
    sizes = FixedBits("seen", described).first_sizes()
    assert sum(sizes) > 10**11 and max(sizes) < 2**28


def test_golden_strings(client):
    for key, value in json.loads(GOLDEN.read_text()).items():
        client.set(key, bytes.fromhex(value) if "part" in key else value)
    shared = RedisBloomFilter(client, "golden", 100, 0.01)
    assert shared.contains_many(urls(0, 60)).all() and shared.estimated_count == 60
    assert shared.add("cat")


def test_batches_can_skip_nulls(client):
    shared = RedisBloomFilter(client, "nulls", 1000)
    shared.update(pa.array([None, "a"]), skip_nulls=True)
    assert shared.add_many(["a", None, "b"], skip_nulls=True).tolist() == [False, False, True]
    assert shared.contains_many([None, "b"], skip_nulls=True).tolist() == [False, True]
