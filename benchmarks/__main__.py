"""Runs benchmark suites, prints their tables, and can put them into docs/performance.md."""

import argparse
import compileall
import inspect
import pkgutil
import re
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import data, headlines, suites
from benchmarks.harness import Bench, Row

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/performance.md"
TABLE_HEAD = "| Work | maybeset | Beside | Result | Target |\n|---|---|---|---|---|"


def table_line(row: Row) -> str:
    target = row.target + (" **missed**" if row.met is not None and not row.met else "")
    cells = (row.work, row.ours, row.peer, row.result, target)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def run_suite(name: str, folder: Path, corpus: Path, labelled: Path | None) -> str:
    suite = import_module(f"{suites.__name__}.{name}")
    title, _, method = inspect.cleandoc(suite.__doc__ or name).partition("\n\n")
    lines = [
        f"## {title.removesuffix('.')}\n",
        f"`make bench SUITES={name}`. {method}\n",
        TABLE_HEAD,
    ]
    print("", *lines, sep="\n", flush=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for row in suite.run(Bench(folder, Path(scratch), corpus, labelled)):
            lines.append(table_line(row))
            print(lines[-1], flush=True)
    return "\n".join(lines)


def write_section(name: str, section: str) -> None:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    marked = f"{start}\n{section}\n{end}"
    page, found = re.subn(f"(?s){start}.*?{end}", lambda _: marked, PAGE.read_text())
    PAGE.write_text(page if found else f"{page}\n{marked}\n")


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default all: {', '.join(known)}")
    parser.add_argument("--data", type=Path, default=ROOT / "build/bench", help="for inputs")
    parser.add_argument("--corpus", type=Path, help="JSON Lines files; by default synthetic text")
    parser.add_argument("--labelled", type=Path, help="public data for the suite quality")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(known):
        parser.error(f"no such suite: {', '.join(unknown)}")
    # As pip does when it installs, or each run would compile the source again.
    compileall.compile_dir(ROOT / "src", quiet=1)
    folder = options.data.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    corpus = (options.corpus or data.synthetic_corpus(folder)).resolve()
    for name in options.suites or known:
        section = run_suite(name, folder, corpus, options.labelled)
        if options.write:
            write_section(name, section)
    if options.write:
        PAGE.with_name("headlines.svg").write_text(headlines.draw(PAGE.read_text()))


if __name__ == "__main__":
    main()
