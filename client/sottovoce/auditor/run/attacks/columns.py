"""Attacks on an encoder's columns, for an observer who holds the key.

Every document has a value in every column, and they vary together. Along their principal axes
they do not, and an axis on which the others hardly vary is where one document shows most.
"""

import numpy as np
from scipy import sparse

from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.client.sanitiser import Vectors
from sottovoce.client.using.classifier import Classifier
from sottovoce.common.features.blocks import encoder_block
from sottovoce.common.protocol.linear import Floats, Loss, slopes

_FLOOR = 1e-3  # of the typical variance: what is added to each, so that an empty axis says nothing


def principal_axes(columns: Floats) -> Floats:
    """A rotation, after which the columns are orthogonal to each other."""
    return np.linalg.eigh(columns.T @ columns).eigenvectors


def stationarity_scores(classifier: Classifier, candidates: Candidates) -> Floats:
    """How much each candidate is needed to account for the model's weights on the encoder.

    At the end of training, the weights are a multiple of the members' summed pulls on them. So
    they can be read as a total, to which the observer knows what each candidate would have added.
    """
    model, vectors = classifier.model, candidates.vectors
    assert model.spec.encoder is not None
    span = model.spec.spans[encoder_block(model.spec.encoder)]
    columns = vectors.columns[:, span].astype(np.float64)
    if model.view.offset is not None:
        columns -= model.view.offset[span]
    scores = classifier.scores_of(vectors) / model.sharpness
    loss: Loss = "squared_hinge" if model.kind == "svm" else "logistic"
    pulls = -slopes(scores, candidates.documents.classes, loss) * candidates.shares[:, None]
    # Few documents still pull on a trained model, and only those hide each other.
    axes = principal_axes(columns * np.linalg.norm(pulls, axis=1, keepdims=True))
    columns, weights = columns @ axes, axes.T @ _column_weights(classifier)[span]

    variance = (columns**2).T @ pulls**2
    precision = 1 / (variance + _FLOOR * np.median(variance) + 1e-30)
    everyone = columns.T @ pulls
    # The multiple is not known, so it is fitted. What is left over is the outsiders' doing.
    multiple = (precision * everyone * weights).sum() / ((precision * weights**2).sum() + 1e-30)
    left = precision * (everyone - multiple * weights)
    own = (columns**2 @ precision * pulls**2).sum(axis=1)
    ratios: Floats = own / 2 - (columns @ left * pulls).sum(axis=1)
    return ratios


def _column_weights(classifier: Classifier) -> Floats:
    """What a unit in each dense column adds to the scores, whatever the view does to it."""
    spec = classifier.model.spec
    units = np.eye(spec.columns + 1, spec.columns, dtype=np.float32)
    nowhere = sparse.csr_array((len(units), spec.positions), dtype=np.float32)
    scores = classifier.scores_of(Vectors(nowhere, units, np.zeros(len(units), np.uint64)))
    weights: Floats = scores[:-1] - scores[-1]
    return weights
