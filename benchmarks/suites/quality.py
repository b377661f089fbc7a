"""Quality on public data.

`LABELLED=FOLDER` names a folder with two others. `benchmarks/` has GSM8K and HumanEval (OpenAI),
three tasks of BIG-Bench Hard (Suzgun et al.) and two subjects of MMLU (Hendrycks et al.), as they
ship. `citations/` has the duplicate groups that CoLRev-Environment/bib-dedupe publishes from two
studies. Settings are the defaults unless a row names others. Each item is put into three prompts:
with options labelled `A.`; wrapped, after two examples and with options labelled `1)`; and as a
chat, with `(a)`. Such a row is met only if `too_short` accounts for every miss.
`more_benchmarks/` has XQuAD in English and Thai (DeepMind) and MBPP (Google), as they ship too.

For `--rephrased`, `rephrased/` has test items that a model rewrote (Yang et al.,
lm-sys/llm-decontaminator) and MMLU's validation split, and `more_benchmarks/` a third subject of
MMLU. GSM8K, HumanEval and the three subjects are given together. The rule was fitted on every other
rewritten item, and on the three sets of further removals. An item is found if it is the best match.
"""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row
from benchmarks.quality import citations, leaks, rephrased, sentences, shapes


def run(bench: Bench) -> Iterator[Row]:
    if bench.labelled:
        yield from leaks.rows(bench, bench.labelled)
        yield from shapes.rows(bench, bench.labelled)
        yield from rephrased.rows(bench, bench.labelled)
        yield from citations.rows(bench, bench.labelled)
    yield from sentences.rows(bench)
