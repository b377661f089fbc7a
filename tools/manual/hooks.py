"""MkDocs hooks that add to docs/ what lives elsewhere in the repository.

The Markdown is written to be read in a checkout too, so its links name real files, such as
`../examples/cdn_cache.py`. Each such file becomes a page, and the link is pointed at that page.
"""

import posixpath
import re
from pathlib import Path

import command_reference
import python_reference
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
ROOT_PAGES = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}
GENERATED = "<!-- make docs puts the generated reference here -->"

_FENCED = r"(?ms:^```.*?^```)"
_LINK = re.compile(rf'{_FENCED}|`[^`\n]*`|(?P<opening>\]\(|src=")(?P<path>[^)#":\s]+)(?=[)#"])')
_NAME = re.compile(rf"{_FENCED}|(?m:^#.*)|\[[^]]*\]\(|`(?:ms\.)?(?P<name>[^`\n]*)`")


def on_config(config):
    config.nav[-1]["Python API"] += python_reference.navigation()


def on_files(files, config):
    def add(uri, content, inclusion=InclusionLevel.INCLUDED):
        files.append(File.generated(config, uri, content=content, inclusion=inclusion))

    for uri, name in ROOT_PAGES.items():
        add(uri, (ROOT / name).read_text())
    linked = {
        _repository_path(page.src_uri, link["path"])
        for page in files.documentation_pages()
        for link in _LINK.finditer(page.content_string)
        if link["path"]
    }
    for path in sorted(linked):
        if _site_uri(path).startswith("source/") and (ROOT / path).exists():
            add(_site_uri(path), _listing(path), InclusionLevel.NOT_IN_NAV)
    for uri, markdown in python_reference.pages():
        add(uri, markdown)


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri.startswith(("source/", "api/")):
        return markdown
    markdown = _link_names(_redirect_links(markdown, uri), uri)
    if uri == "reference/commands.md":
        markdown = markdown.replace(GENERATED, command_reference.markdown())
    elif uri == "reference/api.md":
        markdown = markdown.replace(GENERATED, python_reference.index())
    return _unescape_pipes(markdown)


def _repository_path(uri, link):
    """The file that a link on the page `uri` names, from the repository's root."""
    folder = posixpath.dirname(ROOT_PAGES.get(uri, f"docs/{uri}"))
    return posixpath.normpath(posixpath.join(folder, link))


def _site_uri(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return {name: uri for uri, name in ROOT_PAGES.items()}.get(path, f"source/{path}.md")


def _relative(target, uri):
    return posixpath.relpath(target, posixpath.dirname(uri) or ".")


def _redirect_links(markdown, uri):
    def redirect(link):
        if not link["path"]:
            return link[0]
        return link["opening"] + _relative(_site_uri(_repository_path(uri, link["path"])), uri)

    return _LINK.sub(redirect, markdown)


def _link_names(markdown, uri):
    """Links the first mention of each public class to its page."""
    unlinked = python_reference.class_pages()

    def link(mention):
        target = unlinked.pop(mention["name"], None)
        return f"[{mention[0]}]({_relative(target, uri)})" if target else mention[0]

    return _NAME.sub(link, markdown)


def _unescape_pipes(markdown):
    """GitHub needs `\\|` in a table's code, where Python-Markdown would show the backslash."""

    def in_row(row):
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"(?m)^\|.*", in_row, markdown)


def _listing(path):
    """A page that shows a file, or the files of a folder."""
    target = ROOT / path
    parts = ["---\nsearch:\n  exclude: true\n---", f"# {path}"]
    for file in sorted(target.rglob("*")) if target.is_dir() else [target]:
        if file.is_file():
            parts += [f"## {file.relative_to(target)}"] * (file != target)
            parts.append(f"````{file.suffix[1:]}\n{file.read_text()}\n````")
    return "\n\n".join(parts)
