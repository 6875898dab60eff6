"""Floors under the published accuracy, a little below what other seeds give."""

import polars as pl
import pytest

from sottovoce.client.reading import read_corpus
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import simulate


@pytest.mark.parametrize(
    ("corpus", "plan", "floor"),
    [
        ("imdb", Plan(), 0.884),
        ("domains", Plan(model="svm"), 0.848),  # eight seeds: mean 0.858, deviation 0.003
        ("domains", Plan(exact=True), 0.887),
        ("emotions", Plan(), 0.625),
        ("emotions", Plan(exact=True), 0.75),
    ],
)
def test_accuracy_stays_above_its_floor(data, corpus, plan, floor):
    train, test = (
        pl.read_csv(data / corpus / f"{part}.csv.gz", columns=["text", "label"])
        for part in ("train", "test")
    )
    assert simulate(train, test=test, owners=10, plan=plan, seed=0).result.test.accuracy >= floor


def test_an_encoder_lifts_a_small_private_run_far_above_its_words(data):
    corpus = read_corpus(data / "uci/yelp_labelled.txt")
    pairs = list(zip(corpus.texts, corpus.labels, strict=True))
    run = simulate(pairs[:600], test=pairs[600:], owners=3, encoder="english", seed=0)
    assert run.result.test.accuracy >= 0.92


@pytest.mark.parametrize("model", ["logistic", "svm"])
def test_a_label_that_nobody_uses_costs_nothing(data, model):
    train, test = (
        pl.read_csv(data / f"domains/{part}.csv.gz", columns=["text", "label"])
        for part in ("train", "test")
    )
    labels = ["negative", "positive", "unsure"]
    run = simulate(train, test=test, owners=10, labels=labels, plan=Plan(model), seed=0)
    assert run.result.test.accuracy >= 0.85
    assert run.classifier.predict_proba(test["text"][:500])[:, 2].mean() < 0.01
