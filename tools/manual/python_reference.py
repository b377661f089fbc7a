"""The reference of the Python API, as Markdown: a page for each public class and function.

It imports the package, since some signatures and docstrings are built at import.
"""

import ast
import inspect
import re
import textwrap
from functools import cache
from importlib import import_module
from itertools import pairwise

from maybeset.corpus.steps.step import Step

MODULES = [
    "maybeset",
    "maybeset.steps",
    "maybeset.integrations.redis",
    "maybeset.integrations.redis.asyncio",
    "maybeset.integrations.parquet",
    "maybeset.integrations.scrapy",
    "maybeset.integrations.langchain",
    "maybeset.integrations.ray",
    "maybeset.integrations.guava",
    "maybeset.integrations.spark",
]
# Types that users get from other calls, and never import or construct.
RESULTS = {
    "GateStats": "maybeset.gate.lookups",
    "Hitter": "maybeset.sketches.top_k",
    "IndexReport": "maybeset.integrations.parquet.indexing",
    "ListReport": "maybeset.blocklist.list_report",
    "OwnerFilter": "maybeset.integrations.redis.filter_map",
    "Progress": "maybeset.corpus.job",
    "Report": "maybeset.corpus.totals",
    "SeenSetStats": "maybeset.lsm.transactions",
    "Sizing": "maybeset.planning",
    "StoredRun": "maybeset.corpus.state.undo",
    "Textbook": "maybeset.planning",
}
OPERATORS = {
    "__contains__": "key in self",
    "__len__": "len(self)",
    "__getitem__": "self[key]",
    "__delitem__": "del self[key]",
    "__eq__": "self == other",
    "__or__": "self | other",
    "__and__": "self & other",
}
# The sections of a docstring that list names, and the heading of each one's first column.
_TABLES = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Raises"}
_SECTION = re.compile(
    r"(?m)^(Args|Attributes|Returns|Yields|Raises|Examples?):\n((?:(?: {4}.*)?\n)+)"
)
_SIGNATURE_COLUMNS = 80


@cache
def public_names():
    """Maps each module, and "Results", to its public classes and functions by name."""
    results = {name: getattr(import_module(module), name) for name, module in RESULTS.items()}
    return {module: _exported(import_module(module)) for module in MODULES} | {"Results": results}


def _exported(module):
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if name[0] != "_" and getattr(value, "__module__", None) == module.__name__
    ]
    return {name: getattr(module, name) for name in sorted(names, key=str.lower)}


def _members(cls):
    """The public methods and properties that a class has from maybeset, inherited ones too."""
    found = {}
    for name in [*(each for each in dir(cls) if each[0] != "_"), *OPERATORS]:
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        member = vars(owner).get(name)
        is_ours = owner.__module__.startswith("maybeset")
        if is_ours and (inspect.isroutine(member) or isinstance(member, property)):
            found[name] = getattr(cls, name)
    return found


def _uri(module, name):
    return f"api/{module}.{name}.md"


def navigation():
    return [
        {module.removeprefix("maybeset."): [{name: _uri(module, name)} for name in names]}
        for module, names in public_names().items()
    ]


def class_pages():
    """Maps each class's name to its page. Of two with one name, the first module's counts."""
    return {
        name: _uri(module, name)
        for module, names in reversed(public_names().items())
        for name, value in names.items()
        if inspect.isclass(value)
    }


def index():
    lines = []
    for module, names in public_names().items():
        lines += ["", f"## {module}", "", "| Name | Summary |", "|---|---|"]
        for name, value in names.items():
            summary = " ".join(inspect.getdoc(value).split("\n\n")[0].split())
            lines.append(f"| [`{name}`](../{_uri(module, name)}) | {summary} |")
    return "\n".join(lines)


def pages():
    """Yields the address and the Markdown of each page."""
    for module, names in public_names().items():
        for name, value in names.items():
            if module in MODULES:
                parts = [f"# {name}", f"`from {module} import {name}`", *_described(name, value)]
            else:
                parts = [f"# {name}", *_docstring(value)]
            # A step's members are for the pipeline that runs it.
            if inspect.isclass(value) and not issubclass(value, Step):
                parts += _contents(value)
            yield _uri(module, name), "\n\n".join(parts)


