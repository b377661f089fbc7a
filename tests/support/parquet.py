import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from maybeset.integrations.parquet.search import Search

_database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def sql(query, *parameters):
    return _database.execute(query, parameters).fetchall()


def duckdb_rows(folder, condition, selected="*"):
    source = f"read_parquet('{folder}/**/*.parquet', union_by_name = true)"
    found = _database.sql(f"SELECT {selected} FROM {source} WHERE {condition}")
    return found.to_arrow_table().to_pylist()


def write(path, columns, filtered=None, **options):
    """`filtered` names a column that gets a Bloom filter."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if filtered:
        options["bloom_filter_options"] = {filtered: {"ndv": 200, "fpp": 1e-4}}
    pq.write_table(pa.table(columns), path, **options)
    return path


def search(paths, column, keys, **options):
    """The rows as dictionaries, and what was read to find them."""
    running = Search(column, keys, **options)
    return running.run(paths).to_pylist(), running.counts
