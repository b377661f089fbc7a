import json
import random
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from support.near import StoredJudge, case, families, fingerprints, jaccard, judged, prose, window

from maybeset import CorruptFileError
from maybeset.corpus.steps import minhash
from maybeset.corpus.steps.minhash import NearFingerprinter
from maybeset.corpus.verdicts import Verdict
from maybeset.lsm.index import DigestIndex
from maybeset.records.texts import Texts

GOLDEN = Path(__file__).parents[2] / "golden"
KEPT = -1

CHINESE = (
    "图书馆位于城市的北部每天早上八点开门读者可以在二楼借阅历史和地理方面的书籍"
    "三楼设有安静的自习室和电子阅览室周末还会举办面向儿童的故事会以及面向老人的健康讲座"
    "如果需要办理借书证请携带有效证件到一楼服务台填写申请表工作人员会在十分钟之内完成登记"
    "逾期未还的图书将按天收取少量费用遗失或者损坏则需要照价赔偿"
)


@pytest.fixture
def open_judge(tmp_path):
    with ExitStack() as opened:

        def open_one(name="near", memory=10**8, threshold=0.8, **more):
            judge = StoredJudge(tmp_path / name, memory, threshold=threshold, **more)
            return opened.enter_context(closing(judge))

        yield open_one


@pytest.fixture
def causes(open_judge):
    return lambda texts: judged(open_judge(), texts)[0]


def test_only_the_second_cat_goes(causes):
    assert causes(["cat", "dog", "cat"]) == [KEPT, KEPT, 0]


def test_unpunctuated_chinese_texts_stay_apart(causes):
    texts = [CHINESE[:70], CHINESE[70:], CHINESE[:9], CHINESE[9:18], CHINESE[:70]]
    assert causes(texts) == [KEPT, KEPT, KEPT, KEPT, 0]


def test_chinese_with_one_character_changed_is_a_near_duplicate(causes):
    assert causes([CHINESE, CHINESE.replace("儿童", "孩童")]) == [KEPT, 0]


def test_short_invoices_that_differ_in_their_numbers_stay(causes):
    short = "Invoice {0}: please pay {1} euros by the end of the month to the usual account"
    longer = short + ", and quote order {0} when you write to us about any of these goods"
    texts = [form.format(n, 7 * n) for form in (short, longer) for n in range(300)]
    assert set(causes(texts)) == {KEPT}


@pytest.mark.parametrize(
    "texts",
    [
        ["I love C++", "I love C#"],
        ["😀", "😡"],
        ["7+3", "7-3"],
        ["10²", "102"],
        ["1 23", "12 3"],
        [b"caf\xe9", b"caf\xe8", "caf\ufffd"],
    ],
)
def test_short_texts_that_differ_stay(causes, texts):
    assert set(causes(texts)) == {KEPT}


def test_short_texts_go_if_equal_but_for_case_and_spacing(causes):
    texts = ["Große ΐ Straße 7", " GROSSE\u00a0ΐ \r\n strasse\u30007\n"]
    assert causes(texts) == [KEPT, 0]


def test_long_texts_ignore_punctuation_and_unicode_form(open_judge):
    text = "café " + prose(0)
    other = text.upper().replace(" ", ",\n").replace("É", "E\u0301")
    assert judged(open_judge(), [text, other]) == ([KEPT, 0], [1, 1])


def test_the_first_of_a_cluster_stays(causes):
    assert causes([f"{prose(0)} copy {n}" for n in range(50)]) == [KEPT] + [0] * 49


def test_the_end_of_a_chain_stays(causes):
    a, b, c = (window(prose(0, 300), start, 200) for start in (0, 15, 30))
    assert min(jaccard(a, b), jaccard(b, c)) > 0.85
    assert jaccard(a, c) < 0.75
    assert causes([a, b, c]) == [KEPT, 0, KEPT]


def test_the_cause_is_the_most_similar_kept_text(causes):
    assert causes([window(prose(0, 300), start, 200) for start in (0, 30, 19)]) == [KEPT, KEPT, 1]


def test_records_that_are_not_live_are_neither_judged_nor_remembered(open_judge):
    texts, verdict = [prose(0), "cat"] * 3, Verdict.keeping(6)
    open_judge().judge([case(fingerprints(texts), np.arange(6) >= 2, 100, verdict)])
    assert verdict.causes.tolist() == [KEPT] * 4 + [102, 103]


def test_an_empty_batch(open_judge):
    judge = open_judge()
    judge.judge([case(fingerprints([]), np.ones(0, bool), 0, Verdict.keeping(0))])
    assert judged(judge, [prose(0), prose(0)])[0] == [KEPT, 0]
    empty = open_judge("empty")
    empty.judge([])
    assert empty.commit()["signatures"] == {"records": 0}


def test_every_reference_counts_as_kept(open_judge):
    a, b, c = (window(prose(0, 300), start, 200) for start in (0, 15, 30))
    judge = open_judge()
    judge.learn([case(fingerprints([a, b, b, "cat"]), np.ones(4, bool), 0, Verdict.keeping(4))])
    assert judged(judge, [c, "CAT", prose(1)], first=4)[0] == [1, 3, KEPT]


