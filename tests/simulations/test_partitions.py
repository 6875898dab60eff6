import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.simulations.partitions import even_partition, skewed_partition


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 12), st.floats(1e-3, 1e6))
def test_every_document_has_exactly_one_owner(classes, owners, alpha):
    random = np.random.default_rng(0)
    even = even_partition(len(classes), owners, random)
    for shares in (even, skewed_partition(np.array(classes), owners, alpha, random)):
        assert len(shares) == owners
        assert sorted(np.concatenate(shares)) == list(range(len(classes)))
    assert np.ptp([len(share) for share in even]) <= 1


def test_skew_has_the_dirichlets_variance():
    owners, alpha, classes = 20, 0.5, np.repeat(np.arange(60), 2000)
    shares = skewed_partition(classes, owners, alpha, np.random.default_rng(0))
    proportions = np.array([np.bincount(classes[share], minlength=60) for share in shares]) / 2000
    expected = (owners - 1) / (owners**2 * (owners * alpha + 1))
    assert 0.8 < proportions.var() / expected < 1.2
