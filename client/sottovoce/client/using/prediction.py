"""Labelling new documents."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sottovoce.client.reading import ReadOptions, Source, read_batches
from sottovoce.client.using.classifier import Classifier
from sottovoce.common.protocol.linear import probabilities
from sottovoce.common.storage.files import StrPath


def predict(
    run: StrPath | Classifier, source: Source, options: ReadOptions | None = None
) -> pl.DataFrame:
    """Every row of `source`, in order, with its `prediction`, `confidence` and `p_LABEL`s."""
    return pl.concat(predict_batches(run, source, options), how="diagonal_relaxed")


def predict_batches(
    run: StrPath | Classifier, source: Source, options: ReadOptions | None = None
) -> Iterator[pl.DataFrame]:
    """`predict`, a batch at a time, for files too large to hold."""
    classifier = Classifier.of(run)
    labels = classifier.model.labels
    for batch in read_batches(source, options or ReadOptions()):
        scores = classifier.scores(batch.texts)
        chances, predicted = probabilities(scores), classifier.decide(scores)
        added = {
            "prediction": pl.Series(labels).gather(predicted),
            "confidence": pl.Series(chances[np.arange(len(chances)), predicted].round(4)),
            **{
                f"p_{label}": pl.Series(p)
                for label, p in zip(labels, chances.round(4).T, strict=True)
            },
        }
        # The input's own columns keep their names, even those of an earlier prediction.
        prefix = ""
        while any(prefix + name in batch.table.columns for name in added):
            prefix += "new_"
        yield batch.table.hstack([column.alias(prefix + name) for name, column in added.items()])
