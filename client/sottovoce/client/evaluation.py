"""Scoring a model on a labelled file, at one owner and without noise."""

from sottovoce.client.classifier import Classifier
from sottovoce.client.reading import ReadOptions, Source, class_indices, read_corpus
from sottovoce.common.files import StrPath
from sottovoce.common.metrics import Quality, confusion_matrix, quality_of


def evaluate(
    run: StrPath | Classifier, source: Source, options: ReadOptions | None = None
) -> Quality:
    classifier = run if isinstance(run, Classifier) else Classifier.load(run)
    labels = classifier.model.labels
    corpus = read_corpus(source, options or ReadOptions())
    truth = class_indices(corpus, labels)
    predicted = classifier.predict_proba(corpus.texts).argmax(axis=1)
    return quality_of(confusion_matrix(truth, predicted, len(labels)), labels)
