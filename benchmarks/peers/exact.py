"""Exact and paragraph dedup as users of other tools write it: exact.py TOOL INPUT OUTPUT."""

import sys
from pathlib import Path


def duckdb_lines(source: Path, target: Path) -> None:
    """Unlike maybeset, it does not keep the order."""
    import duckdb

    plain = "header = false, quote = '', escape = '', delim = '\x01'"
    written = plain.replace(" =", "")
    lines = f"read_csv('{source}', columns = {{line: varchar}}, auto_detect = false, {plain})"
    duckdb.sql(f"copy (select distinct line from {lines}) to '{target / source.name}' ({written})")


def _unique_records(source: Path, field: str = "text"):
    import polars

    scan = polars.scan_parquet if any(source.glob("*.parquet")) else polars.scan_ndjson
    return scan(sorted(source.iterdir())).unique(field, keep="first", maintain_order=True)


def polars_records(source: Path, target: Path) -> None:
    _unique_records(source).sink_ndjson(target / "all.jsonl")


def polars_chats(source: Path, target: Path) -> None:
    _unique_records(source, "messages").sink_ndjson(target / "all.jsonl")


def polars_gzip(source: Path, target: Path) -> None:
    _unique_records(source).sink_ndjson(target / "all.jsonl.gz", compression="gzip")


def polars_zstd(source: Path, target: Path) -> None:
    _unique_records(source).sink_ndjson(target / "all.jsonl.zst", compression="zstd")


def polars_parquet(source: Path, target: Path) -> None:
    _unique_records(source).sink_parquet(target / "all.parquet", compression="zstd")


def loop_records(source: Path, target: Path) -> None:
    from orjson import loads
    from xxhash import xxh3_128_digest

    seen = set()
    for path in sorted(source.iterdir()):
        with open(path, "rb", 1 << 20) as lines, open(target / path.name, "wb", 1 << 20) as out:
            for line in lines:
                digest = xxh3_128_digest(loads(line)["text"].encode())
                if digest not in seen:
                    seen.add(digest)
                    out.write(line)


def loop_paragraphs(source: Path, target: Path) -> None:
    from orjson import OPT_APPEND_NEWLINE, dumps, loads

    seen: set[str] = set()
    for path in sorted(source.iterdir()):
        with open(path, "rb", 1 << 20) as lines, open(target / path.name, "wb", 1 << 20) as out:
            for line in lines:
                record = loads(line)
                before = record["text"].split("\n")
                left = [p for p in before if p not in seen or len(p.split(maxsplit=4)) < 5]
                seen.update(before)
                if len(left) == len(before):
                    out.write(line)
                elif (text := "\n".join(left)).strip():
                    out.write(dumps(record | {"text": text}, option=OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir()
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
