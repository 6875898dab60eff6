import numpy as np
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sottovoce.client import Classifier, predict
from sottovoce.client.key import SharedKey
from sottovoce.client.rows import rows_of
from sottovoce.client.sanitiser import vectorise
from sottovoce.common.errors import SottovoceError
from sottovoce.simulations import simulate
from tests.federations import reviews

THREE = ("bad", "good", "so-so")
TEXTS, TRUTH = map(list, zip(*reviews(2500, seed=9, labels=THREE), strict=True))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier") / "run"
    simulate(reviews(3000, labels=THREE), owners=3, seed=0, out=out)
    return out


@pytest.fixture(scope="module")
def classifier(run):
    return Classifier.load(run)


def test_it_learns_three_classes_with_honest_probabilities(classifier):
    chances = classifier.predict_proba(TEXTS)
    accuracy = classifier.score(TEXTS, TRUTH)
    assert accuracy > 0.9
    assert chances.sum(axis=1) == pytest.approx(1)
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert (classifier.classes_[chances.argmax(axis=1)] == classifier.predict(TEXTS)).all()


def test_it_scores_as_the_owners_did_in_training(classifier):
    model = classifier.model
    rows = rows_of(vectorise(TEXTS, classifier.key, model.spec), model.view)
    assert np.allclose(
        classifier.decision_function(TEXTS), rows.scores(model.weights) * model.sharpness
    )


def test_a_text_scores_the_same_alone_and_in_any_container(classifier):
    together = classifier.predict_proba(TEXTS)[-3:]
    for form in (list, tuple, iter, np.array, pl.Series):
        assert np.array_equal(classifier.predict_proba(form(TEXTS[-3:])), together)
    assert classifier.predict([]).shape == (0,)
    assert classifier.predict([""]).shape == (1,)


def test_it_works_in_scikit_learns_scorers_and_pipelines(classifier):
    pipeline = make_pipeline(FunctionTransformer(np.strings.upper), classifier)
    assert is_classifier(classifier)
    assert get_scorer("accuracy")(pipeline, TEXTS, TRUTH) == classifier.score(TEXTS, TRUTH)
    assert get_scorer("roc_auc_ovr")(classifier, TEXTS, TRUTH) > 0.95


def test_each_owner_holds_the_same_model(run, classifier):
    for site in (run / "owners").iterdir():
        assert np.array_equal(Classifier.load(site).model.weights, classifier.model.weights)


def test_predicting_a_prediction_keeps_both(classifier):
    once = predict(classifier, pl.DataFrame({"id": [2, 1], "text": ["hint1x1 hint1x2", ""]}))
    twice = predict(classifier, once)
    assert once.columns == ["id", "text", "prediction", "confidence", "p_bad", "p_good", "p_so-so"]
    assert twice["new_prediction"].to_list() == twice["prediction"].to_list()
    assert once["prediction"][0] == "good"


def test_mistakes_get_a_clear_error(classifier, tmp_path):
    with pytest.raises(SottovoceError, match="not the shared key"):
        Classifier(classifier.model, SharedKey(bytes(32)))
    with pytest.raises(SottovoceError, match="holds no model"):
        Classifier.load(tmp_path)
    with pytest.raises(SottovoceError, match="not a single string"):
        classifier.predict("one text")
    with pytest.raises(SottovoceError, match="not a table"):
        classifier.predict(pl.DataFrame({"text": TEXTS}))
    with pytest.raises(SottovoceError, match="no label"):
        classifier.score(["one text"], ["great"])
