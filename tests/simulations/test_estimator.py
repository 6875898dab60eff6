import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from sottovoce.common import Plan, SottovoceError, Spec
from sottovoce.simulations import FederatedClassifier, simulate
from tests.federations import reviews

SPEC = Spec(positions=2**12)
TEXTS, TRUTH = map(np.array, zip(*reviews(600), strict=True))
OWNERS = np.arange(600) % 2
MODEL = FederatedClassifier(spec=SPEC, n_owners=2, random_state=0)


def test_it_trains_what_simulate_does():
    fitted = clone(MODEL).fit(TEXTS, TRUTH)
    pairs = reviews(600)
    expected = simulate(pairs, owners=2, spec=SPEC, plan=Plan(test=0.0), seed=0).classifier
    assert np.array_equal(fitted.predict_proba(TEXTS), expected.predict_proba(TEXTS))
    with pytest.raises(NotFittedError):
        clone(fitted).predict(TEXTS)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_it_takes_a_generator_and_leaves_out_rows_as_a_file_does(generator):
    frame = pd.DataFrame({"text": [*TEXTS, np.nan, "", "fine"], "label": [*TRUTH, "x", "y", None]})
    fitted = clone(MODEL).set_params(random_state=generator(0)).fit(frame[["text"]], frame.label)
    expected = clone(MODEL).set_params(random_state=generator(0)).fit(TEXTS, TRUTH)
    assert np.array_equal(fitted.predict_proba(TEXTS), expected.predict_proba(TEXTS))
    assert fitted.score(frame.text, frame.label) == expected.score(TEXTS, TRUTH)


def test_cross_validation_never_scores_training_text():
    shuffled = np.random.default_rng(0).permutation(TRUTH)
    exact = clone(MODEL).set_params(exact=True, colluders=0, model="bayes")
    assert exact.fit(TEXTS, shuffled).score(TEXTS, shuffled) > 0.7
    assert cross_val_score(exact, TEXTS, shuffled, cv=2, params={"owners": OWNERS}).mean() < 0.58


def test_a_grid_search_prefers_less_noise():
    search = GridSearchCV(MODEL, {"epsilon": np.array([0.01, 10])}, cv=2, scoring="neg_log_loss")
    best = search.fit(pd.Series(TEXTS), TRUTH, owners=np.arange(600) % 3).best_estimator_
    assert (best.epsilon, best.result_.owners) == (10, 3)


@pytest.mark.parametrize("labels", [(1, 2, 10), (True, False), ("Bad", "good"), (1.0, 5.0)])
def test_labels_come_back_as_they_were_given(labels):
    texts, truth = map(list, zip(*reviews(600, labels=labels), strict=True))
    fitted = clone(MODEL).set_params(epsilon=30).fit(texts, truth, authors=range(600))
    assert fitted.classes_.tolist() == sorted(labels)
    assert fitted.score(texts, truth) > 0.8
    assert (
        fitted.classes_[fitted.predict_proba(texts).argmax(axis=1)] == fitted.predict(texts)
    ).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEXTS, TRUTH[1:]), "600 texts and 599 labels"),
        ((TEXTS, TRUTH, OWNERS[1:]), "one name for each"),
        ((TEXTS, TRUTH, [*OWNERS[1:], None]), "no name for text 600"),
        ((TEXTS[:2], ["Good", "good"]), "spell them alike"),
        ((pd.DataFrame({"text": TEXTS, "id": 1}), TRUTH), "not a table"),
    ],
)
def test_mistakes_get_a_clear_error(arguments, message):
    with pytest.raises(SottovoceError, match=message):
        clone(MODEL).fit(*arguments)
