"""Targets: SeenSet folders, dedup states, Parquet files and their side indexes."""

import json
import shutil
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support import containers
from support.containers import checksum
from support.corpora import documents, write_jsonl, write_shards

import maybeset as ms
from fuzz.mutation import damaged, edited, lying, overwritten
from fuzz.structures import GOLDEN, resealed
from maybeset._native.parquet import (
    count_uses,
    longest_entry,
    longest_prefix,
    read_thrift,
    row_lengths,
    thrift_size,
)
from maybeset.core.keys import hash_many
from maybeset.corpus.state.stored_filter import ShardFilter
from maybeset.integrations import parquet
from maybeset.lsm.index import DigestIndex
from maybeset.storage.blocks import BlockChecksummer

MODES = [{}, {"mode": "near"}, {"mode": "paragraph"}, {"mode": "ngram", "approximate": 0.1}]
MODES.append({"mode": "substring", "min_words": 5})


def _fresh_copy(original, copy):
    shutil.rmtree(copy, ignore_errors=True)
    return Path(shutil.copytree(original, copy))


def _block_checksums(data):
    checksummer = BlockChecksummer()
    return checksummer.update(data) + checksummer.finish()


def _damage_run(rng, data):
    """Returns a run with a change, and with checksums of its blocks that vouch for it."""
    if data[-72:-64] != b"MSETRUN3":
        cut = rng.choice([0, len(data) - 48])
        return (data := data[:cut] + overwritten(rng, data[cut:])), checksum(data)
    body, footer = data[: len(data) - 72 - 4 * -(-(len(data) - 72) // 4100)], data[-72:]
    start = rng.randrange(0, len(body), 4096)
    end = min(start + rng.choice([24, 4096]), len(body))
    if rng.random() < 0.3:
        footer = footer[:16] + overwritten(rng, footer[16:])
    else:
        body = body[:start] + overwritten(rng, body[start:end]) + body[end:]
    return body + _block_checksums(body) + footer, checksum(footer)


def _damage_index(rng, folder, snapshot):
    """Changes a run or the log, and the snapshot so that it vouches for the change."""
    if not (files := list(filter(None, [*snapshot["runs"], snapshot["log"]]))):
        return
    named = rng.choice(files)
    data = (path := folder / named["name"]).read_bytes()
    if path.suffix == ".run":
        data, total = _damage_run(rng, data)
        count = int.from_bytes(data[-40:-32], "little")
        snapshot["count"] += count - int.from_bytes(path.read_bytes()[-40:-32], "little")
    else:
        data, total, at = damaged(rng, data), 0, 0
        while at < len(data):
            end = at + 8 + int.from_bytes(data[at : at + 8], "little")
            total, at = checksum(struct.pack("<Q", total) + data[at + 8 : end]), end
        named["size_bytes"] = len(data)
    path.write_bytes(data)
    named["checksum"] = f"{total:016x}"


def seen_set(folder):
    def attempt(rng):
        path = (
            _fresh_copy(
                GOLDEN / rng.choice(["seen-set", "seen-set-2", "seen-set-3"]), folder / "set"
            )
            / "seen-set.json"
        )
        fields = json.loads(path.read_text())
        del fields["checksum"]
        if rng.random() < 0.3:
            fields = lying(rng, fields)
        else:
            _damage_index(rng, path.parent, fields["index"])
        text = json.dumps({**fields, "checksum": f"{checksum(json.dumps(fields).encode()):016x}"})
        data = f"{text}\n".encode()
        path.write_bytes(edited(rng, data) if rng.random() < 0.05 else data)
        if rng.random() < 0.3:
            with ms.SeenSet(path.parent, "20kB", clock=lambda: 1060, read_only=True) as reader:
                reader.contains_many(np.arange(500)), 7 in reader, reader.stats
        with ms.SeenSet(path.parent, "20kB", clock=lambda: 1060) as seen:
            seen.update(keys := np.arange(500, 3500))  # Enough to merge the stored run.
            seen.contains_many(keys), seen.add("cat"), 7 in seen, seen.stats
            seen.discard_many(keys[: rng.choice([0, 2000])])
            if rng.random() < 0.3:
                seen.rollback()

    return attempt


def packed_index(folder):
    def attempt(rng):
        path = _fresh_copy(GOLDEN / "index-3", folder / "index")
        snapshot = json.loads((path / "snapshot.json").read_text())
        if rng.random() < 0.2:
            snapshot = lying(rng, snapshot)
        else:
            _damage_index(rng, path, snapshot)
        keys = hash_many(np.arange(4000), None)[:, :1]
        index = DigestIndex(path, 20_000, values=True, short_keys=True, snapshot=snapshot)
        index.get_many(keys), list(index.entries())
        index.setdefault_many(keys, np.arange(4000))  # Enough to merge the stored run.

    return attempt


def stored_filter(folder):
    digests = hash_many(np.arange(60), None)
    ShardFilter(ms.ScalableBloomFilter(initial_capacity=100_000)).save(folder / "0.mset")
    (first := ShardFilter.open(folder / "0.mset", has_changes=True)).add_many(digests[:5])
    first.save(folder / "1.mset")
    whole, changes = (folder / "1.mset").read_bytes(), (folder / "1.changes").read_bytes()
    end = 16 + 72 * int.from_bytes(changes[8:16], "little")

    def attempt(rng):
        data, lines = whole, overwritten(rng, changes[16:end])
        if rng.random() < 0.5:
            data, lines = resealed(rng, whole), changes[16:end]
        header = struct.pack("<Q", checksum(data[:64] + lines)) + changes[8:16]
        own = header + lines + _block_checksums(data)
        (folder / "2.mset").write_bytes(data)
        (folder / "2.changes").write_bytes(damaged(rng, own) if rng.random() < 0.2 else own)
        shard = ShardFilter.open(folder / "2.mset", has_changes=True)
        shard.contains_many(digests[:5]), shard.add_many(digests[5 : rng.choice([9, 60])])
        shard.save(folder / "3.mset")

    return attempt


def _damage_growing_file(rng, path):
    """Returns the snapshot that vouches for the change."""
    path.write_bytes(data := damaged(rng, path.read_bytes()))
    if rng.random() < 0.5:
        return {"bytes": len(data), "crc32": zlib.crc32(data)}
    path.with_name(f"{path.name}-checksums").write_bytes(_block_checksums(data))
    return {"bytes": len(data), "tail_crc32": zlib.crc32(data[len(data) // 4096 * 4096 :])}


def _damage_part(rng, state, parts):
    name = rng.choice(sorted(parts))
    folder, snapshot = state / name, parts[name]
    if name in ("ledger", "journal"):
        file = rng.choice(sorted(snapshot.keys() - {"inputs"}))
        snapshot[file] = _damage_growing_file(rng, folder / file.replace("_", "-"))
    elif "bytes" in snapshot:
        parts[name] = _damage_growing_file(rng, folder / "hashes")
    elif "generation" in snapshot:
        path = rng.choice(sorted(folder.rglob("*.mset")))
        path.write_bytes(resealed(rng, path.read_bytes()))
    elif name == "signatures":
        (folder / "records").write_bytes(damaged(rng, (folder / "records").read_bytes()))
    elif name == "near" and rng.random() < 0.5:
        (folder / "signatures").write_bytes(damaged(rng, (folder / "signatures").read_bytes()))
    else:
        _damage_index(rng, folder, snapshot.get("index", snapshot))


def _change_state(folder, change):
    path = folder / "state.json"
    fields = change(json.loads(b"{" + path.read_bytes().partition(b"\n")[2]))
    body = json.dumps(fields).encode()[1:] + b"\n"
    first_line = b'{"format": "maybeset-state", "version": 1, "checksum": "%016x",\n'
    path.write_bytes(first_line % checksum(body) + body)


def _dedup(inputs, folder, mode):
    ms.dedup(inputs, folder / "out", state=folder / "state", memory="64MB", workers=1, **mode)


def dedup_state(folder):
    texts, work = documents(5, 40), folder / "work"
    old = write_shards(folder / "old", texts[:24], 2)
    inputs = [old / "00.jsonl", write_jsonl(folder / "new.jsonl", texts[12:])]
    for number, mode in enumerate(MODES):
        for path in sorted(old.iterdir()):
            _dedup(path, folder / str(number), mode)

    def attempt(rng):
        def change(fields):
            if rng.random() < 0.5:
                return lying(rng, fields)
            _damage_part(rng, work / "state", fields["parts"])
            return fields

        number = rng.randrange(len(MODES))
        _change_state(_fresh_copy(folder / str(number), work) / "state", change)
        if rng.random() < 0.2:
            ms.check_state(work / "state")
        if rng.random() < 0.3:
            ms.undo_runs(work / "state")
        _dedup(inputs, work, MODES[number])

    return attempt


def state_of_first_release(folder):
    """It has no point to go back to, so undo reads its indexes."""
    for name in "exact", "near":
        shutil.unpack_archive(GOLDEN / f"states/{name}-days-1.tar.gz", folder / name, filter="data")

    def attempt(rng):
        def change(fields):
            if rng.random() < 0.5:
                return lying(rng, fields)
            _damage_part(rng, state, fields["parts"])
            return fields

        state = _fresh_copy(folder / rng.choice(["exact", "near"]), folder / "state")
        _change_state(state, change)
        ms.undo_runs(state)

    return attempt


def interrupted_run(folder):
    inputs, work = write_shards(folder / "in", documents(5, 24), 2), folder / "work"
    whole = (last := inputs / "01.jsonl").read_bytes()
    last.write_bytes(whole + b"{")
    with suppress(ms.InputError):
        _dedup(inputs, work, MODES[2])
    last.write_bytes(whole)
    stopped = work.rename(folder / "stopped")

    def attempt(rng):
        def change(fields):
            assert fields["run"]
            return {**fields, "run": lying(rng, fields["run"])}

        _change_state(_fresh_copy(stopped, work) / "state", change)
        _dedup(inputs, work, MODES[2])

    return attempt


def _write_parquet(path):
    """Gives the file's bytes, where its footer starts, and where its filters do."""
    table = pa.table({"id": np.arange(0, 200, 2), "name": [f"name {n}" for n in range(100)]})
    filters = {name: {"ndv": 50} for name in table.column_names}
    pq.write_table(table, path, 50, bloom_filter_options=filters, store_schema=False)
    data, metadata = path.read_bytes(), pq.read_metadata(path)
    offsets = [metadata.row_group(g).column(c).bloom_filter_offset for g in (0, 1) for c in (0, 1)]
    return data, len(data) - 8 - metadata.serialized_size, offsets


def parquet_file(folder):
    data, footer, offsets = _write_parquet(path := folder / "a.parquet")

    def attempt(rng):
        start = rng.choice([rng.choice(offsets), rng.randrange(footer, len(data) - 8)])
        end = min(start + rng.choice([1, 2, 19]), len(data) - 8)
        path.write_bytes(data[:start] + overwritten(rng, data[start:end]) + data[end:])
        parquet.find(path, *rng.choice([("id", [7, 100]), ("name", ["name 3", "name 33x"])]))

    return attempt


def parquet_pages(folder):
    table = pa.table({"text": [f"name {n}" for n in range(300)], "kind": ["a", "bc", None] * 100})
    encodings = {"use_dictionary": ["kind"], "column_encoding": {"text": "DELTA_BYTE_ARRAY"}}
    pq.write_table(table, path := folder / "a.parquet", compression="none", **encodings)
    data = path.read_bytes()

    def prefix(page):
        longest_prefix(page, 999)

    def rows(page):
        count_uses(page, 999, np.zeros(5, np.uint64))
        row_lengths(page, 999, 2, 0)

    def attempt(rng):
        path.write_bytes(changed := overwritten(rng, data))
        bare = np.frombuffer(changed[rng.randrange(99) :][: rng.randrange(999)], np.uint8).copy()
        for parse in thrift_size, longest_entry, prefix, rows:
            with suppress(ValueError):
                parse(bare)
        ms.dedup(path, folder / "out", dry_run=True, workers=1)

    return attempt


def arrow_file(folder):
    table = pa.table({"text": pa.array("abca").dictionary_encode(), "list": [["a"]] * 4})
    forms = []
    for opener, codec in (pa.ipc.new_file, "zstd"), (pa.ipc.new_stream, None):
        sink = pa.BufferOutputStream()
        with opener(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as out:
            out.write_table(table, 2)
        forms.append(sink.getvalue().to_pybytes())

    def attempt(rng):
        (folder / "a.arrow").write_bytes(damaged(rng, rng.choice(forms)))
        ms.dedup(folder / "a.arrow", folder / "out", dry_run=True, workers=1)

    return attempt


def thrift(folder):
    data, footer, _ = _write_parquet(folder / "a.parquet")

    def attempt(rng):
        bare = np.frombuffer(damaged(rng, data[footer:-8]), np.uint8).copy()
        try:
            read_thrift(bare, rng.choice([None, {}, {4: {-1: {1: None}}}]))
        except ValueError as error:
            raise ms.InputError from error

    return attempt


def side_index(folder):
    _write_parquet(folder / "a.parquet")
    parquet.index(folder, "id", index_dir=folder)
    (path,) = folder.glob(".*.mset")
    _write_parquet(other := folder / "b.parquet")
    description, honest = containers.split(path.read_bytes())

    def attempt(rng):
        catalog, filters = honest
        match rng.randrange(6):
            case 0:
                catalog = damaged(rng, catalog)
            case 1:
                filters = damaged(rng, filters)
            case _:
                catalog = json.dumps(lying(rng, json.loads(catalog))).encode()
        description["params"]["catalog_checksum"] = checksum(catalog)
        description["sections"] = [len(catalog), len(filters)]
        path.write_bytes(containers.join(description, [catalog, filters]))
        assert parquet.find(folder / "a.parquet", "id", [7, 100], index_dir=folder).num_rows <= 1
        parquet.index(other, "id", index_dir=folder)  # It copies the entry of the first file.

    return attempt


TARGETS = {
    "seen-set": seen_set,
    "packed-index": packed_index,
    "stored-filter": stored_filter,
    "dedup-state": dedup_state,
    "first-release-state": state_of_first_release,
    "interrupted-run": interrupted_run,
    "parquet-file": parquet_file,
    "parquet-pages": parquet_pages,
    "arrow-file": arrow_file,
    "thrift": thrift,
    "side-index": side_index,
}
