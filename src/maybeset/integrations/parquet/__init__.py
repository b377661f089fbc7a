"""Looks rows up in Parquet files, and reads only the row groups that may hold them."""

from maybeset.integrations.parquet.indexing import index
from maybeset.integrations.parquet.search import find

__all__ = ["find", "index"]
