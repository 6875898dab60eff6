import math
from functools import reduce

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


@pytest.mark.parametrize("parts", [1, 2, 3, 9, 50])
@pytest.mark.parametrize("share", [0.5, 0.8, 1.0])
def test_narrow_shares_cost_at_least_what_the_paper_charges(parts, share):
    """Kairouz, Liu and Steinke's Proposition 14. With two parts, τ is the one term we bound by."""
    sigma = share * math.sqrt(parts)
    tau = 10 * sum(math.exp(-2 * (math.pi * share) ** 2 * k / (k + 1)) for k in range(1, parts))
    paper = (2 / sigma + tau * math.sqrt(400)) ** 2 / 2
    ours = gaussian_rho(sensitivity=2, sigma=sigma, parts=parts, length=400)
    assert ours == pytest.approx(paper, rel=1e-12) if parts <= 2 else ours > paper


@pytest.mark.parametrize("parts", [2, 3])
def test_the_charge_covers_the_true_divergence_where_a_gaussians_would_not(parts):
    share, order = 0.5, 1.5
    one = np.exp(-((np.arange(-12, 13) / share) ** 2) / 2)
    total = reduce(np.convolve, [one / one.sum()] * parts)[parts * 6 : -parts * 6]
    divergence = np.log(total[1:] @ (total[1:] / total[:-1]) ** (order - 1)) / (order - 1)
    sigma = share * math.sqrt(parts)
    charge = gaussian_rho(sensitivity=1, sigma=sigma, parts=parts, length=1)
    assert 1 / (2 * sigma**2) < divergence / order <= charge
