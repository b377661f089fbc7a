"""How many rows of a Parquet row group may be decoded at once, however far they expand."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from maybeset.records.contract import MOST_RECORD_BYTES
from maybeset.records.formats.buffers import BLOCK_BYTES

_MOST_ROWS, _MOST_READ_BYTES = 1024, 16 << 20
# A page is unpacked whole. Text packs about 4 to 1, and gzip cannot pass 1,032 to 1.
_MOST_RATIO = 500
_VALUE_BYTES = 8


def rows_per_read(stored: Any, metadata: Any, group: int) -> int:
    """Raises ArrowInvalid for a decompression bomb, without unpacking it."""
    about = metadata.row_group(group)
    rows, limit = max(about.num_rows, 1), f"{MOST_RECORD_BYTES >> 20} MiB"
    chunks = list(map(about.column, range(about.num_columns)))
    for chunk in chunks:
        packed, unpacked = chunk.total_compressed_size, chunk.total_uncompressed_size
        if unpacked > max(MOST_RECORD_BYTES, _MOST_RATIO * packed):
            raise pa.ArrowInvalid(
                f"{packed:,} bytes of column {chunk.path_in_schema} unpack to {unpacked:,}, past "
                f"the limit of {limit} and {_MOST_RATIO} to 1; write smaller row groups"
            )
    row_bytes = max(about.total_byte_size, _VALUE_BYTES * sum(c.num_values for c in chunks)) // rows
    step = min(BLOCK_BYTES // 4 // (row_bytes + 1), _MOST_ROWS)
    for chunk in chunks:
        # The footer counts a dictionary's value once, though every row may hold it.
        if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
            most_bytes = chunk.total_uncompressed_size * (copies := chunk.num_values // rows)
            if max(step, 1) * most_bytes > MOST_RECORD_BYTES:
                longest = _longest_entry(stored, metadata, group, chunk.path_in_schema)
                step = min(step, _MOST_READ_BYTES // (longest * copies + 1))
                row_bytes = max(row_bytes, longest)
    if row_bytes > MOST_RECORD_BYTES:
        raise pa.ArrowInvalid(f"a row is longer than the limit of {limit}")
    return max(step, 1)


def _longest_entry(stored: Any, metadata: Any, group: int, path: str) -> int:
    """A column's first row comes with its whole dictionary."""
    file = pq.ParquetFile(
        stored, metadata=metadata, read_dictionary=[path], buffer_size=1 << 16, pre_buffer=False
    )
    first = next(file.iter_batches(1, [group], [path], use_threads=False), None)
    column = first.column(0) if first and first.num_columns else pa.nulls(0)
    while column.type.num_fields:
        column = column.field(0) if pa.types.is_struct(column.type) else column.values
    if not pa.types.is_dictionary(column.type):
        return 0
    return int(pc.max(pc.binary_length(column.dictionary)).as_py() or 0)
