"""Making scores into true probabilities, on documents that their model has not seen."""

from dataclasses import dataclass

import numpy as np

from sottovoce.common.protocol.linear import Classes, Floats, log_losses, probabilities, slopes

_SPREADS = np.geomspace(0.02, 12, 24)  # of the calibrated scores, in log-odds
_INTERCEPT_SPREAD = 0.2  # the prior's, in log-odds
_DOUBT = 0.5  # wrong answers, without which a flawless small sample would claim certainty


@dataclass(frozen=True)
class Calibration:
    """A factor on the scores, an intercept for each output, and the loss that they leave."""

    sharpness: float
    intercepts: Floats
    loss: float

    def applied(self, scores: Floats) -> Floats:
        return scores * self.sharpness + self.intercepts


def calibrate(scores: Floats, classes: Classes, votes: Floats) -> Calibration:
    """`votes` weigh the documents. The best factor of a grid, then Newton's step on intercepts."""
    size = max(float(np.abs(scores).mean()), 1e-9)

    def loss(spread: float, intercepts: Floats | float = 0.0) -> float:
        losses = log_losses(scores * (spread / size) + intercepts, classes)
        return float(votes @ losses + _DOUBT * spread)

    spread = min(_SPREADS, key=loss)
    sharp = scores * (spread / size)
    chances = probabilities(sharp)[:, -scores.shape[1] :]
    bends = votes @ (chances * (1 - chances)) + _INTERCEPT_SPREAD**-2
    intercepts = -(votes @ slopes(sharp, classes, "logistic")) / bends
    return Calibration(spread / size, intercepts, loss(spread, intercepts))
