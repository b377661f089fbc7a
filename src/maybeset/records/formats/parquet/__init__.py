"""Parquet: its footer and pages, and reading and writing it in bounded memory."""
