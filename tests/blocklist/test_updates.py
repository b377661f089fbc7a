"""A base with its update answers as a new build does. Nothing here is fetched or resolved."""

import json
import pickle
import random
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from blocklist import test_adblock, test_matching
from support import containers
from support.cli import error_of, run

import maybeset as ms
from maybeset import Blocklist

GOLDEN = Path(__file__).parent.parent / "golden"
GOLDEN_ENTRIES = [
    *test_adblock.GOLDEN_ENTRIES[1:3],
    "*.zone.example CNAME .",
    "new.example",
    "spam@mail.example",
    "@@||ok.new.example^",
]
GOLDEN_ANSWERS = {
    "e.example/dl": None,
    "e.example/ads/b_1.gif": "||e.example/ads/b_*",
    "www.new.example": "new.example",
    "ok.new.example": None,
    "spam+x@mail.example": "spam@mail.example",
}
FORMS = [
    *("{}", "0.0.0.0 {}", "||*.{}^", "ann@{}", "{}/a/", "{}/a/b/", "{}/a/b", "{}/a/b?q"),
    *("||{}/a", "||{}/a/b^", "|https://{}/a/b|", "||{}^$important", "||{}^", "||{}^$badfilter"),
    *("@@||{}^", "@@||{}/a/b", "@@|https://{}/a/|", "@@||{}^$important"),
]
HOSTS = [f"{below}s{n}.example" for n in range(4) for below in ("", "w.", "x.w.")]
URLS = [host + path for host in HOSTS for path in ("", "/a/", "/a/b?q", "/A/b", "/a/b/c", "/z")]
URLS += [f"ann+x@{host}" for host in HOSTS]


def history(seed, folder):
    """Saves a base, and yields an update and a new build after each of three rounds of changes."""
    rng = random.Random(seed)

    def some_rules(forms):
        return [rng.choice(forms).format(rng.choice(HOSTS)) for _ in range(rng.randrange(16))]

    def allow_list():
        (folder / "allow").write_text("\n".join(some_rules(FORMS[:8])[: rng.randrange(3)]))
        return folder / "allow"

    # A base with few forms makes its updates bring new shapes.
    first = rules = ["always.example", *some_rules(rng.sample(FORMS, rng.randint(1, len(FORMS))))]
    Blocklist.build(entries=first, allow=allow_list()).save(folder / "base.mset")
    for _ in range(3):
        kept = rng.choice([0, 0.5, 0.9, 1])
        rules = ["always.example", *(r for r in rules if rng.random() < kept), *some_rules(FORMS)]
        new = {"entries": rules, "allow": allow_list()}
        update = Blocklist.build_update(folder / "base.mset", base_entries=first, **new)
        yield update, Blocklist.build(**new)


def test_200_histories_give_the_answers_of_a_new_build(tmp_path):
    blocked = 0
    for seed in range(200):
        for update, fresh in history(seed, tmp_path):
            updated = Blocklist.load(tmp_path / "base.mset", update=update)
            expected = list(map(fresh.match, URLS))
            assert list(map(updated.match, URLS)) == expected, seed
            assert updated.estimated_count == fresh.estimated_count
            blocked += sum(map(bool, expected))
    assert 0.2 < blocked / (600 * len(URLS)) < 0.8


def domains(name, count):
    return [f"{name}{n}.example" for n in range(count)]


@pytest.mark.parametrize("error_rate", [0.9, 0.01, 1e-12])
def test_no_listed_entry_passes_at_any_rate(tmp_path, error_rate):
    old = domains("e", 6000)
    new = old[500:] + domains("new", 500) + [f"{name}/page" for name in old[:500]]
    Blocklist.build(entries=old, error_rate=error_rate).save(tmp_path / "base")
    update = Blocklist.build_update(tmp_path / "base", entries=new, base_entries=old)
    updated = Blocklist.load(tmp_path / "base", update=update)
    assert (update.added_count, update.withdrawn_count) == (1000, 500)
    assert updated.contains_many(new).all()
    assert updated.contains_many(old[:500]).mean() <= error_rate


def rich_update(folder):
    """The base has one shape and a rate of 1/16, and its update brings 15 more shapes."""
    old = domains("e", 2000)
    new = old + [f"{'w.' * h}n.example{'/d' * d}/" for h in range(4) for d in range(4)]
    Blocklist.build(entries=old, error_rate=1 / 16).save(folder / "base")
    urls = [f"w.w.w.o{n}.example/d/d/d/x" for n in range(8000)]
    return Blocklist.build_update(folder / "base", entries=new, base_entries=old), urls


def test_new_shapes_raise_the_rate_by_a_tenth_at_most(tmp_path):
    update, urls = rich_update(tmp_path)
    updated = Blocklist.load(tmp_path / "base", update=update)
    assert 1 / 16 < updated.estimated_error_rate <= updated.error_rate == pytest.approx(1.1 / 16)
    assert (
        450 < updated.contains_many(urls).sum() < 600
    )  # 1/16 + 16/4096 give 530, give or take 22.


def test_an_update_holds_only_what_changed():
    rules = [f"||e.example/{'a' * n}" for n in range(1, 300)]
    rules += [f"@@||{name}^" for name in domains("ok", 300)]
    base = Blocklist.build(entries=rules)
    update = Blocklist.build_update(base, entries=rules[1:-1], base_entries=rules)
    assert len(update.to_bytes()) < 1000


def test_the_golden_files():
    base, update, both = (GOLDEN / f"blocklist{end}.mset" for end in (".v2", "-update", ".v3"))
    for updated in Blocklist.load(base, update=update, mmap=True), ms.load(both):
        assert {url: updated.match(url) for url in GOLDEN_ANSWERS} == GOLDEN_ANSWERS
        assert updated.to_bytes() == both.read_bytes()
    built = Blocklist.build_update(
        base,
        entries=GOLDEN_ENTRIES[::-1],
        base_entries=test_adblock.GOLDEN_ENTRIES,
        date=date(2026, 1, 31),
    )
    assert built.to_bytes() == update.read_bytes()
    assert built.base_checksum == base.read_bytes()[40:48][::-1].hex()
    assert built.new_base_bytes == len(
        Blocklist.build(entries=GOLDEN_ENTRIES, date="2026-01-31").to_bytes()
    )


def test_a_blocklist_of_version_1_can_be_a_base():
    old = test_matching.ENTRIES
    new = [*old[1:], "||e.example/dl^"]
    update = Blocklist.build_update(test_matching.GOLDEN, entries=new, base_entries=old)
    updated, fresh = (
        Blocklist.load(test_matching.GOLDEN, update=update),
        Blocklist.build(entries=new),
    )
    urls = ["e.example/dl", *(url for urls in test_matching.COVERED.values() for url in urls)]
    assert list(map(updated.match, urls)) == list(map(fresh.match, urls))


def test_copies_keep_the_update_and_a_later_one_replaces_it():
    updated = ms.load(GOLDEN / "blocklist.v3.mset")
    for each in updated.copy(), pickle.loads(pickle.dumps(updated)):
        assert each == updated and "new.example" in each and each.date == "2026-01-31"
    old = test_adblock.GOLDEN_ENTRIES
    undone = Blocklist.build_update(updated, entries=old, base_entries=old)
    for base in "blocklist.v2.mset", "blocklist.v3.mset":
        again = Blocklist.load(GOLDEN / base, update=pickle.loads(pickle.dumps(undone)))
        assert "new.example" not in again and "e.example/dl" in again and again.date is None


def test_other_lists_than_the_bases_are_refused_at_any_rate():
    old = domains("e", 300)
    base = Blocklist.build(entries=old, error_rate=0.5)
    false_match = next(name for name in domains("o", 99) if name in base)
    for wrong in old[1:], [*old, false_match], [*old[1:], false_match]:
        with pytest.raises(ms.IncompatibleError, match="not built from the given base lists"):
            Blocklist.build_update(base, entries=old, base_entries=wrong)
    with pytest.raises(ms.InputError, match=r"^in the base's lists: .* no usable entry"):
        Blocklist.build_update(base, entries=old)
    with pytest.raises(ms.InputError, match=r"^the lists hold no usable entry"):
        Blocklist.build_update(base, entries=["# a failed download"], base_entries=old)


def test_a_wrong_or_damaged_update_is_refused(tmp_path):
    base, update = GOLDEN / "blocklist.v2.mset", GOLDEN / "blocklist-update.mset"
    with pytest.raises(ms.IncompatibleError, match="is for the base with checksum"):
        Blocklist.load(GOLDEN / "blocklist.mset", update=update)
    with pytest.raises(ms.IncompatibleError, match="holds a blocklist, not a blocklist-update"):
        Blocklist.load(base, update=base)
    with pytest.raises(TypeError, match="cannot be checked alone"):
        assert "new.example" in ms.load(update)
    data = update.read_bytes()
    for at in range(0, len(data), 7):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            (tmp_path / "update").write_bytes(damaged)
            with pytest.raises(ms.CorruptFileError):
                Blocklist.load(base, update=tmp_path / "update")
    description, sections = containers.split(data)
    description["params"]["version"] = 2
    with pytest.raises(ms.IncompatibleError, match="upgrade maybeset"):
        ms.from_bytes(containers.join(description, sections))


def test_an_update_has_its_bases_secret(tmp_path):
    secret, base = b"s" * 16, tmp_path / "base"
    Blocklist.build(entries=["a.example"], secret=secret).save(base)
    Blocklist.build_update(
        base, entries=["b.example"], base_entries=["a.example"], secret=secret
    ).save(tmp_path / "update")
    updated = Blocklist.load(base, update=tmp_path / "update", secret=secret)
    assert updated.contains_many(["a.example", "b.example"]).tolist() == [False, True]
    with pytest.raises(ms.IncompatibleError, match="secret"):
        ms.load(tmp_path / "update")


def test_dates():
    for given in "2026-01-31T14:00Z", datetime(2026, 1, 31, 14, tzinfo=UTC):
        assert (
            Blocklist.build(entries=["a.example"], date=given).date == "2026-01-31T14:00:00+00:00"
        )
    with pytest.raises(ValueError, match="date must be like 2026-01-31"):
        Blocklist.build(entries=["a.example"], date="01/02/2026")


def test_the_commands(tmp_path):
    base, update, old, new = (tmp_path / name for name in ("base", "update", "old", "new"))
    old.write_text("\n".join(domains("e", 500)))
    new.write_text("\n".join([*domains("e", 498), "new.example"]))
    run("blocklist", "build", old, "--date", "2026-01-30", "-o", base)
    updating = "blocklist", "update", base, new, "--base-list"
    said = run(*updating, old, "--date", "2026-01-31", "-o", update).stderr
    assert b"1 added, 2 withdrawn" in said and b"new base" not in said
    checked = run("blocklist", "check", base, "--update", update, "new.example", "e499.example")
    assert checked.stdout == b"new.example\tnew.example\n"
    facts = json.loads(run("info", base, "--json").stdout)
    shown = " ".join(run("info", update).stdout.decode().split())
    assert facts["date"] == "2026-01-30"
    assert f"date 2026-01-31 base checksum {facts['checksum']}" in shown
    assert "not built from" in error_of(*updating, new, "-o", update)
    assert "is the base" in error_of(*updating, old, "-o", base)
    assert "only the latest" in error_of("blocklist", "check", base, *["--update", update] * 2)
    new.write_text("\n".join(domains("other", 500)))
    assert b"a new base would be the smaller download" in run(*updating, old, "-o", update).stderr
