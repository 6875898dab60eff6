import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.naive_bayes import MultinomialNB

from sottovoce.client.sanitiser import vectorise
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.plan import Plan
from sottovoce.server.training.counting import ClassSums, log_ratios
from sottovoce.simulations.simulation import simulate
from tests.federations import KEY, LABELS, reviews

POOLED = Plan(model="bayes", exact=True, validation=0, test=0)


@pytest.mark.parametrize(
    ("labels", "spec"),
    [
        (LABELS, None),
        (("a", "b", "c"), Spec(positions=300, weighting="counts")),
        (LABELS, Spec(positions=4096, weighting="counts", scheme="classic", ngrams=(1, 3))),
    ],
)
def test_exact_equals_scikit_learn_on_the_pooled_vectors(labels, spec):
    pairs = [*reviews(400, labels=labels), ("plain1 " * 20_000, labels[0]), ("§", labels[1])]
    run = simulate(pairs, owners=4, skew=0.3, plan=POOLED, spec=spec, key=KEY, seed=0)
    spec = run.classifier.model.spec
    texts, classes = zip(*pairs, strict=True)
    reference = MultinomialNB().fit(vectorise(texts, KEY, spec).matrix.astype(float), classes)

    unseen = [text for text, _ in reviews(200, seed=1, labels=labels)] + ["§", "great new words"]
    vectors = vectorise(unseen, KEY, spec).matrix
    assert run.result.rounds == 1
    assert run.classifier.predict(unseen).tolist() == reference.predict(vectors).tolist()
    np.testing.assert_allclose(
        run.classifier.predict_proba(unseen), reference.predict_proba(vectors), atol=1e-5
    )


def test_a_class_with_no_documents_is_not_predicted():
    run = simulate(reviews(90), owners=3, labels=[*LABELS, "other"], plan=POOLED, seed=0)
    assert "other" not in run.classifier.predict(["", "unknown words", "hint0x1"])


@pytest.mark.parametrize("labels", [LABELS, ("a", "b", "c")])
def test_private_training_takes_two_rounds_and_nears_the_exact_model(labels):
    pairs, held_out = reviews(3000, labels=labels), reviews(1000, seed=1, labels=labels)
    exact = simulate(pairs, owners=3, test=held_out, plan=POOLED, seed=0).result
    plan = replace(POOLED, exact=False)
    private = simulate(pairs, owners=3, test=held_out, plan=plan, seed=0).result
    assert private.rounds == 2 and private.epsilon <= 3
    assert private.test.accuracy > exact.test.accuracy - 0.02 > 0.9


def test_on_the_papers_corpora_the_lexicon_columns_help(data):
    files = sorted((data / "uci").glob("*_labelled.txt"))
    plan = Plan(model="bayes", validation=0, test=0.25)
    scores = [
        simulate(*files, plan=plan, spec=Spec(lexicon=lexicon), seed=0).result.test.accuracy
        for lexicon in (False, True)
    ]
    assert scores[1] > max(0.78, scores[0] + 0.05)


def test_noise_alone_gets_almost_no_weight():
    sums = np.random.default_rng(0).normal(0, 2, (50_000, 2))
    sums[:10] += [90, 30]
    ratios, _ = log_ratios(ClassSums(sums, np.empty((0, 2)), np.array([500.0, 500.0]), 2.0, 1.0))
    odds = ratios[:, 0] - ratios[:, 1]
    assert odds[:10] == pytest.approx(np.log(3), abs=0.25)
    assert np.abs(odds[10:]).mean() < 0.02


def test_tfidf_is_refused():
    with pytest.raises(SottovoceError, match="another --weighting"):
        simulate(reviews(30), owners=3, plan=POOLED, spec=Spec(weighting="tfidf"))
