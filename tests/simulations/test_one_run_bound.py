"""The one-run bound, against its paper and against mechanisms whose ε is known."""

import numpy as np
import pytest
from scipy import special

from sottovoce.common.accounting import rho_of
from sottovoce.simulations.canaries import guess, one_run_bound


@pytest.mark.parametrize(
    ("case", "published"),
    [
        ((100, 100, 75, 0), 0.702),
        ((100, 100, 75, 1e-4), 0.699),
        ((1000, 100, 75, 1e-4), 0.673),
        ((100_000, 1510, 1439, 1e-5), 2.675),
    ],
)
def test_the_bound_gives_the_figures_of_steinke_nasr_and_jagielski(case, published):
    assert one_run_bound(*case, 0.05) == pytest.approx(published, abs=1e-3)


def test_a_perfect_score_has_a_closed_form_and_a_poor_one_proves_nothing():
    assert one_run_bound(16, 16, 16, 0, 0.05) == pytest.approx(special.logit(0.05 ** (1 / 16)))
    assert [one_run_bound(100, 20, correct, 1e-6, 0.05) for correct in (0, 10)] == [0, 0]


def bounds(mechanism, canaries, trials, attacks=1):
    random = np.random.default_rng(0)
    for _ in range(trials):
        planted = random.random(canaries) < 0.5
        yield guess([mechanism(planted, random) for _ in range(attacks)], planted, 1e-6)[0]


def test_gaussian_noise_at_the_default_epsilon_is_bounded_usefully():
    shift = (2 * rho_of(3, 1e-6)) ** 0.5
    found = list(
        bounds(lambda planted, random: random.normal(shift * planted), canaries=40_000, trials=30)
    )
    assert np.mean(found) >= 1.4 and max(found) < 3


@pytest.mark.parametrize("attacks", [1, 2])
@pytest.mark.parametrize("epsilon", [0, 1])
def test_randomised_response_for_which_the_bound_is_tight_is_seldom_accused(epsilon, attacks):
    def respond(planted, random):
        truthful = random.random(len(planted)) < special.expit(epsilon)
        return (planted == truthful) + random.random(len(planted))

    found = np.array(list(bounds(respond, 2500, 1000, attacks)))
    assert 0.01 < np.mean(found > epsilon) <= 0.06  # 5%, and one and a half standard errors
