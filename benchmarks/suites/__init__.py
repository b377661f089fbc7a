"""Each module is a suite: a docstring with a title line and the method, and `run(bench)`, which
yields `Row`s. Both go into docs/performance.md."""
