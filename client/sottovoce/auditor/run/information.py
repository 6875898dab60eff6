"""What taking part cost: words lost to collisions, and accuracy lost against going it alone."""

from dataclasses import dataclass

import numpy as np

from sottovoce.auditor.run.candidates import Candidates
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
    classes, places = candidates.documents.classes, candidates.places
    alone = np.zeros(len(held_out), np.int64)
    for place in np.unique(places[held_out]):
        own = places[held_out] == place
        trained = np.flatnonzero(candidates.member & (places == place))
        tested = held_out[own]
        # An owner has the public lexicon without joining, so its help is no gain.
        lexicon = candidates.vectors.columns[trained], candidates.vectors.columns[tested]
        alone[own] = learn_and_predict(
            words.matrix[trained], classes[trained], words.matrix[tested], lexicon
        )
    scores = model.scores_of(candidates.vectors.take(held_out))
    return Information(lost, accuracy_lost(classes[held_out], alone, model.decide(scores)))
