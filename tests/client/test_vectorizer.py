import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from sottovoce.client import BloomVectorizer, SharedKey

KEY = b"markermarkermarkermarkermarker.."
TEXTS = ["Good, good food!", "Bad food.", "Very good service", "very bad, bad service"] * 3
LABELS = [1, 0] * 6


@pytest.mark.parametrize(
    ("weighting", "peer"),
    [
        ("counts", CountVectorizer(ngram_range=(1, 2))),
        ("presence", CountVectorizer(ngram_range=(1, 2), binary=True)),
        ("tfidf", TfidfVectorizer(ngram_range=(1, 2))),
    ],
)
def test_it_is_scikit_learns_matrix_with_the_columns_moved(weighting, peer):
    vectorizer = BloomVectorizer(KEY, ngram_range=(1, 2), weighting=weighting)
    ours, theirs = vectorizer.fit(TEXTS).transform(TEXTS), peer.fit_transform(TEXTS)
    assert (ours @ ours.T).toarray() == pytest.approx((theirs @ theirs.T).toarray(), abs=1e-6)


def test_only_tfidf_needs_fitting():
    assert make_pipeline(BloomVectorizer(KEY, n_features=64)).transform(TEXTS).shape == (12, 64)
    with pytest.raises(NotFittedError):
        BloomVectorizer(KEY, weighting="tfidf").transform(TEXTS)


def test_any_iterable_and_either_form_of_key_will_do():
    expected = BloomVectorizer(KEY).transform(TEXTS)
    for texts in (iter(TEXTS), tuple(TEXTS), np.array(TEXTS), np.array(TEXTS, object)):
        assert (clone(BloomVectorizer(SharedKey(KEY))).transform(texts) != expected).nnz == 0


def test_grid_search_works_and_never_shows_the_key():
    grid = {
        "bloomvectorizer__n_features": np.array([2, 1000]),
        "bloomvectorizer__ngram_range": [[1, 1], (1, 2)],
    }
    pipeline = make_pipeline(BloomVectorizer(key=KEY), LogisticRegression())
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.predict(["so good", "so bad"]).tolist() == [1, 0]
    assert search.best_estimator_[0].get_params()["key"] == KEY
    for shown in (pipeline[0], pipeline, search):
        assert "markermarker" not in f"{shown!r} {estimator_html_repr(shown)} {shown.get_params()}"


@pytest.mark.parametrize("wrong", [{"key": b"short"}, {"n_features": 0}, {"ngram_range": (2, 1)}])
def test_fit_checks_the_parameters(wrong):
    with pytest.raises(ValueError, match="must be"):
        BloomVectorizer(**{"key": KEY, **wrong}).fit(TEXTS)


@pytest.mark.parametrize("column", ["text", ["text"]])
def test_a_column_transformer_can_feed_it_texts_with_gaps(column):
    frame = pd.DataFrame({"text": ["Good food \ud83d", np.nan], "stars": [5, 1]}, dtype=object)
    found = make_column_transformer((BloomVectorizer(KEY), column)).fit_transform(frame)
    assert (found != BloomVectorizer(KEY).transform(["Good food \ufffd", ""])).nnz == 0
