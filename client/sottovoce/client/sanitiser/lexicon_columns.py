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


def lexicon_columns(tokens: Tokens, version: int) -> NDArray[np.float32]:
    known = cues.Cues(tokens.words, version, lexicons=True)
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
        scores[affected.take(places).nonzero()[0]] *= factor
    praise, blame = np.maximum(scores, 0), np.maximum(scores * -1.4, 0)
    scores = praise - blame

    rows = Ragged(places, places.searchsorted(words.bounds)).rows
    progress = (places + 1 - words.bounds.take(rows)) / words.sizes.take(rows)
    closing = scores * np.square(np.square(progress))

    def total(values: Floats) -> Floats:
        return np.bincount(rows, values, len(words)).astype(np.float64, copy=False)

    def balance(values: Floats) -> Floats:
        spread: Floats = np.sqrt(total(values * values) + 4)
        return total(values) / spread / 2

    negators = np.diff(cues.flagged(flags, cues.NEGATOR).searchsorted(words.bounds))
    length = np.sqrt(words.sizes + 4)
    columns = [
        2 * _squashed(balance(scores)),
        _squashed(1.5 * total(praise) / length),
        _squashed(1.5 * total(blame) / length),
        2 * _squashed(balance(closing)),
        _squashed(3 * negators / length),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _squashed(values: Floats) -> Floats:
    """Close to tanh, whose last bit differs between machines."""
    x: Floats = np.minimum(np.maximum(values, -3), 3)
    return x * (27 + x * x) / (27 + 9 * x * x)
