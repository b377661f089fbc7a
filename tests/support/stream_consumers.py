"""Consumers of overlapping batches that share a RedisSeenSet, and are killed again and again."""

import multiprocessing
import random
import time
from collections import defaultdict
from itertools import count
from typing import NamedTuple

from maybeset.integrations.redis import RedisSeenSet

CONSUMERS = 4


class Outcome(NamedTuple):
    events: int
    lost: int
    repeated_after_a_kill: int
    """Events that were done again because their consumer was killed in that very batch."""
    repeated_otherwise: int


def _batch(consumer, number):
    """Each consumer's batches overlap its own and the others', each in an order of its own."""
    window = range(50 * number, 50 * number + 150)
    return random.Random(f"{consumer} {number}").sample(window, 60)


def _consume(connect, consumer, life, lease):
    client = connect()
    seen = RedisSeenSet(client, "events")
    for number in count(int(client.get(f"acknowledged:{consumer}") or 0)):
        if client.exists("stop"):
            return
        with seen.unseen(_batch(consumer, number), lease=lease) as new:
            if new:
                client.rpush("working", consumer)
            for some in filter(None, (new[::2], new[1::2])):
                client.rpush("done", *(f"{event} {life} {number}" for event in some))
                time.sleep(0.002)
        client.set(f"acknowledged:{consumer}", number + 1)


def run_with_kills(connect, kills, lease):
    """Raises TimeoutError if the consumers get stuck. A killed one is replaced at once.

    Half of the kills aim at a consumer that is in its block, and the others come at any time.
    """
    rng, client, lives, killed = random.Random(0), connect(), count(), set()
    patience = 30 + lease

    def start(consumer):
        life = next(lives)
        process = multiprocessing.get_context("fork").Process(
            target=_consume, args=(connect, consumer, life, lease)
        )
        process.start()
        return life, process

    def next_at_work():
        client.delete("working")
        deadline = time.monotonic() + patience
        while not (popped := client.blpop(["working"], 1)):
            if time.monotonic() > deadline:
                raise TimeoutError("no consumer gets any work")
        return int(popped[1])

    running = [start(consumer) for consumer in range(CONSUMERS)]
    try:
        for kill in range(kills):
            consumer = next_at_work()
            if kill % 2:
                consumer = rng.randrange(CONSUMERS)
            time.sleep(rng.uniform(0, 0.1 if kill % 2 else 0.005))
            life, process = running[consumer]
            assert process.is_alive()
            process.kill()
            process.join()
            killed.add(life)
            running[consumer] = start(consumer)
        next_at_work()
        client.set("stop", 1)
        for _, process in running:
            process.join(patience)
            if process.exitcode != 0:
                raise TimeoutError("a consumer did not finish")
    finally:
        for _, process in running:
            process.kill()
            process.join()
    return _judge(client, killed)


def _judge(client, killed):
    doers, last_batch = defaultdict(list), {}
    for line in client.lrange("done", 0, -1):
        event, life, number = map(int, line.split())
        doers[event].append((life, number))
        last_batch[life] = number
    acknowledged = {
        event
        for consumer in range(CONSUMERS)
        for number in range(int(client.get(f"acknowledged:{consumer}") or 0))
        for event in _batch(consumer, number)
    }
    superseded = [doer for each in doers.values() for doer in each[:-1]]
    by_kills = sum(life in killed and number == last_batch[life] for life, number in superseded)
    lost = len(acknowledged - doers.keys())
    return Outcome(len(acknowledged), lost, by_kills, len(superseded) - by_kills)
