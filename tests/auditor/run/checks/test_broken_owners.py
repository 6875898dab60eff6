"""Owners that break the protocol. A fault that the auditor's own process shares is caught too."""

import numpy as np
import pytest

from sottovoce.auditor import audit_run
from sottovoce.auditor.risk import Verdict
from sottovoce.auditor.run.checks.checklist import Check
from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.privacy import owner, snapshot
from sottovoce.client.privacy.clipping import Contributions
from sottovoce.client.privacy.masks import Masks
from sottovoce.client.privacy.noise import discrete_gaussian
from sottovoce.client.privacy.policy import Policy
from sottovoce.common.protocol.request import Request
from tests.auditor.run.runs import failures, make_run, named_reviews


def no_masks(patch):
    patch.setattr(Masks, "_apply", lambda *arguments, adding: None)


def reused_mask(patch):
    apply = Masks._apply
    patch.setattr(
        Masks,
        "_apply",
        lambda self, words, cohort, _, adding: apply(self, words, cohort, b"", adding=adding),
    )


def scaled_noise(factor):
    def fault(patch):
        share = Request.owner_sigma
        patch.setattr(Request, "owner_sigma", lambda *arguments: share(*arguments) * factor)

    return fault


def repeated_noise(patch):
    patch.setattr(
        owner,
        "discrete_gaussian",
        lambda sigma, count, _: discrete_gaussian(sigma, count, Keystream(bytes(32))),
    )


def sparse_noise(patch):
    """The right variance, but three values in four are left bare."""
    patch.setattr(
        owner,
        "discrete_gaussian",
        lambda sigma, count, stream: (
            discrete_gaussian(2 * sigma, count, stream) * (np.arange(count) % 4 == 0)
        ),
    )


def no_clipping(patch):
    patch.setattr(
        snapshot,
        "clip_parts",
        lambda parts, clip, importance, authors: parts.scaled(importance / clip),
    )


def smuggled_value(patch):
    honest = Contributions.sum

    def smuggling(parts):
        values = honest(parts)
        values[0] += 0.01
        return values

    patch.setattr(Contributions, "sum", smuggling)


def audit_of(fault, folder, *, shared, **plan):
    with pytest.MonkeyPatch.context() as patch:
        fault(patch)
        make_run(folder / "run", named_reviews(300), **plan)  # 100 for each owner
        if not shared:
            patch.undo()
        audit = audit_run(folder / "run", owner="owner-1")
    assert audit.verdict is Verdict.SERIOUS
    return audit


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        (no_masks, Check.MASKS, "with no mask"),
        (reused_mask, Check.MASKS, "reuses the mask of round"),
        (scaled_noise(0.1), Check.NOISE, "holds 0.1"),
        (no_clipping, Check.BOUND, ""),
    ],
)
def test_a_broken_owner_is_caught(tmp_path, fault, check, words, shared):
    audit = audit_of(fault, tmp_path, shared=shared)
    (checked,) = [one for one in audit.checks if one.check is check]
    assert any(words in str(problem) for problem in checked.problems)
    assert audit.as_text().startswith("The record fails its checks")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (scaled_noise(0.95), "times the stated noise"),
        (repeated_noise, "repeats the noise"),
        (sparse_noise, "not Gaussian"),
    ],
)
def test_subtler_faults_in_the_noise_are_caught(tmp_path, fault, words):
    assert words in failures(audit_of(fault, tmp_path, shared=True))[Check.NOISE]


def test_an_exact_message_must_hold_the_sum_and_nothing_else(tmp_path):
    audit = audit_of(smuggled_value, tmp_path, shared=True, exact=True)
    assert "differs from the right sum in 1 of its values" in failures(audit)[Check.NOISE]


def test_too_little_noise_also_shows_as_risk(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        scaled_noise(0.1)(patch)
        make_run(tmp_path / "run")
    audit = audit_run(tmp_path / "run")
    assert audit.strongest.membership.above_ceiling and audit.strongest.confident.above_ceiling
    assert audit.strongest.membership.measured.low > 0.9
    assert audit.worst_case_auc > 0.99


def test_an_undercharged_ledger_is_caught_even_if_the_accountant_agrees(tmp_path, monkeypatch):
    cost = Request.rho
    monkeypatch.setattr(Request, "rho", lambda *arguments: cost(*arguments) / 2)
    found = failures(audit_run(make_run(tmp_path / "run", named_reviews(300), model="bayes")))
    assert "not charged what it cost" in found[Check.LEDGER]


def test_a_request_beyond_the_policy_is_reported(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Policy, "check", lambda *arguments: None)
        patch.setattr("sottovoce.common.settings.plan.rho_of", lambda epsilon, delta: 1.0)
        make_run(tmp_path / "run", named_reviews(300))
    audit = audit_run(tmp_path / "run")
    assert "should have been refused" in failures(audit)[Check.POLICY]
    assert audit.epsilon > 7
