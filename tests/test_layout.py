"""The source is laid out as docs/architecture.md draws it."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src/maybeset"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")
}
# From the bottom up. A module may import its own package, and those on earlier lines.
LAYERS = """
    _native errors __version__ core.__init__
    storage.cgroups
    storage.system core.keys core.secret core.lock
    core.arguments
    storage
    core.nulls execution core.structure
    core.shareable
    core.clocked
    filters sketches core.loading records
    planning lsm gate blocklist filter_files
    corpus.hits corpus.rule_versions corpus.option_docs
    corpus.verdicts corpus.totals
    corpus.state
    corpus.steps
    steps
    corpus.options corpus.job corpus.sizing
    corpus.output
    corpus.report
    corpus.run
    corpus.in_memory corpus.pipeline_file
    corpus.pipeline
    corpus.api corpus.deduper corpus.frames
    integrations
    cli
    __init__ __main__ secret corpus.__init__
"""
HEIGHTS = {name: at for at, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def package_of(module):
    parts = module.split(".")
    is_apart = parts[0] in ("core", "corpus") or ".".join(parts[:2]) in HEIGHTS
    return ".".join(parts[: 2 if is_apart else 1])


@pytest.mark.parametrize("package", sorted(set(map(package_of, MODULES))))
def test_imports_run_downwards(package):
    imports = {
        (module, package_of(f"{node.module}.{alias.name}".removeprefix("maybeset.")))
        for module, path in MODULES.items()
        if package_of(module) == package
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if node.module.split(".")[0] == "maybeset"
    }
    height = HEIGHTS[package]
    assert [(a, b) for a, b in imports if b != package and HEIGHTS[b] >= height] == []
