from base64 import b64encode
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from support import javascript

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def chromium():
    with javascript.chromium(ROOT) as tab:
        yield tab


@pytest.fixture(params=["node", "chromium"])
def call(request):
    """`call(function, **arguments)` runs a function of asking.mjs, in each engine."""
    engine = (
        javascript.Node(ROOT) if request.param == "node" else request.getfixturevalue("chromium")
    )
    return lambda function, **arguments: engine.call(
        "tests/browser/asking.mjs", function, arguments
    )


def encoded(key):
    match key:
        case tuple():
            return list(map(encoded, key))
        case bytes():
            return {"bytes": b64encode(key).decode()}
        case int() if abs(key) >= 2**53:
            return {"integer": f"{Decimal(key):f}"}  # `str` has a limit of digits.
        case UUID():
            return str(key)
    return key


@pytest.fixture
def ask(call):
    """For each file's bytes: a list of JavaScript's answers, or its error as text."""

    def ask(files, keys, method="has"):
        files = [b64encode(file).decode() for file in files]
        return call("ask", files=files, keys=list(map(encoded, keys)), method=method)

    return ask
