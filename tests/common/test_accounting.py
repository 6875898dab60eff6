import math

import dp_accounting
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from sottovoce.common.accounting import epsilon_of, gaussian_rho, rho_of

rhos = st.floats(1e-4, 50)
deltas = st.sampled_from([1e-3, 1e-6, 1e-9, 1e-12])


@pytest.mark.parametrize("rho", [0.001, 0.02, 0.185, 1.0, 30.0])
@pytest.mark.parametrize("delta", [1e-5, 1e-6, 1e-10])
def test_epsilon_is_dp_accountings(rho, delta):
    accountant = dp_accounting.rdp.RdpAccountant(1 + np.geomspace(0.02, 2000, 4000))
    accountant.compose(dp_accounting.GaussianDpEvent(1 / math.sqrt(2 * rho)))
    assert epsilon_of(rho, delta) == pytest.approx(accountant.get_epsilon(delta), rel=1e-5)


@given(rhos, deltas)
def test_epsilon_lies_between_the_gaussians_own_and_the_textbook_bound(rho, delta):
    epsilon, mu = epsilon_of(rho, delta), math.sqrt(2 * rho)
    assert epsilon <= rho + 2 * math.sqrt(rho * math.log(1 / delta))
    true_delta = norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(
        -mu / 2 - epsilon / mu
    )
    assert true_delta <= delta


@given(st.floats(0.01, 1000), deltas)
def test_the_budget_is_spent_fully_and_never_exceeded(epsilon, delta):
    assert epsilon * (1 - 1e-9) <= epsilon_of(rho_of(epsilon, delta), delta) <= epsilon


def test_wide_noise_costs_what_a_gaussian_does():
    assert gaussian_rho(sensitivity=30, sigma=100, parts=9, length=10**6) == pytest.approx(0.045)


def test_narrow_shares_of_noise_cost_more():
    assert gaussian_rho(sensitivity=1, sigma=3, parts=9, length=10**4) > 3 / 18
