import pytest

from sottovoce.auditor.risk import (
    FALSE_ALARM,
    Gate,
    Guarantee,
    Risk,
    Verdict,
    gate,
    guarantee_of,
    least_rate,
    overall,
)
from sottovoce.common.results.intervals import rate


def risk(hits, trials=1000, *, chance=0.001, control=0.001, unprotected=1.0, ceiling=1.0):
    return Risk(
        name="relink",
        test="Re-linking",
        observer="The observer holds the key.",
        measure="documents re-linked",
        measured=rate(hits, trials),
        least=least_rate(hits / max(trials, 1), trials, FALSE_ALARM / 4),
        ceiling=ceiling,
        chance=chance,
        control=rate(control * trials, trials),
        unprotected=rate(unprotected * trials, trials),
    )


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (risk(950), Verdict.SERIOUS),
        (risk(8, 8, chance=0.2, control=0.2), Verdict.SERIOUS),
        (risk(4, 5, chance=0.2, control=0.2), Verdict.TOO_FEW),
        (risk(3), Verdict.NONE_FOUND),
        (risk(112, 195, chance=0.5), Verdict.TOO_FEW),
        (risk(100, chance=0.01, ceiling=0.043), Verdict.SERIOUS),
        (risk(55, chance=0.01, ceiling=0.043), Verdict.SOME),
        (risk(30), Verdict.SOME),
        (risk(1), Verdict.NONE_FOUND),
        (risk(580, chance=0.5, control=0.58), Verdict.NONE_FOUND),
        (risk(0, 20), Verdict.TOO_FEW),
        (risk(0, 0), Verdict.TOO_FEW),
        (risk(25, 50, chance=0.5, control=0.5), Verdict.TOO_FEW),
        (risk(1000, chance=1.0), Verdict.TOO_FEW),
        (risk(1, unprotected=0.001), Verdict.NO_POWER),
    ],
)
def test_verdicts(case, verdict):
    assert case.verdict is verdict


def test_excess_runs_from_chance_to_certainty():
    assert risk(750, chance=0.5).excess.value == 0.5
    assert risk(400, chance=0.5).excess.value == 0


def test_an_inconclusive_test_is_not_hidden_by_a_clean_one():
    assert overall([risk(1), risk(0, 20)]) is Verdict.TOO_FEW
    assert overall([risk(950), risk(0, 20)]) is Verdict.SERIOUS
    assert overall([]) is Verdict.TOO_FEW


@pytest.mark.parametrize(
    ("risks", "status"),
    [
        ([risk(1), risk(30)], Gate.PASSED),
        ([risk(0, 20), risk(80)], Gate.EXCEEDED),
        ([risk(60)], Gate.INCONCLUSIVE),
        ([risk(1, 5, ceiling=0.04)], Gate.PASSED),
        ([risk(48)], Gate.INCONCLUSIVE),
        ([risk(1), risk(1, unprotected=0.001)], Gate.INCONCLUSIVE),
        ([], Gate.INCONCLUSIVE),
    ],
)
def test_the_gate_passes_only_what_was_shown(risks, status):
    assert gate(risks, 0.05, Guarantee.HOLDS) is status


def test_a_ceiling_counts_only_while_the_guarantee_holds():
    few = [risk(0, 5, ceiling=0.04)]
    assert gate(few, 0.05, Guarantee.PER_COPY) is Gate.INCONCLUSIVE
    assert gate(few, 0.05, guarantee_of(few, None)) is Gate.EXCEEDED
    assert guarantee_of(few, 3) is Guarantee.HOLDS
    assert guarantee_of([*few, risk(100, ceiling=0.043)], 3) is Guarantee.CONTRADICTED
