"""js/maybeset.js reads a file whole, or refuses it and says why."""

import random
from base64 import b64encode
from pathlib import Path

import pytest
from fuzz.mutation import damaged, lying
from fuzz.structures import resealed
from support import containers

import maybeset as ms

pytestmark = pytest.mark.system

GOLDEN = Path(__file__).parent.parent / "golden"
KINDS = ["bloom", "scalable", "classic", "fuse", "blocklist"]
FILES = {kind: (GOLDEN / f"{kind}.mset").read_bytes() for kind in KINDS}


def test_each_way_to_give_a_file(call):
    """The caller's bytes are overwritten as soon as `load` has returned its promise."""
    found = call("loadEachWay", file=b64encode(FILES["bloom"]).decode(), key="a")
    assert found.pop("missing") == "Error: the request for the file gave status 404"
    assert found.pop("path").startswith("TypeError: load takes a file's bytes")
    assert list(found.values()) == [True] * 6


def test_any_changed_byte_or_length_is_refused(ask):
    data = FILES["blocklist"]
    files = [
        data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data))
    ]
    files += [data[:size] for size in range(len(data))] + [data + b"\0", b"<!doctype html>"]
    assert {str(answer).partition(":")[0] for answer in ask(files, [])} == {"CorruptFileError"}


def test_checksums_of_every_length(ask):
    files = [ms.ClassicBloomFilter(bits=512 * lines, hashes=1).to_bytes() for lines in range(1, 40)]
    files += [ms.FuseFilter(range(count)).to_bytes() for count in range(0, 200, 10)]
    assert ask(files, []) == [[]] * len(files)


def test_whole_files_that_it_cannot_read(ask, tmp_path):
    description, sections = containers.split(FILES["blocklist"])
    later = {**description, "params": {**description["params"], "version": 99}}
    with ms.BloomFilter.open(tmp_path / "live.mset", 100):
        live = (tmp_path / "live.mset").read_bytes()
    reasons = {
        ms.BloomFilter(100, secret=b"s" * 16).to_bytes(): "secret",
        ms.Blocklist.build(entries=["a.example"], secret=b"s" * 16).to_bytes(): "secret",
        containers.join(description, sections, version=99): "file has version 99",
        containers.join(later, sections): "blocklist has version 99",
        containers.join(description, sections, flags=2): "flags 2",
        containers.join({**description, "kind": "constructor"}, sections): "kind is constructor",
        live: "open for writing",
    }
    for path in GOLDEN.glob("*.mset"):
        if (kind := containers.split(path.read_bytes())[0]["kind"]) not in KINDS:
            reasons[path.read_bytes()] = f"kind is {kind}"
    for answer, reason in zip(ask(reasons, []), reasons.values(), strict=True):
        assert answer.startswith("IncompatibleError") and reason in answer


def lie(rng, data):
    description, sections = containers.split(data)
    match rng.randrange(4):
        case 0:
            return containers.join(lying(rng, description), sections)
        case 1:
            return containers.join(damaged(rng, data[64:].partition(b"]}")[0] + b"]}"), sections)
    return resealed(rng, data)


def test_files_that_lie_under_valid_checksums(ask):
    """Each is refused by name or answers, and then as in Python if Python reads it too."""
    rng = random.Random(0)
    files = [lie(rng, data) for data in FILES.values() for _ in range(400)]
    keys = ["a", "7", "evil.example", "spam+x@mail.example", "https://shared.example/kit/a?b"]
    compared = 0
    for file, answer in zip(files, ask(files, keys), strict=True):
        if isinstance(answer, str):
            assert answer.startswith(("CorruptFileError", "IncompatibleError"))
            continue
        try:
            read = ms.from_bytes(file)
        except ms.MaybesetError:
            continue  # Python also checks what only a writer needs.
        assert answer == [key in read for key in keys]
        compared += 1
    assert 200 < compared < 1500
