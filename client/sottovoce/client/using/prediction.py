"""Labelling new documents."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sottovoce.client.reading import ReadOptions, Source, read_batches
from sottovoce.client.reading.corpus import RowBatch
from sottovoce.client.reading.keywords import added_columns
from sottovoce.client.reading.table import is_blank
from sottovoce.client.using.classifier import Classifier
from sottovoce.common.protocol.linear import probabilities
from sottovoce.common.storage.files import StrPath
from sottovoce.common.threads import overlapped


def predict(
    run: StrPath | Classifier,
    source: Source,
    options: ReadOptions | None = None,
    *,
    shared: bool = False,
    personal: bool = False,
    owner: str | None = None,
) -> pl.DataFrame:
    """Every row of `source`, in order, with its `prediction`, `confidence` and `p_LABEL`s.

    These are null in a row that has no text. The keywords choose as in `Classifier.load`.
    """
    batches = predict_batches(run, source, options, shared=shared, personal=personal, owner=owner)
    return pl.concat(batches, how="diagonal_relaxed")


def predict_batches(
    run: StrPath | Classifier,
    source: Source,
    options: ReadOptions | None = None,
    *,
    shared: bool = False,
    personal: bool = False,
    owner: str | None = None,
) -> Iterator[pl.DataFrame]:
    """`predict`, a batch at a time, for files too large to hold."""
    classifier = Classifier.of(run, shared=shared, personal=personal, owner=owner)
    labels = classifier.model.labels

    def labelled(batch: RowBatch) -> pl.DataFrame:
        scores = classifier.scores(batch.texts)
        chances = probabilities(scores)
        predicted = classifier.decide(scores)
        confidence = chances[np.arange(len(chances)), predicted]
        columns = [pl.Series(labels).gather(predicted), confidence.round(4), *chances.round(4).T]
        names = added_columns(labels, batch.table.columns)
        added = pl.DataFrame(dict(zip(names, columns, strict=True)))
        written = pl.Series(~is_blank(batch.texts))
        return batch.table.hstack(added.select(pl.when(written).then(pl.all())))

    batches = read_batches(source, options or ReadOptions())
    # An encoder fills every core itself, and must stay where Ctrl-C reaches it.
    yield from (map if classifier.model.spec.encoder else overlapped)(labelled, batches)
