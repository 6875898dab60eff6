"""Clues from the final model, for an observer who holds the key."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sottovoce.auditor.run.candidates import Candidates
from sottovoce.auditor.run.clues import Clues, Peers
from sottovoce.client.classifier import Classifier
from sottovoce.common.linear import Floats


@dataclass(frozen=True)
class _Weights:
    """A model over all positions: each one's scale (0 if dropped), and weight for each class."""

    scale: Floats
    weights: Floats
    scores: Floats


def model_clues(
    classifier: Classifier | None, candidates: Candidates, classes: int
) -> tuple[Clues, Clues]:
    """The clues in the run's model, if it has one, and in a model made with no protection."""
    noisy = classifier is not None and classifier.model.epsilon is not None
    peers = Peers(candidates.vectors.matrix, candidates.documents.classes, noisy=noisy)
    real = _clues(_spread(classifier, candidates), candidates, peers) if classifier else Clues()
    return real, _clues(_unprotected(candidates, classes), candidates, peers)


def _clues(model: _Weights, candidates: Candidates, peers: Peers) -> Clues:
    """A model keeps the positions that it met in training, and leans each towards its class."""
    classes, words = candidates.documents.classes, candidates.words
    scores, everyone = model.scores.copy(), np.arange(len(classes))
    right = scores[everyone, classes]
    scores[everyone, classes] = -np.inf
    lean = model.weights[peers.positions, peers.classes]
    documents = {
        "kept": peers.surprise((model.scale[peers.positions] != 0).astype(float)),
        "scale": peers.surprise(model.scale[peers.positions]),
        "lean": peers.surprise(lean),
        "side": peers.surprise(np.sign(lean)),
        "margin": right - scores.max(axis=1),
    }
    positions = candidates.positions
    return Clues(
        {name: candidates.units @ clue for name, clue in documents.items()},
        {
            "kept": (model.scale[positions] != 0).mean(axis=1),
            "lean": model.weights[positions, classes[words.documents, None]].sum(axis=1),
        },
    )


def _spread(classifier: Classifier, candidates: Candidates) -> _Weights:
    model, view = classifier.model, classifier.model.view
    kept = slice(None) if view.positions is None else view.positions
    flat = _centred(model.weights.reshape(view.width, -1).astype(float))
    scale = np.zeros(model.spec.positions)
    weights = np.zeros((len(scale), flat.shape[1]))
    scale[kept] = 1 if view.scale is None else view.scale
    weights[kept] = flat[: view.kept]
    return _Weights(scale, weights, _centred(classifier.scores_of(candidates.vectors)))


def _unprotected(candidates: Candidates, classes: int) -> _Weights:
    """The plainest model, from the training documents with no noise: log counts by class."""
    matrix, trained = candidates.vectors.matrix, np.flatnonzero(candidates.member)
    labels = sparse.csr_array(
        (np.ones(len(trained), np.float32), (candidates.documents.classes[trained], trained)),
        shape=(classes, matrix.shape[0]),
    )
    counts = (labels @ matrix).toarray().T
    weights = _centred(np.log1p(counts))
    return _Weights(counts.any(axis=1).astype(float), weights, matrix @ weights)


def _centred(table: Floats) -> Floats:
    """A column for each class, measured from the classes' mean."""
    if table.shape[1] == 1:
        table = np.hstack([np.zeros_like(table), table])
    centred: Floats = table - table.mean(axis=1, keepdims=True)
    return centred