def _contents(cls):
    """Yields the parts that describe a class's attributes, and then its other members."""
    if attributes := dict(_attributes(cls)):
        yield _table("Attribute", attributes.items())
    for name, member in _members(cls).items():
        if name in OPERATORS:
            yield from [f"## `{OPERATORS[name]}`", *_docstring(member)]
        else:
            yield from [f"## {name}", *_described(f"{cls.__name__}.{name}", member)]


def _attributes(cls):
    """Yields each public attribute with the string below it, which only the source has.

    The fields of a named tuple or a typed dict are yielded also without such a string.
    """
    if not (inspect.isclass(cls) and re.match(r"maybeset\.(?!_native)", cls.__module__)):
        return
    [source] = ast.parse(inspect.getsource(cls)).body
    for base in source.bases:  # A typed dict does not keep its bases.
        yield from _attributes(getattr(inspect.getmodule(cls), ast.unparse(base), None))
    for statement, below in pairwise([*source.body, None]):
        match statement, below:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(meaning))),
            ) if name[0] != "_":
                yield name, meaning
            case ast.AnnAssign(ast.Name(name), annotation), _ if issubclass(cls, tuple | dict):
                yield name, f"`{ast.unparse(annotation)}`"


def _table(heading, entries):
    rows = [f"| `{name}` | {' '.join(meaning.split())} |" for name, meaning in entries]
    return "\n".join([f"| {heading} | |", "|---|---|", *rows])


def _described(name, value):
    signature = _signature(name, value)
    return [f"```python\n{signature}\n```"] * bool(signature) + list(_docstring(value))


def _signature(name, value):
    if isinstance(value, property):
        return name + _annotated(": ", inspect.signature(value.fget).return_annotation)
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
    if inspect.isclass(value) and "Args:" not in _text(value):
        return ""  # Users get it from a method, such as `open`.
    try:
        signature = inspect.signature(value)
    except ValueError:  # Some native types have none.
        return ""
    parameters = []
    for each in signature.parameters.values():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.kind == each.KEYWORD_ONLY and not any(text[0] == "*" for text in parameters):
            parameters.append("*")
        if each.name != "self":
            parameters.append(
                stars + each.name + _annotated(": ", each.annotation) + _default(each)
            )
    start = f"{'async ' * inspect.iscoroutinefunction(value)}{name}("
    end = ")" if inspect.isclass(value) else ")" + _annotated(" -> ", signature.return_annotation)
    if len(line := start + ", ".join(parameters) + end) <= _SIGNATURE_COLUMNS:
        return line
    return "\n".join([start, *(f"    {text}," for text in parameters), end])


def _annotated(mark, annotation):
    """A type after its mark, with `Key` for the types of keys and no names of modules."""
    if annotation is inspect.Signature.empty:
        return ""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('(.*?)'\)", r"\1", text)
    text = re.sub(r"(?:numpy\.)?ndarray\[tuple\[.*?\], .*?dtype\[(.*?)\]\]", r"NDArray[\1]", text)
    text = re.sub(r"'?str \| bytes \| bytearray .*?tuple\[Key, \.\.\.\]'?", "Key", text)
    return mark + re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)|~", "", text)


def _default(parameter):
    if (value := parameter.default) is parameter.empty:
        return ""
    return f" = {value.__module__}.{value.__name__}" if callable(value) else f" = {value!r}"


def _text(value):
    """The docstring. A class's includes its constructor's."""
    text = inspect.getdoc(value) or ""
    if not inspect.isclass(value):
        return text
    constructor = inspect.cleandoc(value.__init__.__doc__ or "")
    return f"{text}\n\n{constructor}" if "Args:" in constructor else text


def _docstring(value):
    """Yields the paragraphs and tables of a docstring in Google's style."""
    prose, *rest = _SECTION.split(_text(value) + "\n")
    yield prose
    for title, body, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        body = textwrap.dedent(body).strip()
        if title in _TABLES:
            entries = (each.partition(":")[::2] for each in re.split(r"\n(?=\S)", body))
            yield _table(_TABLES[title], entries)
        elif title.startswith("Example"):
            yield re.sub(r"(?m)^>>>.*(?:\n.+)*", r"```pycon\n\g<0>\n```", body)
        else:
            yield f"**{title}:** {body}"
        yield after
