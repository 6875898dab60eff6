"""Sampling a corpus, dealing it into folds, and marking predictions."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import f1_score

from sottovoce.common.protocol.linear import Classes
from sottovoce.common.results.intervals import mean_rate
from sottovoce.simulations.running.partitions import Indices
from sottovoce.simulations.studies.measurements import Measurement

# A sample's text is bounded too, or long documents would undo the bound on their number.
_BYTES_PER_DOCUMENT = 1600


def sample_of(texts: pl.Series, most: int, random: np.random.Generator) -> Indices:
    """A random choice in random order, so that any first few are a fair sample too."""
    order = random.permutation(len(texts))[:most]
    sizes = np.cumsum(texts.str.len_bytes().to_numpy()[order], dtype=np.int64)
    return order[: max(int(np.searchsorted(sizes, most * _BYTES_PER_DOCUMENT, "right")), 1)]


def deal(digests: NDArray[np.uint64], strata: Classes, folds: int) -> Indices:
    """Each document's fold. Strata are spread evenly, and copies of a text stay together."""
    _, first, group = np.unique(digests, return_index=True, return_inverse=True)
    order = np.argsort(strata[first], kind="stable")
    return (np.argsort(order) % folds)[group]


def held_out(fold_of: Indices, classes: Classes, enough: int) -> Iterator[NDArray[np.bool]]:
    """A mask for each fold that leaves two classes to learn, until `enough` are held out."""
    count = int(fold_of.max()) + 1
    for fold in range(min(count, math.ceil(enough * count / len(fold_of)))):
        if np.unique(classes[fold_of != fold]).size > 1:
            yield fold_of == fold


def quality_rows(row: Measurement, truth: Classes, predicted: Classes) -> list[Measurement]:
    f1 = f1_score(truth, predicted, average="macro", zero_division=0.0)
    return [
        row.estimated("accuracy", mean_rate(truth == predicted)),
        row.measured("macro_f1", f1, len(truth)),
    ]
