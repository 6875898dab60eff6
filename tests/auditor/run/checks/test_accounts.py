"""Several runs at one site: the running total, and documents that should have retired."""

import shutil

import numpy as np
import pytest
from scipy import stats

from sottovoce.auditor import audit_run
from sottovoce.auditor.risk import Verdict
from sottovoce.auditor.run.checks.checklist import Check
from sottovoce.client import budget
from sottovoce.client.privacy import snapshot
from sottovoce.client.privacy.accounts import PARTICIPANTS, Accounts, Participants
from sottovoce.client.privacy.owner import Owner
from sottovoce.client.privacy.policy import Policy
from sottovoce.common.accounting import epsilon_of, rho_of
from tests.auditor.run.runs import failures
from tests.federations import KEY, answer, documents_of, make_owners, request_for, reviews
from tests.test_stored_files import STORED

RHO = 0.18


def site_after(folder, *files):
    """Each file is offered to a run of its own."""
    first = make_owners(folder, policy=Policy(epsilon_total=4.5))[0]
    for number, rows in enumerate(files):
        owner = Owner(first.site, first.federation, KEY, documents_of(rows))
        answer(owner, request_for(run=f"{number:032x}", rho=RHO))
    return first.site


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_total_is_that_of_the_most_exposed_document(tmp_path):
    old, new = reviews(100), reviews(100, seed=1)
    site = site_after(tmp_path, old, old, old + new)
    before, total = contents(site.path), rho_of(4.5, 1e-6)
    total -= (total - RHO) * 0.9**2  # the second run and the third each spend a tenth of the rest
    for folder, documents in zip(site.runs(), (100, 100, 200), strict=True):
        found = audit_run(folder.path).as_json()
        assert (found["verdict"], found["owners"][0]["documents"]) == ("holds", documents)
        assert found["epsilon"] == pytest.approx(epsilon_of(RHO, 1e-6), rel=0.01)
        assert found["epsilon_spent"] == pytest.approx(epsilon_of(total, 1e-6), rel=0.01)
        assert found["auc_ceiling_spent"] == pytest.approx(stats.norm.cdf(total**0.5), abs=0.002)
    assert contents(site.path) == before
    assert found["epsilon_spent"] == budget(site.path).epsilon_spent


def test_an_owner_that_does_not_fade_used_documents_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Accounts, "paid", lambda self, names, unit: np.zeros(len(names)))
    site = site_after(tmp_path, reviews(100), reviews(40), reviews(100))
    audit = audit_run(site.path)
    assert audit.verdict is Verdict.SERIOUS
    assert failures(audit) == {
        Check.ACCOUNTS: "owner-0: 100 documents took part with more weight than "
        "their budget allowed"
    }
    assert audit_run(site.runs()[0].path).sound


def test_an_owner_that_sums_faded_documents_whole_is_caught(tmp_path, monkeypatch):
    rows = reviews(3000)
    site = site_after(tmp_path, rows)
    monkeypatch.setattr(snapshot, "faded_weights", lambda spends, *_: np.ones(len(spends)))
    owner = Owner(site, site.runs()[0].opening().federation, KEY, documents_of(rows))
    answer(owner, request_for(run="1" * 32, rho=RHO))
    assert Check.NOISE in failures(audit_run(site.path))


def test_a_run_that_was_charged_to_nobody_is_caught(tmp_path):
    folder, nobody = site_after(tmp_path, reviews(100)).runs()[0], np.empty(0, np.uint64)
    PARTICIPANTS.write(
        folder.participants, Participants("document", nobody, np.empty(0), nobody, np.empty(0))
    )
    assert "charged to other documents" in failures(audit_run(folder.path))[Check.ACCOUNTS]
    folder.participants.write_bytes(b"x")
    audit = audit_run(folder.path)
    assert not audit.sound and str(tmp_path) not in audit.as_page()


def test_records_lost_since_do_not_fail_a_run(tmp_path):
    site = site_after(tmp_path, *(reviews(20, seed) for seed in range(4)))
    for folder in site.runs()[:3]:
        shutil.rmtree(folder.path)
    assert audit_run(site.path).sound


def test_version_1_runs_pass_and_are_left_as_they_were(tmp_path):
    shutil.unpack_archive(STORED / "runs.zip", tmp_path)
    before, site = contents(tmp_path), tmp_path / "deployed/hotel"
    audits = [audit_run(folder) for folder in (site / "runs").iterdir()]
    assert all(audit.sound for audit in audits) and contents(tmp_path) == before
    assert audits[0].as_json()["epsilon_spent"] == budget(site).epsilon_spent
    assert "release 0.1" in audit_run(STORED / "site").as_page()
