"""What goes wrong on the server's side is an error, never a wrong answer."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import redis
from support import redis_server
from support.redis_server import HOST

import maybeset as ms
from maybeset.integrations.redis import RedisBloomFilter

pytestmark = pytest.mark.system

KEYS = list(range(200))


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda client: client.delete("seen:part:1"), id="evicted"),
        pytest.param(lambda client: client.set("seen:part:0", "other"), id="overwritten"),
    ],
)
def test_a_lost_part_is_an_error_for_old_and_new_clients(client, harm):
    shared = RedisBloomFilter(client, "seen", 3_000_000)
    shared.update(KEYS)
    harm(client)
    for use in (
        lambda: shared.contains_many(KEYS),
        lambda: shared.add_many(KEYS),
        lambda: [key in shared for key in KEYS],
        shared.download,
        lambda: RedisBloomFilter(client, "seen", 3_000_000),
    ):
        with pytest.raises(ms.CorruptFileError, match="seen:part:"):
            use()
    RedisBloomFilter.delete(client, "seen")
    assert RedisBloomFilter(client, "seen", 10).add(0)


def test_a_flush_is_noticed_even_if_the_filter_was_made_again(client):
    old = RedisBloomFilter(client, "seen", 1000)
    old.add("cat")
    client.flushall()
    RedisBloomFilter(client, "seen", 1000)
    with pytest.raises(ms.CorruptFileError):
        assert "cat" in old


def test_real_eviction_is_noticed():
    with redis_server.server("--maxmemory", "8mb", "--maxmemory-policy", "allkeys-random") as port:
        shared = RedisBloomFilter(client := redis_server.client(port), "seen", 1_000_000)
        shared.add("cat")
        for number in range(300):
            client.set(f"filler {number}", bytes(500_000))
        with pytest.raises(ms.CorruptFileError, match="evicted"):
            assert "cat" in shared


def test_a_creation_that_was_cut_short_is_finished_by_the_next_client(client):
    RedisBloomFilter(client, "seen", 3_000_000)
    client.set("seen", client.get("seen").replace(b'"ready": true', b'"ready": false'))
    client.delete("seen:part:1")
    assert RedisBloomFilter(client, "seen").add_many(KEYS).all()


@contextmanager
def lossy_proxy(port):
    """Yields a port that leads to `port`, and an event that makes it lose the next reply."""
    lose = threading.Event()

    def pump(source, sink, replies):
        with suppress(OSError), sink:
            while (data := source.recv(1 << 16)) and not (replies and lose.is_set()):
                sink.sendall(data)
            if data:
                lose.clear()
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((HOST, port))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], lose
        listener.shutdown(socket.SHUT_RDWR)


def test_a_lost_reply_raises_though_the_client_retries(port):
    with lossy_proxy(port) as (near, lose):
        client = redis_server.client(near)
        shared = RedisBloomFilter(client, "lossy", 1000)
        lose.set()
        assert client.sadd("a set", "cat") == 0  # The client's own retry finds it "already seen".
        lose.set()
        with pytest.raises(redis.ConnectionError):
            shared.add("cat")
        assert "cat" in shared and shared.add("dog")


def test_a_lost_reply_of_a_cluster_node_raises(cluster_ports):
    owner = redis_server.cluster_client(cluster_ports).get_node_from_key("lossy:part:0").port
    with lossy_proxy(owner) as (near, lose):
        remap = lambda address: (HOST, near) if address[1] == owner else address  # noqa: E731
        client = redis_server.cluster_client(cluster_ports, address_remap=remap)
        shared = RedisBloomFilter(client, "lossy", 1000)
        lose.set()
        with pytest.raises(redis.ConnectionError):
            shared.add("cat")
        assert "cat" in shared and shared.add("dog")


def test_it_follows_a_part_to_another_node(cluster_ports):
    client, key = redis_server.cluster_client(cluster_ports), "moving:part:0"
    shared = RedisBloomFilter(client, "moving", 1000)
    shared.add("cat")
    slot, old = client.keyslot(key), client.get_node_from_key(key).port
    new = next(port for port in cluster_ports if port != old)

    def cluster(port, *words):
        return redis_server.client(port).execute_command("CLUSTER", *words)

    cluster(new, "SETSLOT", slot, "IMPORTING", cluster(old, "MYID"))
    cluster(old, "SETSLOT", slot, "MIGRATING", cluster(new, "MYID"))
    redis_server.client(old).migrate(HOST, new, key, 0, 10_000)
    with ThreadPoolExecutor() as pool:
        answers = pool.submit(shared.add_many, ["cat", "dog"])
        with pytest.raises(TimeoutError):
            answers.result(0.1)
        for port in sorted(cluster_ports, key=lambda port: port != new):
            cluster(port, "SETSLOT", slot, "NODE", cluster(new, "MYID"))
        assert answers.result().tolist() == [False, True]
