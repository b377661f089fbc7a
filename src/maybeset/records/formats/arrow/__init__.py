"""Arrow IPC files, and the work on record batches that Parquet shares with them."""
