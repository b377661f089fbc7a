"""One module for each way to judge a document."""

from typing import Literal, TypeAlias

# For type checkers and the command's help, which must not load the modes. registry.py lists them.
ModeName: TypeAlias = Literal["exact", "near", "paragraph", "ngram", "substring"]
WholeRecordModeName: TypeAlias = Literal["exact", "near"]
