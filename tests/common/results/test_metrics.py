import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from sottovoce.common.results.metrics import confusion_matrix, copies_in, quality_of

LABELS = ("a", "b", "c", "d")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_scores_are_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    quality = quality_of(confusion_matrix(truth, predicted, 4), LABELS)
    scores = metrics.precision_recall_fscore_support
    assert quality.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert (quality.macro_precision, quality.macro_recall, quality.macro_f1) == pytest.approx(
        scores(truth, predicted, average="macro", zero_division=0)[:3]
    )
    ours = [(c.precision, c.recall, c.f1, c.documents) for c in quality.classes.values()]
    assert np.allclose(
        np.transpose(ours), scores(truth, predicted, labels=range(4), zero_division=0)
    )


@pytest.mark.parametrize("copies", [1, 10])
def test_the_interval_covers_the_true_accuracy(copies):
    random = np.random.default_rng(1)
    covered = 0
    for _ in range(200):
        counts = random.multinomial(60, [0.4, 0.1, 0.1, 0.4]) * copies
        low, high = quality_of(counts, ("a", "b"), copies=copies).intervals["accuracy"]
        covered += low <= 0.8 <= high
    assert 180 <= covered < 200


def test_copies_are_counted_as_the_mean_document_finds_them():
    assert copies_in([7, 8, 9]) == 1
    assert copies_in([7, 7, 7, 9]) == (3 + 3 + 3 + 1) / 4
