"""Linear models' losses and predictions, given their scores.

Scores have one column for two classes (positive means the second), and one a class otherwise.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Classes = NDArray[np.int64]
Loss = Literal["logistic", "squared_hinge"]

# Factors on the scores, among which calibration looks for honest probabilities.
SHARPNESSES: Floats = 2.0 ** np.arange(-5.0, 7.0)


def output_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def predictions(scores: Floats) -> Classes:
    best: Classes = _by_class(scores).argmax(axis=1)
    return best


def probabilities(scores: Floats) -> Floats:
    chances: Floats = np.exp(_log_probabilities(scores))
    return chances


def losses_and_slopes(scores: Floats, classes: Classes, loss: Loss) -> tuple[Floats, Floats]:
    """Each document's loss, and its derivative in each score."""
    outputs = scores.shape[1]
    truth = classes[:, None] == (1 if outputs == 1 else np.arange(outputs))
    if loss == "squared_hinge":
        signs = np.where(truth, 1.0, -1.0)
        shortfall = np.maximum(0, 1 - signs * scores)
        return (shortfall**2).sum(axis=1), -2 * signs * shortfall
    logs = _log_probabilities(scores)
    slopes: Floats = np.exp(logs[:, -outputs:]) - truth
    return -logs[np.arange(len(logs)), classes], slopes


def _by_class(scores: Floats) -> Floats:
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _log_probabilities(scores: Floats) -> Floats:
    if scores.shape[1] == 1:
        pair: Floats = -np.logaddexp(0, np.hstack([scores, -scores]))
        return pair
    shifted = scores - scores.max(axis=1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs
