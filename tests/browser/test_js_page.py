"""examples/check_links.html, used in Chromium as a person would use it."""

from pathlib import Path

import pytest
from blocklist.test_confirmation import example_server, prefix_of

from maybeset import Blocklist

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
PAGE = "examples/check_links.html"
GOLDEN = ROOT / "tests/golden"


class Page:
    def __init__(self, tab):
        self.tab = tab

    def text(self, id):
        return self.tab.evaluate(f"document.getElementById('{id}').innerText")

    def choose(self, path, id="file"):
        field = self.tab.send("Runtime.evaluate", expression=f"document.getElementById('{id}')")
        self.tab.send(
            "DOM.setFileInputFiles", files=[str(path)], objectId=field["result"]["objectId"]
        )
        status = "document.getElementById('status').textContent"
        self.tab.wait_for(f"{status}.includes({path.name!r}) && !{status}.startsWith('Reading')")
        return self.text("status")

    def paste(self, lines):
        self.tab.evaluate("document.getElementById('links').select()")
        self.tab.send("Input.insertText", text="\n".join(lines))

    def rows(self):
        return self.tab.evaluate(
            "[...document.querySelectorAll('tbody tr')]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))"
        )


@pytest.fixture
def page(chromium):
    chromium.open(f"{chromium.origin}/{PAGE}")
    chromium.requests.clear()
    yield Page(chromium)
    assert chromium.requests == []


def test_links_are_judged_with_the_blocked_first(page):
    page.paste(
        ["bank.example", "", "words", "hxxps://login.EVIL[.]example/", "spam+x@mail.example"]
    )
    assert page.rows() == [] and page.text("status") == "Choose a .mset file."
    assert (
        page.choose(GOLDEN / "blocklist.mset") == "blocklist.mset: 10 entries, checksums verified."
    )
    assert page.rows() == [
        ["blocked", "hxxps://login.EVIL[.]example/", "evil.example"],
        ["blocked", "spam+x@mail.example", "spam@mail.example"],
        ["unreadable", "words", ""],
        ["not listed", "bank.example", ""],
    ]
    assert page.text("summary").startswith("2 blocked, 1 unreadable, 1 not listed.")


def test_pasted_text_entries_and_file_names_stay_text(page, tmp_path):
    markup = "<img src=x onerror=window.ran=1>"
    link = "https://a.example/<b>bold</b>"
    Blocklist.build(entries=[link]).save(path := tmp_path / f"{markup}.mset")
    assert page.choose(path).startswith(markup)
    page.paste([link, markup, "javascript:window.ran=1", "https://b.example/\u202egpj.exe"])
    assert page.rows() == [
        ["blocked", link, "a.example/<b>bold</b>"],
        ["unreadable", markup, ""],
        ["unreadable", "javascript:window.ran=1", ""],
        ["not listed", "https://b.example/‹U+202E›gpj.exe", ""],
    ]
    assert page.tab.evaluate("[window.ran, document.querySelector('a, b, img')].every((x) => !x)")


def test_a_bad_file_leaves_no_verdict_of_the_one_before(page, tmp_path):
    (tmp_path / "cut.mset").write_bytes((GOLDEN / "blocklist.mset").read_bytes()[:-1])
    (tmp_path / "feed.txt").write_text("evil.example\n")
    page.paste(["evil.example"])
    for path, reason in [
        (tmp_path / "cut.mset", "is damaged"),
        (tmp_path / "feed.txt", "not a maybeset file"),
        (GOLDEN / "bloom.mset", "not a blocklist"),
    ]:
        page.choose(GOLDEN / "blocklist.mset")
        assert len(page.rows()) == 1
        assert reason in page.choose(path)
        assert page.rows() == [] and page.text("summary") == ""


def test_a_long_paste_is_all_judged_and_partly_shown(page):
    page.choose(GOLDEN / "blocklist.mset")
    page.tab.evaluate(
        "links.value = 'bank.example\\n'.repeat(2000) + 'evil.example';"
        "links.dispatchEvent(new Event('input'))"
    )
    assert page.text("summary") == "1 blocked, 2,000 not listed. The first 1,000 are shown."
    assert len(rows := page.rows()) == 1000 and rows[0][0] == "blocked"


def test_an_update_is_applied_removed_and_refused_for_another_base(page):
    page.paste(["new.example", "e.example/dl"])
    page.choose(GOLDEN / "blocklist.v2.mset")
    assert page.choose(GOLDEN / "blocklist-update.mset", "update") == (
        "blocklist.v2.mset with blocklist-update.mset: 5 entries as of 2026-01-31, "
        "checksums verified."
    )
    assert page.rows() == [["blocked", *["new.example"] * 2], ["not listed", "e.example/dl", ""]]
    assert "for another base" in page.choose(GOLDEN / "blocklist.mset") and page.rows() == []
    page.tab.evaluate("document.getElementById('remove').click()")
    page.tab.wait_for("document.querySelector('tbody tr')")
    assert page.text("status") == "blocklist.mset: 10 entries, checksums verified."


def test_the_example_server_confirms_and_sees_only_prefixes(chromium, tmp_path):
    (tmp_path / "feed.txt").write_text("https://evil.example/a?b")
    small = Blocklist.build(tmp_path / "feed.txt", error_rate=0.5)
    small.save(tmp_path / "small.mset")
    private = next(url for n in range(99) if (url := f"bank.example/reset?token={n}") in small)
    page = Page(chromium)
    with example_server(tmp_path / "feed.txt") as (origin, requests):
        chromium.open(f"{origin}/{PAGE}")
        page.choose(tmp_path / "small.mset")
        page.paste([private, "evil.example/a?b"])
        assert page.text("summary") == "2 blocked."
        chromium.evaluate("confirming.click()")
        chromium.wait_for("document.querySelector('.not-listed')")
        assert page.rows() == [
            ["blocked", "evil.example/a?b", "evil.example/a?b"],
            ["not listed", private, "(cleared by the server)"],
        ]
    asked = [f"/hashes/{prefix_of(entry)}" for entry in (private, "evil.example/a?b")]
    assert requests == [f"/{PAGE}", "/js/maybeset.js", *asked]


def test_a_server_that_cannot_confirm_clears_nothing(page):
    page.choose(GOLDEN / "blocklist.mset")
    page.tab.evaluate("confirming.click()")
    page.paste(["evil.example"])
    page.tab.wait_for("summary.textContent.includes('did not confirm (status 404)')")
    assert page.rows() == [["unconfirmed", "evil.example", "evil.example"]]
    assert "Treat what is unconfirmed as blocked" in page.text("summary")
    page.tab.requests.clear()


def test_opened_as_a_file_it_says_how_to_serve_it(chromium):
    chromium.open((ROOT / PAGE).as_uri())
    assert "python -m http.server" in Page(chromium).text("status")
