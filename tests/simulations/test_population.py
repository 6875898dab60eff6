import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.client.privacy.layout import Run
from sottovoce.client.reading import ReadOptions, read_corpus
from sottovoce.common.features.spec import Spec
from sottovoce.simulations import simulate
from sottovoce.simulations.population import (
    deal_out,
    even_partition,
    group,
    population_of,
    skewed_partition,
)


@given(st.lists(st.integers(0, 3), min_size=1), st.integers(1, 12), st.floats(1e-3, 1e6))
def test_every_document_has_exactly_one_owner(classes, owners, alpha):
    random = np.random.default_rng(0)
    even = group(even_partition(len(classes), owners, random), owners)
    for shares in (even, group(skewed_partition(np.array(classes), owners, alpha, random), owners)):
        assert len(shares) == owners
        assert sorted(np.concatenate(shares)) == list(range(len(classes)))
    assert np.ptp([len(share) for share in even]) <= 1


def test_skew_has_the_dirichlets_variance():
    owners, alpha, classes = 20, 0.5, np.repeat(np.arange(60), 2000)
    shares = group(skewed_partition(classes, owners, alpha, np.random.default_rng(0)), owners)
    proportions = np.array([np.bincount(classes[share], minlength=60) for share in shares]) / 2000
    expected = (owners - 1) / (owners**2 * (owners * alpha + 1))
    assert 0.8 < proportions.var() / expected < 1.2


@pytest.mark.parametrize("skew", [None, 0.5])
def test_an_author_stays_with_one_owner(skew):
    rows = [{"text": f"text {n}", "label": "ab"[n % 2], "by": f"a{n % 25}"} for n in range(200)]
    corpus, random = read_corpus(rows, ReadOptions(author_column="by")), np.random.default_rng(0)
    digests = np.arange(200, dtype=np.uint64)
    documents = population_of([corpus], ["file"], ("a", "b")).documents
    dealt = deal_out(documents, digests, 4, skew, random)
    assert sum(len(set(share % 25)) for share in dealt.owners.values()) == 25


@pytest.mark.parametrize("skew", [None, 0.5])
def test_copies_stay_with_one_owner(skew, tmp_path):
    pairs = [(form.format(n), "ab"[n % 2]) for form in ("text {}", "TEXT  {}") for n in range(60)]
    simulate(pairs, owners=4, skew=skew, spec=Spec(positions=64), seed=0, out=tmp_path / "run")
    stored = map(Run, tmp_path.glob("run/owners/*/runs/*"))
    held = [{text.split()[1] for text in one.read_documents().texts} for one in stored]
    assert len(held) == 4 and sum(map(len, held)) == 60
