import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from sottovoce.auditor.risk import auc, roc

scores = st.lists(st.integers(0, 6), min_size=1, max_size=30)


@given(scores, scores)
def test_auc_and_roc_agree_with_scikit_learn_under_ties(members, others):
    truth = [1] * len(members) + [0] * len(others)
    found = auc(members, others)
    assert found.value == pytest.approx(roc_auc_score(truth, members + others))
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    expected = roc_curve(truth, members + others, drop_intermediate=False)
    np.testing.assert_allclose(roc(members, others), expected[:2])


@pytest.mark.parametrize(("shift", "spread"), [(0, 1), (1, 1), (3, 1), (1, 5)])
def test_auc_interval_covers_the_true_area(shift, spread):
    rng = np.random.default_rng(0)
    truth = norm.cdf(shift / np.hypot(1, spread))
    found = [auc(rng.normal(shift, spread, 40), rng.normal(0, 1, 200)) for _ in range(400)]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.925


def test_auc_with_an_empty_group_says_nothing():
    found = auc([1.0], [])
    assert (found.low, found.high, found.trials) == (0, 1, 0)
