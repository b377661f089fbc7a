"""Real redis-server processes on loopback, alone or as a cluster."""

import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

HOST = "127.0.0.1"
SLOTS = 16384


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _wait_until(holds, what):
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.02)


def _is_ready(process, log):
    if process.poll() is not None:
        raise RuntimeError(f"redis-server ended at its start:\n{log.read_text()}")
    return "Ready to accept connections" in log.read_text()


@contextmanager
def server(*settings, port=None):
    """Yields the port of a server that keeps nothing on disk. `settings` are its arguments."""
    port = port or _free_ports(1)[0]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = ["redis-server", "--bind", HOST, "--port", port, "--save", "", *settings]
        with open(log, "wb") as sink:
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=sink)
        try:
            _wait_until(lambda: _is_ready(process, log), "redis-server")
            yield port
        finally:
            process.kill()
            process.wait()


@contextmanager
def cluster(size=3):
    """Yields the ports of primaries that share the slots evenly."""
    free = _free_ports(2 * size)
    ports, buses = free[:size], free[size:]
    with ExitStack() as running:
        nodes = []
        for index, (port, bus) in enumerate(zip(ports, buses, strict=True)):
            running.enter_context(
                server("--cluster-enabled", "yes", "--cluster-port", bus, port=port)
            )
            nodes.append(node := running.enter_context(redis.Redis(HOST, port)))
            first, end = SLOTS * index // size, SLOTS * (index + 1) // size
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.execute_command("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
            for earlier in range(index):
                node.execute_command("CLUSTER", "MEET", HOST, ports[earlier], buses[earlier])
        _wait_until(
            lambda: all(node.cluster("info")["cluster_state"] == "ok" for node in nodes),
            "the cluster",
        )
        yield ports


def client(port, **options):
    return redis.Redis(HOST, port, **options)


def cluster_client(ports, **options):
    return redis.RedisCluster(HOST, ports[0], **options)
