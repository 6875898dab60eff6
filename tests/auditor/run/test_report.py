"""The command and its page."""

import random
import re
import stat

import polars as pl
import pytest

from sottovoce.auditor import audit_run
from sottovoce.client import gain
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.reading import ReadOptions
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import simulate
from tests.auditor.run.runs import SPEC, first_owner, make_run, named_reviews
from tests.browser import MARKUP, Page, open_page


def test_the_command_gives_the_figures_and_a_page_fit_to_hand_over(
    private_run, sottovoce_json, tmp_path
):
    report = tmp_path / "report.html"
    found = sottovoce_json("audit", private_run, "--report", report, "--max-risk", 0.6)
    assert found["gate"] == "passed"
    for name in ("disclosure_risk", "information_loss", "membership_auc"):
        low, high = found["intervals"][name]
        assert 0 <= low <= found[name] <= high <= 1
    assert found["verdict"] == "holds" and found["statement"]["status"] == "none"
    assert found["gap"]["value"] == found["disclosure_risk"] - found["information_loss"]
    assert found["epsilon_spent"] == pytest.approx(found["epsilon"])
    assert found["chance"] == found["information_loss"]
    assert found["epsilon"] == pytest.approx(3, abs=0.01)
    assert [owner["documents"] for owner in found["owners"]] == [300] * 3

    html = report.read_text()
    secret = SharedKey.read(private_run / "shared.key").secret.hex()
    assert not [word for word in ("plain1", "hint0", "zq", secret) if word in html]
    assert f"{found['membership_auc']:.3f}" in Page(html).text


def test_max_risk_and_a_broken_record_set_the_exit_status(exact_run, copy, sottovoce_json):
    assert sottovoce_json("audit", exact_run, "--max-risk", 0.5, status=3)["gate"] == "exceeded"
    transcript = first_owner(copy)[1].transcript
    transcript.write_bytes(transcript.read_bytes()[:-1])
    found = sottovoce_json("audit", copy, "--max-risk", 0.6, status=5)
    assert found["checks"]["transcript"]["status"] == "failed"


def test_only_an_earlier_report_is_replaced(private_run, sottovoce_json, tmp_path):
    page = tmp_path / "index.html"
    page.write_text("<title>Our audit</title>")
    words = ["audit", private_run, "--owner", "owner-1", "--report", page]
    assert "not an audit's report" in sottovoce_json(*words, status=1)["error"]
    assert page.read_text() == "<title>Our audit</title>"
    page.write_text(audit_run(private_run).as_page())
    sottovoce_json(*words)
    assert "Owner by owner" not in page.read_text()


def test_markup_in_a_document_a_label_or_a_name_stays_text(tmp_path, sottovoce_json):
    rows = [
        (f"{MARKUP} {text}", f"<b>{label}", f"{number % 3}{MARKUP}")
        for number, (text, label) in enumerate(named_reviews(300))
    ]
    source, report = tmp_path / "reviews.csv", tmp_path / "report.html"
    pl.DataFrame(rows, schema=["text", "label", "shop"], orient="row").write_csv(source)
    options = ReadOptions(owner_column="shop")
    run = make_run(tmp_path / "run", source, owners=None, options=options, exact=True)
    first_owner(run)[0].ledger.unlink()  # so that a name stands in the verdict too
    sottovoce_json("audit", run, "--report", report, "--internal", status=5)
    assert stat.S_IMODE(report.stat().st_mode) == 0o600

    for page in (Page(report.read_text()), open_page(report)):
        page.assert_inert()
        assert f"0{MARKUP}:" in page.text and f"{MARKUP} " in page.text
        assert "<b>positive" in page.text and "Do not hand it over" in page.text


def test_a_private_report_opens_cleanly(private_run, tmp_path):
    (tmp_path / "report.html").write_text(audit_run(private_run).as_page())
    page = open_page(tmp_path / "report.html")
    page.assert_inert()
    assert page.text.index("What to do") < page.text.index("What left the machine")
    first = page.text[: page.text.index("Checks of the record")]
    assert first[first.index("ε") :].startswith("ε (epsilon) limits")
    wanted = "The guarantee holds", "owner-1, owner-2, owner-3", " UTC", "outside ε", "Signature"
    assert [words for words in wanted if words not in first] == []


def test_the_shares_of_the_budget_add_up(private_run):
    shares = re.findall(r'"Share of budget"[^>]*><bdi>(\d+)%', audit_run(private_run).as_page())
    assert len(shares) > 2 and sum(map(int, shares)) == 100


def test_a_guarantee_that_protects_little_holds_and_is_not_green(tmp_path):
    audit = audit_run(make_run(tmp_path / "run", named_reviews(90), model="bayes", epsilon=30))
    assert audit.as_json()["verdict"] == "holds"
    assert 'class="verdict some"' in audit.as_page() and "little protection" in audit.as_text()


@pytest.mark.parametrize("balanced", [False, True])
def test_the_audit_and_gain_have_one_alone(tmp_path, balanced):
    rows = named_reviews(600)
    run = make_run(tmp_path / "run", rows + rows[:100], balanced=balanced)
    before = audit_run(run).accuracy
    assert not list(run.rglob("personal"))
    gains = gain(run)
    assert before == audit_run(run).accuracy and before.measure == gains.measure
    assert before.unsanitised.value == gains.overall.alone
    assert before.sanitised.value == gains.overall.shared
    assert before.lost.value == -gains.overall.shared_gain.value
    own = audit_run(run, owner="owner-2")
    assert f"{gains.owners[1].scores.alone:.1%} (" in " ".join(own.as_text().split())
    assert own.accuracy.unsanitised.value == gains.owners[1].scores.alone


def test_alone_owes_nothing_to_the_shared_model_where_an_owner_lacks_a_class(tmp_path):
    chance = random.Random(0)

    def rows(label, size, cues):
        return [
            (" ".join([*chance.choices(cues, k=3), f"z{chance.getrandbits(30)}"]), label)
            for _ in range(size)
        ]

    cold, warm = ["cold"] * 3 + ["warm", "tea"], ["warm"] * 3 + ["cold", "tea"]
    others = rows("a", 400, cold) + rows("c", 500, warm)
    owners = rows("a", 400, cold) + rows("b", 100, warm), others
    plan = Plan(balanced=True, colluders=0, validation=0.2, test=0.2)
    simulate(*owners, plan=plan, spec=SPEC, seed=1, out=tmp_path / "run")
    before = audit_run(tmp_path / "run").accuracy
    assert gain(tmp_path / "run").overall.alone == before.unsanitised.value
    assert audit_run(tmp_path / "run").accuracy == before


@pytest.mark.parametrize("seed", range(3))
def test_a_small_owners_first_page_has_no_figure_that_is_mostly_noise(tmp_path, seed):
    audit = audit_run(make_run(tmp_path / "run", named_reviews(120), seed=seed), owner="owner-1")
    assert audit.strongest.gap.trials and audit.strongest.gap.mostly_noise
    for text in (audit.as_text(), Page(audit.as_page()).text):
        assert re.search(r"Disclosure over chance\s*Not measured", text)
        assert not re.search(r"\d points", text) and "those tried reached" not in text
