import csv
import math
from pathlib import Path

import pytest
from msgspec.structs import replace

from sottovoce.auditor import audit_vectors
from sottovoce.auditor.risk import Guarantee, Verdict
from sottovoce.auditor.vectors import experiments
from sottovoce.client import SharedKey, sanitise
from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.release import sanitising
from sottovoce.client.release.file import Release, write_vectors
from sottovoce.client.release.randomiser import randomise
from sottovoce.common.errors import SottovoceError
from tests.auditor.vectors.corpora import made_up
from tests.browser import MARKUP, Page, open_page

KEY = SharedKey(bytes(range(32)))
ROWS = made_up(600)


@pytest.fixture(autouse=True)
def repeatable_noise(monkeypatch):
    monkeypatch.setattr(sanitising, "Keystream", lambda: Keystream(bytes(32)))


@pytest.fixture
def audit(tmp_path):
    def run(rows=ROWS, *, epsilon=None, originals=None, **options):
        sanitise(rows, key=KEY, out=tmp_path / "vectors.npz", epsilon=epsilon)
        return audit_vectors(
            tmp_path / "vectors.npz", originals=originals or rows, key=KEY, **options
        )

    return run


def test_plain_vectors_disclose_nearly_everything_in_any_order(audit):
    found = audit(originals=made_up(20, seed=1) + ROWS[::-1])
    said = found.as_json()
    assert (said["verdict"], said["documents"], said["disclosure_risk"]) == ("serious", 600, 1)
    assert said["keyless_relink"] > 0.95
    assert said["word_recovery"] > 0.15
    assert said["membership_auc"] > 0.99
    assert said["paper_disclosure_risk"] < 0.01
    assert said["chance"] == pytest.approx(1 / 600)
    assert all(risk.control.value < risk.chance + 0.02 for risk in found.risks)
    assert found.words_read.words[:3] == ["zq0", "zq1", "zq2"]
    assert found.accuracy.lost.low < 0 < found.accuracy.lost.high


def test_copies_of_a_document_do_not_hide_it(audit):
    found = audit(ROWS[:40] * 10)
    assert found.keyed.measured.value == 1
    assert found.keyed.chance == pytest.approx(1 / 40)
    assert found.keyed.measured.trials == found.membership.measured.trials == 40
    assert found.membership.measured.value == 1
    assert found.words_read.reference_documents == 200


def test_randomised_copies_are_one_document(audit):
    plain, copied = audit(ROWS[:300], epsilon=2), audit(ROWS[:300] * 10, epsilon=2)
    assert copied.documents == 300
    assert copied.membership.ceiling == pytest.approx(1 / (1 + math.exp(-2)))
    assert copied.membership.measured.low < plain.membership.measured.high
    assert copied.guarantee is Guarantee.HOLDS


def test_copies_with_conflicting_labels_fit_their_file(audit):
    found = audit([(text, label) for text, _ in ROWS for label in "ab"], epsilon=30)
    assert found.documents == 600


def test_copies_in_a_version_1_file_add_up_and_stay_under_their_ceiling():
    folder = Path(__file__).parents[2] / "fixtures" / "stored" / "1"
    found = audit_vectors(folder / "copies.npz", originals=ROWS[:30] * 4, key=KEY)
    assert (found.documents, found.header.merged_copies) == (120, False)
    assert found.membership.ceiling == pytest.approx(1 / (1 + math.exp(-8)))
    assert found.guarantee is Guarantee.HOLDS


def test_a_fault_that_the_twin_shares_contradicts_epsilon(audit, monkeypatch):
    def careless(kept, classes, randomiser, stream):
        return randomise(kept, classes, replace(randomiser, epsilon=30.0), stream)

    for module in (sanitising, experiments):
        monkeypatch.setattr(module, "randomise", careless)
    found = audit(epsilon=0.1)
    assert found.guarantee is Guarantee.CONTRADICTED
    assert "The stated ε is false" in found.as_text()


