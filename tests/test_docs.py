"""The manual's examples print what they show, and its site works with no outside host."""

import doctest
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import pytest
from support import redis_server, transcripts
from support.javascript import chromium

import maybeset as ms

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pages_with_examples():
    for page in PAGES:
        if transcripts.has_examples(text := page.read_text()):
            marks = [pytest.mark.system] * transcripts.needs_redis(text)
            yield pytest.param(page, marks=marks, id=str(page.relative_to(ROOT)).split("docs/")[-1])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples_run(page):
    command = [sys.executable, transcripts.__file__, page]
    with ExitStack() as servers:
        if transcripts.needs_redis(page.read_text()):
            port = servers.enter_context(redis_server.server())
            command += ["--redis-port", str(port)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_wrong_output_fails_and_can_be_rewritten(tmp_path):
    right = "```console\n$ echo 7\n7\n```\n```pycon\n>>> 3 + 4\n7\n```\n"
    (page := tmp_path / "page.md").write_text(right.replace("\n7\n", "\n8\n"))
    done = subprocess.run([sys.executable, transcripts.__file__, "--write", page])
    assert done.returncode == 1 and page.read_text() == right


def modules_with_examples():
    package = Path(ms.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if ">>> " in path.read_text():
            parts = path.relative_to(package.parent).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS)
    assert attempted and not failed


@pytest.mark.system
def test_the_site_can_be_searched_and_asks_no_other_host(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with chromium(tmp_path) as browser:
        for page in "index.html", "api/maybeset.SeenSet.html", "reference/commands.html?q=rollback":
            browser.open(f"{browser.origin}/{page}")
            asked = browser.evaluate("performance.getEntriesByType('resource').map(r => r.name)")
            assert asked and all(url.startswith(browser.origin) for url in asked)
        assert "--error-rate P" in browser.evaluate("document.body.textContent")
        browser.wait_for("document.querySelector('.md-search-result a[href*=\"SeenSet.html\"]')")
