import pytest

from sottovoce.auditor.intervals import rate
from sottovoce.auditor.risk import Gate, Risk, Verdict, gate, overall


def risk(hits, trials=1000, *, chance=0.001, control=0.001, unprotected=1.0):
    return Risk(
        name="relink",
        test="Re-linking",
        observer="The observer holds the key.",
        measure="documents re-linked",
        measured=rate(hits, trials),
        chance=chance,
        control=rate(control * trials, trials),
        unprotected=rate(unprotected * trials, trials),
    )


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (risk(950), Verdict.SERIOUS),
        (risk(5, 5, chance=0.2, control=0.2), Verdict.SERIOUS),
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
        ([risk(0, 20), risk(60)], Gate.EXCEEDED),
        ([risk(48)], Gate.INCONCLUSIVE),
        ([risk(1), risk(1, unprotected=0.001)], Gate.INCONCLUSIVE),
        ([], Gate.INCONCLUSIVE),
    ],
)
def test_the_gate_passes_only_what_was_shown(risks, status):
    assert gate(risks, 0.05) is status
