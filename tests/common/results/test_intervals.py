import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from sottovoce.common.results.intervals import Estimate, Z, verdict_of, wilson


@given(st.integers(0, 5000), st.integers(0, 5000))
def test_wilson_agrees_with_scipy(successes, failures):
    trials = successes + failures
    expected = binomtest(successes, trials).proportion_ci(method="wilson") if trials else (0, 1)
    assert wilson(successes, trials) == pytest.approx(tuple(expected), abs=1e-12)


def test_noisy_counts_outside_the_trials_are_brought_inside():
    assert wilson(-3.5, 10) == wilson(0, 10)
    assert wilson(12.5, 10) == wilson(10, 10)
    assert wilson(1, -2) == (0, 1)


@pytest.mark.parametrize(
    ("successes", "trials", "noise"), [(30, 40, 2), (500, 900, 30), (8, 20, 1)]
)
def test_with_noise_each_end_is_where_the_score_test_rejects(successes, trials, noise):
    for p in wilson(successes, trials, noise):
        variance = trials * p * (1 - p) + noise**2 * (p**2 + (1 - p) ** 2)
        assert abs(successes - trials * p) == pytest.approx(Z * variance**0.5)


@pytest.mark.parametrize(
    ("interval", "trials", "verdict"),
    [
        ((0.01, 0.7), 12, "gains"),
        ((-0.2, -0.01), 200, "loses"),
        ((-0.05, 0.1), 200, "unproven"),
        ((-0.05, 0.1), 29, "unmeasured"),
        ((-0.08, 0.72), 200, "unmeasured"),
    ],
)
def test_a_verdict_follows_the_interval(interval, trials, verdict):
    assert verdict_of(Estimate(sum(interval) / 2, interval, trials)) == verdict
