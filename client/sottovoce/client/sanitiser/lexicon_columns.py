"""Dense columns from the public lexicons.

They are never hashed: known scores laid out by position would show which word is where. Only
sums in a fixed order, products, quotients and roots are used, so the bits never vary.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.sanitiser import cues
from sottovoce.client.sanitiser.ragged import Ragged
from sottovoce.client.sanitiser.tokens import Tokens
from sottovoce.common.protocol.linear import Floats

_RANGES = np.array([2.0, 1.0, 1.0, 2.0, 1.0])


def lexicon_columns(tokens: Tokens, known: cues.Cues) -> NDArray[np.float32]:
    return np.concatenate(tokens.map(partial(_columns, known)))


def _columns(known: cues.Cues, words: Ragged) -> NDArray[np.float32]:
    """For each document: balance, praise, blame, closing balance and negation."""
    flags = known.in_context(words)
    places = cues.flagged(flags, cues.SCORED)
    scores = known.polarities.take(words.values.take(places))
    for factor, affected in [
        (-0.6, cues.negated(words, flags)),
        (0.4, cues.overruled(words, flags)),
        (0.3, cues.following(words, flags, cues.UNREAL, len(flags))),
    ]:
        np.multiply(scores, factor, out=scores, where=affected.take(places))
    praise = np.maximum(scores, 0)
    blame = np.maximum(scores * -1.4, 0)
    scores = praise - blame

    rows = Ragged(places, places.searchsorted(words.bounds)).rows
    progress = (places + 1 - words.bounds.take(rows)) / words.sizes.take(rows)
    closing = scores * np.square(np.square(progress))

    def total(values: Floats) -> Floats:
        return np.bincount(rows, values, len(words)).astype(np.float64, copy=False)

    def balance(values: Floats) -> Floats:
        spread: Floats = np.sqrt(total(values * values) + 4)
        return total(values) / spread / 2

    negators = cues.flagged(flags, cues.NEGATOR).searchsorted(words.bounds)
    length = np.sqrt(words.sizes + 4)
    columns = [
        balance(scores),
        1.5 * total(praise) / length,
        1.5 * total(blame) / length,
        balance(closing),
        3 * (negators[1:] - negators[:-1]) / length,
    ]
    scaled: Floats = _squashed(np.array(columns).T) * _RANGES
    return scaled.astype(np.float32, order="C")


def _squashed(values: Floats) -> Floats:
    """Close to tanh, whose last bit differs between machines."""
    x: Floats = np.minimum(np.maximum(values, -3), 3)
    return x * (27 + x * x) / (27 + 9 * x * x)
