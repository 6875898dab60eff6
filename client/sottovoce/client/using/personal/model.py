"""The personal model as it is stored. It has no noise, so ε does not cover it."""

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.records import Record
from sottovoce.common.results.model import Model
from sottovoce.common.storage.formats import Format, as_stored


class Trial(Record, frozen=True):
    """The documents that the run held out, and three predictions for each, as places in the labels.

    No prediction comes from weights that learnt from its document. `places` are among the
    documents that were given, and `digests` tell which are copies.
    """

    places: NDArray[np.int64]
    digests: NDArray[np.uint64]
    truth: NDArray[np.int64]
    alone: NDArray[np.int64]
    shared: NDArray[np.int64]
    personal: NDArray[np.int64]


class Personal(Record, frozen=True):
    """Its scores are `own`'s plus `trust` times the shared model's. With no trust it is alone.

    `fitted` is false if the `documents` were too few to learn from, and it is the shared model.
    `swapped` names two labels that the shared model gives the other way round.
    """

    own: Model
    trust: float
    documents: int
    fitted: bool
    swapped: tuple[str, str] | None
    trial: Trial


PERSONAL = Format("personal", Personal, earlier={1: as_stored}, private=True)
