import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import chisquare

from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.release.randomiser import (
    MOST_SHOWN,
    Randomiser,
    design,
    kept_positions,
    randomise,
)
from sottovoce.client.release.sanitising import RANDOMISED_SPEC
from sottovoce.client.sanitiser import vocabulary

KEY = SharedKey(bytes(32))
SMALL = [
    Randomiser(1.5, 6, 2, 2, 3, 1),
    Randomiser(3.0, 7, 3, 3, 2, 2),
    Randomiser(1.0, 4, 1, 2, 1, 1),
]


def definition(mechanism, own, label):
    """Every output's probability, by enumeration from the definition in docs/release.md."""
    everything = range(mechanism.positions)
    outputs = list(product(combinations(everything, mechanism.shown), range(mechanism.classes)))
    paddings = list(combinations(set(everything) - set(own), mechanism.kept - len(own)))
    total = np.zeros(len(outputs))
    for padding in paddings:
        kept = {*own, *padding}
        faithful = [
            said == label and len(kept & set(shown)) >= mechanism.needed for shown, said in outputs
        ]
        weights = np.where(faithful, math.exp(mechanism.epsilon), 1)
        total += weights / weights.sum()
    return dict(zip(outputs, total / len(paddings), strict=True))


def documents(mechanism):
    for size in range(mechanism.kept + 1):
        yield from product(combinations(range(mechanism.positions), size), range(mechanism.classes))


@pytest.mark.parametrize("mechanism", SMALL)
def test_no_two_documents_differ_by_more_than_epsilon(mechanism):
    table = np.log([list(definition(mechanism, *each).values()) for each in documents(mechanism)])
    assert np.ptp(table, axis=0).max() == pytest.approx(mechanism.epsilon)


@pytest.mark.parametrize("mechanism", SMALL)
@pytest.mark.parametrize("own", [(), (3,), (0, 2)])
def test_the_sampler_follows_the_definition(mechanism, own):
    count, label = 30_000, mechanism.classes - 1
    kept = csr_array(np.tile(np.isin(range(mechanism.positions), own), (count, 1)))
    matrix, classes = randomise(kept, np.full(count, label), mechanism, Keystream(bytes(32)))
    seen = Counter(
        zip(map(tuple, matrix.indices.reshape(count, -1).tolist()), classes.tolist(), strict=True)
    )
    expected = definition(mechanism, own, label)
    assert set(seen) <= set(expected)
    test = chisquare([seen[output] for output in expected], [count * p for p in expected.values()])
    assert test.pvalue > 0.001


@pytest.mark.parametrize("mechanism", SMALL[:2])
def test_the_auditors_likelihoods_are_exact(mechanism):
    table = mechanism.likelihoods()
    for own in [(), (3,), (0, 2)]:
        chances = definition(mechanism, own, 0)
        for (shown, label), chance in chances.items():
            if label == 0:
                overlap = len(set(own) & set(shown))
                assert table[len(own), overlap] == pytest.approx(chance / chances[shown, 1])


@given(st.floats(1e-9, 1e6), st.sampled_from([2, 3, 17, 8192, 2**24]), st.integers(1, 64))
def test_any_setting_gives_small_vectors_and_honest_odds(epsilon, positions, classes):
    mechanism = design(epsilon, positions, classes)
    assert 1 < mechanism.odds <= 1 + Fraction(math.expm1(min(epsilon, 700)))
    kept = csr_array(([1], ([0], [1])), shape=(3, positions))
    matrix, labels = randomise(kept, np.zeros(3, int), mechanism, Keystream())
    assert matrix.has_canonical_format
    assert set(np.diff(matrix.indptr)) == {mechanism.shown}
    assert mechanism.shown <= MOST_SHOWN
    assert set(labels) <= set(range(classes))


def kept(texts):
    words = vocabulary(texts, KEY, RANDOMISED_SPEC)
    return kept_positions(words, RANDOMISED_SPEC.positions, 8).toarray()


texts = st.lists(st.sampled_from(["good", "awful", "love", *"abcdefghijklmn"])).map(" ".join)


@given(texts, st.lists(texts, max_size=4))
def test_what_a_document_keeps_depends_on_no_other(text, others):
    alone = kept([text])[0]
    assert alone.sum() == min(len(set(text.split())), 8)
    np.testing.assert_array_equal(kept([*others, text])[-1], alone)


def test_sentiment_words_are_kept_first():
    row = kept([" ".join(f"w{number}" for number in range(300)) + " awful superb"])[0]
    assert row[vocabulary(["awful", "superb"], KEY, RANDOMISED_SPEC).positions].all()
