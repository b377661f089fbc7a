"""The steps of a `maybeset.Pipeline`."""

from maybeset.corpus.option_docs import document_inherited_options
from maybeset.corpus.steps.decontaminate import Decontaminate
from maybeset.corpus.steps.exact import Exact
from maybeset.corpus.steps.near import Near
from maybeset.corpus.steps.repeated_lines import Ngram, Paragraph
from maybeset.corpus.steps.substring import Substring

__all__ = ["Decontaminate", "Exact", "Near", "Ngram", "Paragraph", "Substring"]

for _name in __all__:
    document_inherited_options(globals()[_name])
