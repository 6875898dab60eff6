"""Attacks on the final model, for an observer who holds the key."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sottovoce.auditor.run.attacks.attack_scores import AttackScores, Peers
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.attacks.columns import stationarity_scores
from sottovoce.client.using.classifier import Classifier
from sottovoce.common.protocol.linear import Floats


@dataclass(frozen=True)
class _Weights:
    """Each position's scale (0 if dropped), and its row of `weights`, which has one for each class.

    Dropped positions share a last row of zeros.
    """

    scale: Floats
    rows: NDArray[np.int32]
    weights: Floats
    scores: Floats


def model_attacks(
    classifier: Classifier | None, candidates: Candidates, classes: int
) -> tuple[AttackScores, AttackScores]:
    """The scores in the run's model, if it has one, and in a model made with no protection."""
    noisy = classifier is not None and classifier.model.epsilon is not None
    peers = Peers(candidates.vectors.matrix, candidates.documents.classes, noisy=noisy)
    real = AttackScores()
    if classifier is not None:
        real = _attacks(_over_all_positions(classifier, candidates), candidates, peers)
        if classifier.model.spec.encoder is not None:
            real.documents["columns"] = candidates.units @ stationarity_scores(
                classifier, candidates
            )
    return real, _attacks(_unprotected(candidates, classes), candidates, peers)


def _attacks(model: _Weights, candidates: Candidates, peers: Peers) -> AttackScores:
    """A model keeps the positions that it met in training, and leans each towards its class."""
    classes, words = candidates.documents.classes, candidates.words
    scores, everyone = model.scores.copy(), np.arange(len(classes))
    right = scores[everyone, classes]
    scores[everyone, classes] = -np.inf
    class_weight = model.weights[model.rows[peers.positions], peers.classes]
    documents = {
        "kept": peers.z_scores((model.scale[peers.positions] != 0).astype(float)),
        "scale": peers.z_scores(model.scale[peers.positions]),
        "weight": peers.z_scores(class_weight),
        "side": peers.z_scores(np.sign(class_weight)),
        "margin": right - scores.max(axis=1),
    }
    positions = candidates.positions
    rows = model.rows[positions]
    return AttackScores(
        {name: candidates.units @ score for name, score in documents.items()},
        {
            "kept": (model.scale[positions] != 0).mean(axis=1),
            "weight": model.weights[rows, classes[words.documents, None]].sum(axis=1),
        },
    )


def _over_all_positions(classifier: Classifier, candidates: Candidates) -> _Weights:
    model, view = classifier.model, classifier.model.view
    kept = slice(None) if view.positions is None else view.positions
    flat = _centred(model.weights.reshape(view.width, -1).astype(float))
    scale = np.zeros(model.spec.positions)
    scale[kept] = 1 if view.scale is None else view.scale
    rows = np.full(len(scale), view.kept, np.int32)
    rows[kept], flat[view.kept] = np.arange(view.kept), 0
    scores = _centred(classifier.scores_of(candidates.vectors))
    return _Weights(scale, rows, flat[: view.kept + 1], scores)


def _unprotected(candidates: Candidates, classes: int) -> _Weights:
    """The plainest model, from the training documents with no noise: log counts by class."""
    matrix, trained = candidates.vectors.matrix, np.flatnonzero(candidates.member)
    labels = sparse.csr_array(
        (np.ones(len(trained), np.float32), (candidates.documents.classes[trained], trained)),
        shape=(classes, matrix.shape[0]),
    )
    used = labels.sum(axis=0) @ matrix > 0
    rows = np.where(used, np.cumsum(used) - 1, used.sum()).astype(np.int32)
    shape = matrix.shape[0], used.sum() + 1
    narrow = sparse.csr_array((matrix.data, rows[matrix.indices], matrix.indptr), shape=shape)
    weights = (labels @ narrow).T.toarray(order="C")
    np.log1p(weights, out=weights)
    weights -= weights.mean(axis=1, keepdims=True)
    return _Weights(used.astype(float), rows, weights, narrow @ weights)


def _centred(table: Floats) -> Floats:
    """A column for each class, measured from the classes' mean."""
    if table.shape[1] == 1:
        table = np.hstack([np.zeros_like(table), table])
    centred: Floats = table - table.mean(axis=1, keepdims=True)
    return centred
