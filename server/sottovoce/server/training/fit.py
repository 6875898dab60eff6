"""What training produces."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.linear import Loss
from sottovoce.common.plan import Plan
from sottovoce.common.view import View


@dataclass(frozen=True)
class Fit:
    """Flat weights, the view's width by the outputs."""

    view: View
    weights: NDArray[np.float32]


def loss_of(plan: Plan) -> Loss:
    return "squared_hinge" if plan.model == "svm" else "logistic"
