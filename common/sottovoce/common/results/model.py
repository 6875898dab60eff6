"""The trained model. It weighs positions, so it means nothing without the shared key."""

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.linear import output_count
from sottovoce.common.protocol.view import View
from sottovoce.common.records import Record
from sottovoce.common.settings.plan import ModelKind
from sottovoce.common.storage.formats import Format, as_stored


class Model(Record, frozen=True):
    """`weights` is the view's width by the outputs, flat. `key` is the key's fingerprint.

    Scores times `sharpness` are calibrated log-odds. `epsilon` is None for an exact run.
    A balanced model adds `favour`, a value for each output, to them when it picks a class.
    """

    run: str
    kind: ModelKind
    labels: tuple[str, ...]
    spec: Spec
    key: str
    view: View
    weights: NDArray[np.float32]
    sharpness: float
    epsilon: float | None
    favour: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self.view.check(self.spec)
        outputs = output_count(len(self.labels))
        if self.weights.size != self.view.width * outputs:
            raise ValueError("the weights do not fit the view")
        if len(self.favour) not in (0, outputs) or not np.isfinite(self.favour).all():
            raise ValueError("the favour does not fit the classes")
        if not (np.isfinite(self.weights).all() and 0 < self.sharpness < np.inf):
            raise ValueError("the weights are not finite")


MODEL = Format("model", Model, earlier={1: as_stored}, private=True)
