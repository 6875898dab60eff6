"""Copies of a text: at one owner, at several, and at an owner that does not merge them."""

import numpy as np
import pytest
from scipy import stats

from sottovoce.auditor import audit_run
from sottovoce.auditor.risk import Gate, Guarantee, gate
from sottovoce.auditor.run.checks import earlier_releases, replay
from sottovoce.auditor.run.checks.checklist import Check
from sottovoce.client.privacy import snapshot
from sottovoce.common.accounting import rho_of
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import simulate
from tests.auditor.run.runs import SPEC, failures, make_run, named_reviews

ROWS = named_reviews(600)


def no_merging(patch):
    patch.setattr(snapshot, "copy_shares", lambda digests, authors: np.ones(len(digests)))


def test_a_corpus_repeated_ten_times_audits_as_the_plain_one_does(tmp_path):
    plain, copied = (
        audit_run(make_run(tmp_path / str(times), ROWS * times, owners=1)) for times in (1, 10)
    )
    assert copied.guarantee is Guarantee.HOLDS
    assert copied.worst_case_auc == pytest.approx(plain.worst_case_auc, abs=0.005)
    for first, second in zip(plain.risks, copied.risks, strict=True):
        assert second.measured.trials == first.measured.trials > 100
        assert second.measured.value == pytest.approx(first.measured.value, abs=0.03)


@pytest.mark.parametrize(("shared", "words"), [(True, "with any copies"), (False, "not merged")])
def test_an_owner_that_does_not_merge_copies_is_caught(tmp_path, monkeypatch, shared, words):
    no_merging(monkeypatch)
    run = make_run(tmp_path / "run", ROWS + ROWS[:10] * 9, owners=1)
    if not shared:
        monkeypatch.undo()
    assert words in failures(audit_run(run))[Check.BOUND]


def test_copies_in_a_version_1_run_pass_the_checks_and_contradict_epsilon(tmp_path, monkeypatch):
    no_merging(monkeypatch)
    for module in (earlier_releases, replay):
        monkeypatch.setattr(module, "merges_copies", lambda opening: False)
    many = audit_run(make_run(tmp_path / "many", ROWS * 10, owners=1))
    assert many.sound and many.guarantee is Guarantee.CONTRADICTED
    assert many.as_text().startswith("This run discloses more than its guarantee allows")
    few = audit_run(make_run(tmp_path / "few", ROWS[:100] + ROWS[:2], owners=1))
    assert few.guarantee is Guarantee.PER_COPY
    assert gate(few.risks, 0.34, few.guarantee) is Gate.INCONCLUSIVE


@pytest.mark.parametrize("exact", [False, True])
def test_a_text_at_two_owners_is_one_trial_with_twice_the_reach(tmp_path, exact):
    plan = Plan(validation=0.2, test=0.2, colluders=0, exact=exact)
    simulate(ROWS, ROWS * 2, plan=plan, spec=SPEC, seed=1, out=tmp_path / "run")
    audit = audit_run(tmp_path / "run")
    assert audit.sound and len(audit.candidates.cases.member) == 600
    assert audit.owners[0].membership == audit.owners[1].membership
    if exact:
        assert audit.strongest.membership.measured.value > 0.98
        return
    one, two = (stats.norm.cdf(k * rho_of(plan.epsilon, plan.delta) ** 0.5) for k in (1, 2))
    assert audit.auc_ceiling == pytest.approx(two, abs=1e-3)
    assert one < audit.worst_case_auc < two
    assert audit.guarantee is Guarantee.HOLDS and "that several owners hold" in audit.as_page()
