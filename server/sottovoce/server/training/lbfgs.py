"""L-BFGS for a convex objective whose every evaluation costs a round."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Preconditioner = Callable[[Vector], Vector]
_Pair = tuple[Vector, Vector, float]  # a step, the gradient's change, and their product

_MEMORY = 15
_FIRST_STEP = 0.2
_MOST_EVALUATIONS = 100


def minimise(
    gradient_at: Callable[[Vector], Vector],
    size: int,
    precondition: Preconditioner,
    *,
    tolerance: float,
) -> Vector:
    """Start from zero, and stop at a step expected to add under `tolerance` of the decrease.

    `precondition` stands for the inverse Hessian. The line search costs no round: it takes the
    gradient to change linearly along the step, and later rounds correct what that gets wrong.
    """
    point = np.zeros(size, np.float32)
    gradient = gradient_at(point)
    pairs: deque[_Pair] = deque(maxlen=_MEMORY)
    decrease = 0.0
    for _ in range(_MOST_EVALUATIONS - 1):
        step = -_newton(gradient, pairs, precondition)
        expected = -float(step @ gradient)
        if expected <= tolerance * decrease:
            return point + step
        change = gradient_at(point + step) - gradient
        length = 1.0
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
            length = min(expected / curvature, 2.0)
        point = point + length * step
        gradient = gradient + length * change
        decrease += length * expected
    return point


def _newton(gradient: Vector, pairs: deque[_Pair], precondition: Preconditioner) -> Vector:
    """The inverse Hessian times the gradient, by the two-loop recursion."""
    if not pairs:
        return _FIRST_STEP * precondition(gradient)
    direction = gradient.copy()
    alphas = []
    for step, change, curvature in reversed(pairs):
        alphas.append(float(step @ direction) / curvature)
        direction -= alphas[-1] * change
    _, change, curvature = pairs[-1]
    direction = precondition(direction) * (curvature / float(change @ precondition(change)))
    for (step, change, curvature), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - float(change @ direction) / curvature) * step
    return direction
