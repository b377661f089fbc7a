"""Keys to make batches of, and the check that a batch is read as those keys."""

from contract.kind import SECRET

import maybeset as ms
from maybeset.core.keys import hash_many
from support import reference
from support.keys import AN_ID

# Longer than a chunk, so they take the path without the GIL.
TEXTS = ["", "7", "-7", "07", "é", "日本語", "a\0b", "twelve bytes", "thirteen byte", "🐈" * 40]
TEXTS += [f"https://example.com/{n}" for n in range(1500)]
BLOBS = [text.encode() for text in TEXTS] + [b"\xff\0"]
IDS = [type(AN_ID)(int=AN_ID.int + n) for n in range(1500)]


def expected_hashes(keys):
    return [list(reference.hash_key(key)) for key in keys]


def assert_reads_as(batch, keys):
    assert hash_many(batch, None).tolist() == expected_hashes(keys)
    for secret in (None, SECRET):
        seen, expected = (ms.BloomFilter(2000, secret=secret) for _ in range(2))
        assert seen.add_many(batch).tolist() == expected.add_many(keys).tolist()
        assert seen == expected and seen.contains_many(batch).all()
