"""The statement before a run, the audit after it, and the audit after `forget`."""

import polars as pl
import pytest

from sottovoce.auditor import audit_run, make_statement
from sottovoce.client import ReadOptions, budget, enrol, forget
from sottovoce.client.privacy.policy import POLICY, Policy
from sottovoce.common.accounting import epsilon_of, rho_of
from sottovoce.common.settings.plan import Plan
from sottovoce.server import admit
from tests.browser import Page
from tests.end_to_end.test_history import TOMORROW, Months
from tests.federations import reviews

ROWS, OTHERS = reviews(100), reviews(100, seed=1)


@pytest.fixture
def months(tmp_path):
    return Months(tmp_path, Plan(model="bayes"), Policy())


def file_of(path, rows):
    pl.DataFrame(rows, schema=["text", "label"], orient="row").write_csv(path)
    return path


def test_a_run_keeps_to_its_statement_and_one_for_a_single_run_then_lapses(
    months, sottovoce_json, tmp_path
):
    may, page = file_of(tmp_path / "<b>may.csv", ROWS), tmp_path / "statement.html"
    words = ["join", months.a, may, "--federation", months.terms, "--report", page]
    assert "goes with --dry-run" in sottovoce_json(*words, status=1)["error"]
    reference = sottovoce_json(*words, "--dry-run", "--one-run")["statement"]
    shown = Page(page.read_text())
    wanted = (
        reference,
        "100 in the next run",
        "from <b>may.csv",
        "a, b.",
        "127.0.0.1:",
        "ε = 0.00",
        "66.6%",
    )
    assert [text for text in wanted if text not in shown.text] == []
    assert "hint0" not in shown.text and not budget(months.a).runs
    make_statement(
        months.a, OTHERS, federation=months.terms, one_run=True
    )  # one that was not approved

    months.run(file_of(tmp_path / "sorted.csv", sorted(ROWS)), OTHERS)
    found = sottovoce_json("audit", months.a)
    assert (found["statement"]["status"], found["statement"]["reference"]) == ("kept", reference)
    assert (found["verdict"], found["file"], found["roster"]) == ("holds", "sorted.csv", ["a", "b"])
    assert "not a statement" in sottovoce_json(*words[:-1], may, "--dry-run", status=1)["error"]

    second = Page(make_statement(months.b, OTHERS, federation=months.terms)).text
    total = epsilon_of(0.9 * rho_of(3, 1e-6) + rho_of(8, 1e-6) / 10, 1e-6)
    assert second.index("ε = 3.00", second.index("so far")) < second.index(f"ε = {total:.2f}")
    assert audit_run(months.b).statement.status == "none"  # it came too late for that run
    months.run(may, OTHERS)
    first, other = audit_run(months.a), audit_run(months.b)
    assert (first.statement.status, other.statement.status) == ("none", "kept")
    assert other.as_json()["epsilon_spent"] == pytest.approx(total, abs=1e-3)
    # The model builds on the first run, so an observer of it is allowed both runs' cost.
    assert other.strongest.membership.ceiling >= other.as_json()["auc_ceiling_spent"]


def test_one_statement_covers_the_programme_until_the_policy_or_reading_changes(months, tmp_path):
    def month(number, **choices):
        rows = file_of(tmp_path / f"{number}.csv", reviews(50, number))
        months.run(rows, rows, **choices)
        return audit_run(months.a).statement

    page = make_statement(
        months.a, file_of(tmp_path / "0.csv", reviews(50)), federation=months.terms
    )
    assert "every later run" in Page(page).text
    assert [month(number).status for number in range(3)] == ["kept"] * 3
    swap = ReadOptions(label_map={"good": "positive"})
    assert "the label was" in month(3, options=swap, accept_reading=True).departures[0]
    POLICY.write(months.a / "policy.toml", Policy(epsilon_total=9))
    assert month(4, options=ReadOptions(), accept_reading=True).departures == (
        "the policy's epsilon_total was 8.0, and is now 9.0",
    )


def test_another_label_or_roster_is_a_departure(months, sottovoce_json, tmp_path):
    admit(months.home, enrol(tmp_path / "c", name="c"))
    make_statement(months.b, ROWS, federation=months.terms)
    admit(months.home, remove=["c"])
    make_statement(months.a, ROWS, federation=months.terms)
    text, label = ROWS[0]
    months.run([(text, {"positive": "negative"}.get(label, "positive")), *ROWS[1:]], ROWS)
    for site, words in ((months.a, "other documents or labels"), (months.b, "removed")):
        found = sottovoce_json("audit", site, status=6)
        assert found["guarantee"] == "holds" and words in str(found["statement"]["departures"])
    assert 'class="verdict some"' in audit_run(months.a).as_page()


def test_after_forget_the_audit_says_what_it_cannot_check(months, sottovoce_json, tmp_path):
    make_statement(months.a, ROWS, federation=months.terms)
    months.run(ROWS, OTHERS)
    forget(months.a, [ROWS[0][0]])
    forget(months.b, before=TOMORROW)
    for site, stated in ((months.a, "unchecked"), (months.b, "none")):
        found = sottovoce_json("audit", site, "--report", tmp_path / "report.html", "--internal")
        assert (found["verdict"], found["statement"]["status"]) == ("unchecked", stated)
        assert found["epsilon"] == pytest.approx(3) == found["epsilon_spent"]
        assert found["membership_auc"] is None and found["checks"]["noise"]["status"] == "not made"
        assert "cannot be checked again" in (tmp_path / "report.html").read_text()
    sottovoce_json("audit", months.a, "--max-risk", 0.5, status=4)
    months.run(ROWS, OTHERS)
    assert audit_run(months.a).as_json()["verdict"] == "holds"


def test_authors_are_stated_audited_and_forgotten(tmp_path):
    months = Months(tmp_path, Plan(model="bayes", unit="author"), Policy())
    table = pl.DataFrame(ROWS, schema=["text", "label"], orient="row")
    table.with_columns(who=pl.format("n{}", pl.int_range(100) // 4)).write_csv(tmp_path / "a.csv")
    source, options = tmp_path / "a.csv", ReadOptions(author_column="who")
    for _ in range(2):
        page = make_statement(months.a, source, federation=months.terms, options=options)
        months.run(source, source, options=options)
    found = audit_run(months.a).as_json()
    assert (found["verdict"], found["statement"]["status"]) == ("holds", "kept")
    assert f"ε = {found['epsilon_spent']:.2f}" in page and "most exposed author" in page
    forget(months.a, author="n3")
    assert audit_run(months.a).as_text().startswith("The guarantee can no longer be checked")
