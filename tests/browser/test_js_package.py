"""The package as docs/browser.md has a user install it, and its types."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from blocklist.test_confirmation import example_server

import maybeset as ms

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
MANIFEST = json.loads((ROOT / "js/package.json").read_text())
EXAMPLES = re.findall(r"(?ms)^```js\n(.*?)^```", (ROOT / "docs/browser.md").read_text())
FETCH_FILES = 'const fetch = async (n) => new Response((await import("fs")).readFileSync(n));\n'


@pytest.fixture
def project(tmp_path):
    """A folder with the package's listed files, installed and also copied, and the docs' list."""
    (installed := tmp_path / "node_modules/maybeset").mkdir(parents=True)
    for name in [*MANIFEST["files"], "package.json"]:
        shutil.copy(ROOT / "js" / name, installed)
    shutil.copy(ROOT / "js/maybeset.js", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    ms.Blocklist.build(entries=["evil.example"]).save(tmp_path / "bad.mset")
    return tmp_path


def output_of(project, program):
    (project / "main.js").write_text(program)
    done = subprocess.run(["node", "main.js"], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_examples_print_what_they_say(project):
    for example in EXAMPLES[:2]:
        assert output_of(project, FETCH_FILES + example) == re.findall(r"(?m); // (.*)$", example)


def test_the_example_that_loads_an_update(project):
    ms.Blocklist.build_update(
        project / "bad.mset", entries=["new.example"], base_entries=["evil.example"]
    ).save(project / "update.mset")
    program = f'import {{ load }} from "./maybeset.js";\n{FETCH_FILES}{EXAMPLES[2]}'
    assert output_of(project, program + 'console.log(current.has("new.example"))') == ["true"]


def test_the_example_that_asks_the_example_server(project):
    (project / "feed.txt").write_text("evil.example")
    ms.Blocklist.build(project / "feed.txt", error_rate=0.5).save(project / "small.mset")
    with example_server(project / "feed.txt") as (origin, _):
        program = f"""
            const fetch = (path) => globalThis.fetch("{origin}" + path);
            const {{ load }} = await import("./maybeset.js");
            const small = await load((await import("fs")).readFileSync("small.mset"));
            const clean = Array.from({{ length: 30 }}, (_, n) => `site${{n}}.example`);
            console.log(clean.some(small.has));
            for (const url of [...clean, "a.evil.example", "words"]) {{
              if (await isBlocked(small, url)) console.log(url);
            }}
        """
        assert output_of(project, EXAMPLES[3] + program) == ["true", "a.evil.example", "words"]


def test_the_types_declare_what_the_module_has(project):
    program = """
        import * as module from "maybeset";
        const blocklist = await module.load((await import("fs")).readFileSync("bad.mset"));
        console.log(Object.keys({ ...module, ...blocklist }).join("\\n"));
    """
    types = (ROOT / "js/maybeset.d.ts").read_text()
    declared = re.findall(r"(?m)^export (?:function|const|class) (\w+)", types)
    blocklist = re.search(r"(?s)interface Blocklist \{(.*?)\n\}", types)[1]
    declared += re.findall(r"(?m)^  (?:readonly )?(\w+)[(:]", blocklist)
    assert sorted(output_of(project, program)) == sorted(declared)


def test_it_has_the_version_of_the_library():
    assert f'\nversion = "{MANIFEST["version"]}"\n' in (ROOT / "pyproject.toml").read_text()