@pytest.mark.parametrize("threshold", [0.4, 0.5, 0.8, 0.95, 1])
def test_removals_agree_with_exact_jaccard(open_judge, threshold):
    texts = [text for text in families(25) if len(text) > 20]
    found, estimates = judged(open_judge(threshold=threshold), texts, threshold)
    grams = [set(zip(*(text.split()[at:] for at in range(5)), strict=False)) for text in texts]
    for number, cause in enumerate(found):
        own = grams[number]
        exact = {n: len(own & grams[n]) / len(own | grams[n]) for n in range(number)}
        if cause == KEPT:
            nearest = max((exact[n] for n in exact if found[n] == KEPT), default=0)
            assert nearest < min(threshold + 0.05, 1)
        else:
            assert found[cause] == KEPT
            assert estimates[number] >= np.float32(threshold)
            assert estimates[number] == pytest.approx(exact[cause], abs=0.06)
    assert set(found) != {KEPT}


def crowd(count, shared_words=150, own_words=30):
    """Texts that are mostly one boilerplate, and about 0.7 similar to each other."""
    boilerplate = prose("boilerplate", shared_words)
    return [f"{boilerplate} {prose(number, own_words)}" for number in range(count)]


@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_batches_and_memory_change_nothing(open_judge, threshold):
    texts = families(40) + crowd(300, 150 if threshold == 0.8 else 60)
    random.Random(0).shuffle(texts)
    expected = judged(open_judge(threshold=threshold), texts, threshold)
    for batch, memory in (1, 10**8), (37, 10**8), (500, 200_000):
        judge = open_judge(f"{batch}", memory, threshold)
        assert judged(judge, texts, threshold, batch=batch) == expected


def test_a_batch_with_too_many_signatures_is_judged_in_pieces(open_judge, monkeypatch):
    texts = families(70)
    live, whole, parts = np.arange(700) % 7 > 0, Verdict.keeping(700), Verdict.keeping(700)
    open_judge("whole").judge([case(fingerprints(texts), live, 5, whole)])
    monkeypatch.setattr(minhash, "MOST_SIGNED", 260)
    found = NearFingerprinter(0.8).first_part(Texts.from_list([text.encode() for text in texts]))
    assert np.count_nonzero(found.is_long) == 260
    open_judge("parts").judge([case(found, live, 5, parts)])
    assert whole.removed.any()
    assert parts.causes.tolist() == whole.causes.tolist()


def test_boilerplate_is_not_quadratic_and_hides_no_duplicate(open_judge, monkeypatch):
    look_ups, get_many = [], DigestIndex.get_many

    def counting(index, digests):
        look_ups.append(len(digests))
        return get_many(index, digests)

    monkeypatch.setattr(DigestIndex, "get_many", counting)
    texts, judge = crowd(20_000), open_judge()
    _, sizes = np.unique(fingerprints(texts[:1000]).keys.data.view(np.uint64), return_counts=True)
    assert sizes.max() > 200
    assert set(judged(judge, texts, batch=500)[0]) == {KEPT}
    assert sum(look_ups) < 4 * minhash.MOST_BANDS * len(texts)

    originals = range(0, len(texts), 40)
    copies = [f"{window(texts[n], 0, 168)} {prose(f'copy {n}', 12)}" for n in originals]
    assert 0.85 < jaccard(copies[0], texts[0]) < 0.88
    found, _ = judged(judge, copies, first=len(texts))
    assert np.mean(np.equal(found, originals)) >= 0.99


def test_a_snapshot_holds_what_came_before_it_and_nothing_after(open_judge, tmp_path):
    texts = families(30)
    expected, _ = judged(open_judge("unbroken"), texts)
    with closing(StoredJudge(tmp_path / "near", 100_000, threshold=0.8)) as judge:
        judged(judge, texts[:150])
        snapshots = json.loads(json.dumps(judge.commit()))
        judged(judge, texts[:149:-1], first=150)
    assert judged(open_judge(snapshots=snapshots), texts[150:], first=150)[0] == expected[150:]


def test_a_kept_document_takes_under_700_bytes(open_judge, tmp_path):
    judge = open_judge(memory=1_000_000)
    judged(judge, [prose(number, 25) for number in range(5000)])
    judge.commit()
    files = [path for path in (tmp_path / "near").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 700 * 5000


GOLDEN_TEXTS = [CHINESE, "cat", " ".join(map(str, range(100)))]


@pytest.fixture(params=["near", "near-2"])
def stored(tmp_path, request):
    """The snapshot of a folder that holds GOLDEN_TEXTS, in each version."""
    shutil.copytree(GOLDEN / request.param, tmp_path / "near/near")
    return json.loads((tmp_path / "near/near/snapshot.json").read_text())


def test_the_golden_state_opens(open_judge, stored):
    texts, version = [text + " " for text in GOLDEN_TEXTS] + [prose(0)], stored["version"]
    judge = open_judge(snapshots={"near": stored}, version=version)
    assert judged(judge, texts, first=3, version=version)[0] == [0, 1, 2, KEPT]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: bytes(len(data)),
        lambda data: data[:8] + bytes([data[8] ^ 1]) + data[9:],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data[len(data) // 2 :] + data[: len(data) // 2],
    ],
)
@pytest.mark.parametrize("name", ["signatures", "*.log"])
def test_damage_is_refused(open_judge, stored, tmp_path, name, damage):
    (path,) = (tmp_path / "near/near").glob(name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CorruptFileError, match=path.name):
        judge = open_judge(snapshots={"near": stored}, version=stored["version"])
        judged(judge, GOLDEN_TEXTS, first=3, version=stored["version"])
