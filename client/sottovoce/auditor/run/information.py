"""What taking part cost: words lost to collisions, and accuracy lost against going it alone."""

from dataclasses import dataclass

import numpy as np

from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.utility import (
    AccuracyLost,
    WordsLost,
    accuracy_lost,
    learn_and_predict,
    words_lost,
)
from sottovoce.client.classifier import Classifier
from sottovoce.client.sanitiser import Vocabulary


@dataclass(frozen=True)
class Information:
    """`accuracy` is None if there is no model, or nothing was held out."""

    words: WordsLost
    accuracy: AccuracyLost | None


def information_lost(
    words: Vocabulary, model: Classifier | None, candidates: Candidates
) -> Information:
    """Each owner's held-out documents are labelled by the model, and by one of the owner's own."""
    lost, held_out = words_lost(words.matrix, words.positions), np.flatnonzero(~candidates.member)
    if model is None or not len(held_out):
        return Information(lost, None)
    classes, owner_indices = candidates.documents.classes, candidates.owner_indices
    alone = np.zeros(len(held_out), np.int64)
    for owner_index in np.unique(owner_indices[held_out]):
        own = owner_indices[held_out] == owner_index
        trained = np.flatnonzero(candidates.member & (owner_indices == owner_index))
        tested = held_out[own]
        # An owner has the public lexicon without joining, so its help is no gain.
        lexicon = candidates.vectors.columns[trained], candidates.vectors.columns[tested]
        alone[own] = learn_and_predict(
            words.matrix[trained], classes[trained], words.matrix[tested], lexicon
        )
    scores = model.scores_of(candidates.vectors.take(held_out))
    return Information(lost, accuracy_lost(classes[held_out], alone, model.decide(scores)))
