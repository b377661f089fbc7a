"""Every public name says what it guarantees, takes, returns and raises."""

import inspect
import re
from importlib import import_module

# Each module's public names, where its `__all__` does not list them. They include the types that
# users get as results.
MORE_NAMES = {
    "maybeset": [],
    "maybeset.gate.lookups": ["GateStats"],
    "maybeset.integrations.guava": ["GuavaBloomFilter"],
    "maybeset.integrations.langchain": ["GatedStore"],
    "maybeset.integrations.parquet": [],
    "maybeset.integrations.parquet.indexing": ["IndexReport"],
    "maybeset.integrations.ray": [],
    "maybeset.integrations.redis": [],
    "maybeset.integrations.redis.async_filter_map": ["OwnerFilter"],
    "maybeset.integrations.redis.asyncio": [],
    "maybeset.integrations.redis.filter_map": ["OwnerFilter"],
    "maybeset.integrations.scrapy": ["DupeFilter"],
    "maybeset.integrations.spark": ["SparkBloomFilter"],
    "maybeset.planning": ["Sizing", "Textbook"],
    "maybeset.sketches.top_k": ["Hitter"],
    "maybeset.steps": [],
}
# Users get these from other calls, so their constructors' arguments are not public.
NOT_CONSTRUCTED = {"GateStats", "IndexReport", "OwnerFilter", "Sizing"}


def is_ours(thing):
    owner = getattr(thing, "__objclass__", thing)
    return getattr(owner, "__module__", "").startswith("maybeset")


def public_names():
    """Yields each public class, function, method and property with its dotted name."""
    for module_name, more in MORE_NAMES.items():
        module = import_module(module_name)
        for name in [*getattr(module, "__all__", []), *more]:
            thing = getattr(module, name)
            yield f"{module_name}.{name}", thing
            # A step's members are for the pipeline that runs it.
            has_members = inspect.isclass(thing) and module_name != "maybeset.steps"
            for member_name, member in inspect.getmembers(thing) if has_members else ():
                function = member.fget if isinstance(member, property) else member
                if not member_name.startswith("_") and callable(function) and is_ours(function):
                    yield f"{module_name}.{name}.{member_name}", member


PUBLIC = dict(public_names())


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", docstring, re.MULTILINE)
    return found[1] if found else ""


def parameters(thing):
    if inspect.isclass(thing):
        if not is_ours(thing.__init__) or thing.__name__ in NOT_CONSTRUCTED:
            return []
        thing = thing.__init__
    return [
        name
        for name, parameter in inspect.signature(thing).parameters.items()
        if name != "self"
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def faults(thing):
    """Yields what the docstring lacks. A property needs only its first sentence."""
    docstring = inspect.cleandoc(thing.__doc__ or "")
    if inspect.isclass(thing) and "Args:" not in docstring and is_ours(thing.__init__):
        docstring += "\n\n" + inspect.cleandoc(thing.__init__.__doc__ or "")
    summary = docstring.partition("\n\n")[0]
    if len(summary.split()) < 3 or not summary.endswith("."):
        yield "it does not begin with a sentence"
    if isinstance(thing, property):
        return
    described = re.findall(r"^    (\w+): ", section(docstring, "Args"), re.MULTILINE)
    if described != parameters(thing):
        yield f"Args has {described}, not {parameters(thing)}"
    if parameters(thing) and not section(docstring, "Raises"):
        yield "it has no Raises"
    result = None if inspect.isclass(thing) else getattr(thing, "__annotations__", {}).get("return")
    if result and not section(docstring, "(?:Returns|Yields)"):
        yield "it has no Returns"


def test_every_public_name_has_a_full_docstring():
    assert {"maybeset.BloomFilter.add", "maybeset.SeenSet.stats", "maybeset.load"} <= set(PUBLIC)
    assert [f"{name}: {fault}" for name, thing in PUBLIC.items() for fault in faults(thing)] == []


def test_the_main_names_have_an_example():
    main = [name for name in PUBLIC if re.fullmatch(r"maybeset\.\w+(?<!Error)(?<!Update)", name)]
    examples = {name: section(inspect.getdoc(PUBLIC[name]), "Example") for name in main}
    assert [name for name, example in examples.items() if ">>> " not in example] == []