def test_randomising_buys_privacy_and_costs_accuracy(audit):
    strong, weak = audit(epsilon=0.5), audit(epsilon=30)
    assert strong.verdict is Verdict.NONE_FOUND
    assert strong.disclosure_risk < 0.01
    assert strong.membership.measured.high < 1 / (1 + math.exp(-0.5))
    assert strong.membership.control.value == pytest.approx(0.5, abs=0.02)
    assert strong.keyed.unprotected.value == 1
    assert strong.accuracy.lost.value > 0.3
    assert weak.verdict is Verdict.SERIOUS
    assert weak.keyed.measured.value > 0.5
    assert weak.accuracy.sanitised.value > 0.7


def test_few_candidates_are_too_few_to_conclude(audit):
    found = audit(epsilon=0.5, candidates=10)
    assert found.keyed.measured.trials == 10
    assert found.verdict is Verdict.TOO_FEW


@pytest.mark.parametrize(
    ("rows", "epsilon"),
    [
        ([("a", "x"), ("b", "x")], None),
        ([("a", "x"), ("b", "x")], 1),
        ([("same", "x"), ("same", "y")] * 2, None),
        ([("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")], 1),
    ],
)
def test_a_tiny_corpus_is_never_cleared(audit, rows, epsilon):
    found = audit(rows, epsilon=epsilon)
    assert found.verdict is not Verdict.NONE_FOUND
    assert found.verdict.value in Page(found.as_page(internal=True)).text


def test_a_reference_shares_no_document(audit):
    texts = [text for text, _ in made_up(300, seed=2) + ROWS[:100]]
    found = audit(reference=texts)
    assert found.words_read.reference_documents == 300
    assert found.words_read.risk.measured.trials == 600
    with pytest.raises(SottovoceError, match="every reference document"):
        audit(reference=texts[300:])


@pytest.mark.parametrize(
    ("epsilon", "originals", "message"),
    [
        (None, ROWS[5:], "5 of the 600 vectors have no original"),
        (None, [(text, "other") for text, _ in ROWS], "has labels that"),
        (2, ROWS[5:], "600 vectors, but 595 documents"),
        (20, made_up(600, seed=3), "were not made from"),
    ],
)
def test_the_wrong_originals_are_refused_rather_than_cleared(audit, epsilon, originals, message):
    with pytest.raises(SottovoceError, match=message):
        audit(epsilon=epsilon, originals=originals)


def test_a_file_with_less_noise_than_it_claims_is_caught(tmp_path):
    release = sanitise(ROWS, key=KEY, epsilon=30)
    claim = replace(release.header, randomiser=replace(release.header.randomiser, epsilon=8.0))
    write_vectors(tmp_path / "false.npz", Release(claim, release.matrix, release.classes))
    with pytest.raises(SottovoceError, match="than their ε allows"):
        audit_vectors(tmp_path / "false.npz", originals=ROWS, key=KEY)


def test_only_an_internal_report_holds_text_and_it_stays_text(audit, tmp_path):
    found = audit([(f"{MARKUP} {text}", f"<img src=x>{label}") for text, label in ROWS[:200]])
    for output in (found.as_page(), str(found.as_json()), found.as_text()):
        assert not [word for word in ("zq", "superb", "sunny", KEY.secret.hex()) if word in output]
    (tmp_path / "report.html").write_text(found.as_page(internal=True), encoding="utf-8")
    shown = open_page(tmp_path / "report.html")
    shown.assert_inert()
    assert shown.text.count(MARKUP) == 10
    assert "<img src=x>sunny" in shown.text


def test_the_command_sets_its_status_from_max_risk(tmp_path, sottovoce_json):
    source, key, vectors, report = (tmp_path / name for name in ("in.csv", "key", "v", "r.html"))
    with source.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), ("", "sunny"), *ROWS])
    KEY.write(key)
    words = ["audit", vectors, "--originals", source, "--key", key, "--max-risk"]
    sanitise(source, key=key, out=vectors)
    assert sottovoce_json(*words, 0.2, "--report", report, status=3)["gate"] == "exceeded"
    assert "Serious disclosure" in report.read_text(encoding="utf-8")
    assert "not an audit's report" in sottovoce_json(*words, 1, "--report", key, status=1)["error"]
    sanitise(source, key=key, out=vectors, epsilon=0.5)
    assert sottovoce_json(*words, 0.2)["gate"] == "passed"
    assert sottovoce_json(*words, 0.2, "--candidates", 10, status=4)["gate"] == "inconclusive"
