"""The trained model. It weighs positions, so it means nothing without the shared key."""

import numpy as np
from msgspec.structs import replace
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
    `counts` has each class's training documents, with the run's noise; before 0.3.0 it was empty.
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
    counts: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self.view.check(self.spec)
        outputs = output_count(len(self.labels))
        if self.weights.size != self.view.width * outputs:
            raise ValueError("the weights do not fit the view")
        if len(self.favour) not in (0, outputs) or not np.isfinite(self.favour).all():
            raise ValueError("the favour does not fit the classes")
        sound = all(0 < count < np.inf for count in self.counts)
        if len(self.counts) not in (0, len(self.labels)) or not sound:
            raise ValueError("the counts do not fit the classes")
        if not (np.isfinite(self.weights).all() and 0 < self.sharpness < np.inf):
            raise ValueError("the weights are not finite")

    def blank(self) -> "Model":
        """What is left of an erased model: its run's settings, and nothing that it learnt."""
        view = View(0, np.zeros(self.spec.columns + 1, np.float32), np.zeros(0, np.int32))
        weights = np.zeros(view.width * output_count(len(self.labels)), np.float32)
        return replace(self, view=view, weights=weights, sharpness=1.0, favour=(), counts=())

    @property
    def is_blank(self) -> bool:
        return not (self.view.kept or self.view.dense.any())


MODEL = Format("model", Model, earlier={1: as_stored, 2: as_stored}, private=True)
