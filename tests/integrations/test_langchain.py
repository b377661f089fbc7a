import pytest
from langchain_classic.embeddings import CacheBackedEmbeddings
from langchain_classic.storage import LocalFileStore
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.stores import InMemoryByteStore
from langchain_tests.integration_tests.base_store import BaseStoreAsyncTests, BaseStoreSyncTests
from support import redis_server
from support.keys import urls

import maybeset as ms
from maybeset.integrations.langchain import GatedStore
from maybeset.integrations.redis import RedisScalableBloomFilter


class Empty:
    @pytest.fixture
    def kv_store(self):
        return GatedStore(InMemoryByteStore())

    @pytest.fixture
    def three_values(self):
        return b"a", b"", b"c"


class TestStandardSync(Empty, BaseStoreSyncTests):
    pass


@pytest.mark.filterwarnings("ignore:.*is not an async function")
@pytest.mark.asyncio
class TestStandardAsync(Empty, BaseStoreAsyncTests):
    pass


class Watched(InMemoryByteStore):
    """Counts the keys asked for, and can run a step in the middle of a write or a scan."""

    asked = 0
    before_write = after_scan = staticmethod(lambda: None)

    def mget(self, keys):
        self.asked += len(keys)
        return super().mget(keys)

    def mset(self, pairs):
        self.before_write()
        super().mset(pairs)

    def yield_keys(self, *, prefix=None):
        yield from list(self.store)
        self.after_scan()


@pytest.mark.asyncio
async def test_certain_misses_never_reach_the_store():
    behind = Watched()
    behind.mset([(key, b"old") for key in urls(0, 500)])
    store = GatedStore(behind)
    store.mset([(key, b"new") for key in urls(500, 1000)])
    wanted = [b"old"] * 500 + [b"new"] * 500 + [None] * 19_000
    assert store.mget(urls(0, 20_000)) == await store.amget(urls(0, 20_000)) == wanted
    assert store.stats.skipped == 40_000 - behind.asked >= 0.935 * 40_000


def test_a_rebuild_learns_other_writers_keys_and_forgets_deleted_ones():
    store = GatedStore(behind := Watched())
    store.mset([("deleted", b"")])
    store.mdelete(["deleted"])
    behind.mset([("theirs", b"1")])
    store.rebuild()
    assert store.mget(["theirs", "deleted"]) == [b"1", None]
    assert behind.asked == 1


def test_a_write_that_overlaps_a_rebuild_is_not_lost():
    store = GatedStore(behind := Watched())
    behind.before_write = store.rebuild
    store.mset([("around", b"1")])
    assert store.mget(["around"]) == [b"1"]
    del behind.before_write
    behind.after_scan = lambda: store.mset([("inside", b"2")])
    store.rebuild()
    assert store.mget(["around", "inside"]) == [b"1", b"2"]


def test_writers_that_share_a_filter_see_each_other(tmp_path):
    behind = InMemoryByteStore()
    with ms.BloomFilter.open(tmp_path / "f", 100) as a, ms.BloomFilter.open(tmp_path / "f") as b:
        first, second = GatedStore(behind, filter=a), GatedStore(behind, filter=b)
        first.mset([("key", b"1")])
        assert second.mget(["key", "other"]) == [b"1", None]
        assert second.stats.skipped == 1


@pytest.mark.parametrize(
    "namespace", ["./models/minilm", "a//b/", "a/../b", "{root}/models/", "link/", "MiniLM"]
)
def test_a_store_of_files_embeds_nothing_again_under_any_namespace(tmp_path, namespace):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    embedded, texts = [], urls(0, 50)

    class Counted(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    for skipped in 50, 0:
        store = GatedStore(LocalFileStore(tmp_path))
        CacheBackedEmbeddings.from_bytes_store(
            Counted(size=2), store, namespace=namespace.format(root=tmp_path), key_encoder="sha256"
        ).embed_documents(texts)
        assert embedded == texts and store.stats.skipped == skipped


@pytest.mark.asyncio
async def test_spellings_that_a_store_tells_apart_stay_apart():
    behind, shared = InMemoryByteStore(), ms.ScalableBloomFilter()
    behind.mset([("./a", b"1"), ("a", b"2"), ("b//c", b"3")])
    shared.update(behind.yield_keys())
    keys, wanted = ["./a", "a", ".//a", "b//c", "b/c"], [b"1", b"2", None, b"3", None]
    for store in GatedStore(behind), GatedStore(behind, filter=shared):
        assert store.mget(keys) == await store.amget(keys) == wanted


@pytest.mark.asyncio
@pytest.mark.system
async def test_a_filter_in_redis_is_filled_and_keeps_a_write_that_overlaps_a_refill():
    behind = Watched()
    behind.mset([("old", b"1")])
    with redis_server.server() as port, redis_server.client(port) as client:

        def new_store():
            return GatedStore(behind, filter=RedisScalableBloomFilter(client, "cache"))

        store = new_store()
        await store.amset([("awaited", b"2")])
        assert await store.amget(["old", "awaited", "absent"]) == [b"1", b"2", None]
        assert store.stats.skipped == 1
        behind.before_write = lambda: (client.flushall(), new_store())
        store.mset([("overlapping", b"3")])
        assert new_store().mget(["old", "overlapping"]) == [b"1", b"3"]
