"""Terms at keyed positions, as docs/vectors.md specifies."""

import numpy as np

from sottovoce.client.sanitiser.blocks import Batch, Features
from sottovoce.client.sanitiser.blocks.bloom.matrix import RowMaker, stacked
from sottovoce.client.sanitiser.blocks.bloom.readable_terms import vocabulary
from sottovoce.client.sanitiser.blocks.bloom.terms import Terms, dropped

__all__ = ["features", "vocabulary"]


def features(batch: Batch) -> Features:
    tokens, key, spec, _ = batch
    terms = Terms(tokens.words, key, spec, dropped(spec) - tokens.without)
    matrix = stacked(tokens.map(RowMaker(terms, key, spec)), spec)
    return Features(np.empty((matrix.shape[0], 0), np.float32), matrix)
