"""js/maybeset.js applies updates and confirms matches as Python does."""

import random
from base64 import b64encode

import pytest
from blocklist.test_confirmation import BAD_REPLIES, hash_of, prefix_of
from blocklist.test_updates import GOLDEN, GOLDEN_ANSWERS, URLS, history, rich_update
from fuzz.structures import resealed
from support import containers

import maybeset as ms
from maybeset import Blocklist

pytestmark = pytest.mark.system

BASE, UPDATE, UPDATED = (
    (GOLDEN / f"blocklist{ending}.mset").read_bytes() for ending in (".v2", "-update", ".v3")
)


def case(base, update, urls=()):
    return {"base": b64encode(base).decode(), "update": b64encode(update).decode(), "urls": [*urls]}


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    folder, cases, expected = tmp_path_factory.mktemp("histories"), [], []
    for seed in range(200):
        for update, fresh in history(seed, folder):
            cases.append(case((folder / "base.mset").read_bytes(), update.to_bytes(), URLS))
            expected.append([fresh.estimated_count, None, list(map(fresh.match, URLS))])
    return cases, expected


def test_200_histories_give_the_answers_of_a_new_build(call, histories):
    cases, expected = histories
    assert call("askUpdated", cases=cases) == expected


def test_the_golden_files(call, ask):
    expected = list(GOLDEN_ANSWERS.values())
    answers = call("askUpdated", cases=[case(BASE, UPDATE, GOLDEN_ANSWERS)])
    assert answers == [[5, "2026-01-31", expected]]
    assert ask([UPDATED], GOLDEN_ANSWERS, "match") == [expected]


def test_false_positives_are_those_of_python(call, tmp_path):
    update, urls = rich_update(tmp_path)
    cases = [case((tmp_path / "base").read_bytes(), update.to_bytes(), urls)]
    updated = Blocklist.load(tmp_path / "base", update=update)
    assert call("askUpdated", cases=cases)[0][2] == list(map(updated.match, urls))


def test_a_wrong_or_damaged_update_is_refused(call):
    description, sections = containers.split(UPDATE)
    description["params"]["version"] = 2
    reasons = {
        ((GOLDEN / "blocklist.mset").read_bytes(), UPDATE): "IncompatibleError: the update is for",
        (UPDATE, BASE): "kinds are blocklist-update and blocklist",
        (UPDATED, UPDATE): "has an update already",
        (BASE, containers.join(description, sections)): "update has version 2",
        (BASE, UPDATE[:-1]): "CorruptFileError",
        (BASE, UPDATE[:-1] + b"\1"): "CorruptFileError",
        (BASE, b""): "CorruptFileError",
    }
    answers = call("askUpdated", cases=[case(*files) for files in reasons])
    for answer, reason in zip(answers, reasons.values(), strict=True):
        assert reason in answer


def test_updates_that_lie_under_valid_checksums(call):
    """Each is refused by name or answers, and then as in Python if Python reads it too."""
    rng, urls, compared = random.Random(0), list(GOLDEN_ANSWERS), 0
    updates = [resealed(rng, UPDATE) for _ in range(300)]
    answers = call("askUpdated", cases=[case(BASE, update, urls) for update in updates])
    for update, answer in zip(updates, answers, strict=True):
        if isinstance(answer, str):
            assert answer.startswith(("CorruptFileError", "IncompatibleError"))
            continue
        try:
            updated = Blocklist.load(GOLDEN / "blocklist.v2.mset", update=ms.from_bytes(update))
        except ms.MaybesetError:
            continue
        assert answer[2] == list(map(updated.match, urls))
        compared += 1
    assert compared > 20


def test_confirming_sends_the_prefixes_that_python_sends(call):
    listed = ["evil.example", "a.example/x?y", "é@mail.example"]
    replies, sent = {prefix_of(entry): ["0" * 64, hash_of(entry)] for entry in listed}, []
    confirm = Blocklist.confirm_by_prefix(lambda p: sent.append(p) or replies.get(p, []))
    small = Blocklist.build(entries=listed, error_rate=0.9, confirm=confirm)
    urls = [*listed, "words", *(f"o{n}.example/reset?token={n}" for n in range(100))]
    expected = list(map(small.match, urls))
    assert expected == [*listed, Blocklist.UNPARSABLE] + [None] * 100 and len(sent) > 10
    file = b64encode(small.to_bytes()).decode()
    found = call("confirmEach", file=file, urls=urls, replies=replies, otherwise=[])
    assert found == {"answers": expected, "sent": sent}


def test_a_bad_reply_clears_nothing(call):
    urls = [f"e{n}.example" for n in range(len(BAD_REPLIES) + 1)]
    file = b64encode(Blocklist.build(entries=urls).to_bytes()).decode()
    replies = dict(zip(map(prefix_of, urls[1:]), BAD_REPLIES, strict=True))
    found = call("confirmEach", file=file, urls=urls, replies=replies, otherwise=None)
    assert set(found["answers"]) == {
        "TypeError: the server's reply is not a list of SHA-256 hashes"
    }
