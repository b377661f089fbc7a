"""Under `ulimit -v`, what has spilled to disk is not all mapped at once."""

from pathlib import Path

import numpy as np
import pytest
from support.corpora import texts_in, write_jsonl

import maybeset as ms
from maybeset.storage import system


def near_copies(count):
    """Distinct texts, and then every third of them with another last word."""
    rows = np.random.default_rng(1).integers(0, 50_000, (count, 80)).tolist()
    texts = [" ".join(f"w{word}" for word in row) for row in rows]
    return texts, [text.rpartition(" ")[0] + " other" for text in texts[::3]]


def mapped_bytes(*endings):
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if line.endswith(endings)]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.parametrize("first_capped", [True, False])
def test_a_state_larger_than_the_room_finds_every_copy(tmp_path, monkeypatch, first_capped):
    texts, copies = near_copies(10_000)
    first, second = write_jsonl(tmp_path / "a.jsonl", texts), tmp_path / "b.jsonl"
    write_jsonl(second, [*copies, "new"])
    options = {"mode": "near", "state": tmp_path / "state", "memory": "2MB", "workers": 2}

    def cap():
        monkeypatch.setattr(system, "address_space_is_capped", lambda: True)
        monkeypatch.setattr(system, "spare_address_space", lambda: None)
        monkeypatch.setattr(system, "room_under_ulimit", lambda: 4 << 20)

    if first_capped:
        cap()
    ms.dedup(first, tmp_path / "a", **options)
    cap()
    before, seen = mapped_bytes(".run", "/records"), []

    def watch(progress):
        seen.append(mapped_bytes(".run", "/records") - before)

    ms.dedup(second, tmp_path / "b", progress=watch, **options)
    assert texts_in(tmp_path / "a") == texts and texts_in(tmp_path / "b") == ["new"]
    stored = [path.stat().st_size for path in (tmp_path / "state").rglob("*") if path.is_file()]
    assert max(seen) < 1 << 20 and sum(stored) > 4 << 20
