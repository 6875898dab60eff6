"""L-BFGS for a convex objective whose every evaluation costs a round."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Objective = Callable[[Vector], tuple[float, Vector]]
Preconditioner = Callable[[Vector], Vector]
_Pair = tuple[Vector, Vector, float]  # a step, the gradient's change, and their product

_MEMORY = 15
_FIRST_STEP = 0.3
_MOST_EVALUATIONS = 100


def minimise(
    objective: Objective, size: int, precondition: Preconditioner, *, tolerance: float
) -> Vector:
    """Start from zero, and stop when a step promises less than `tolerance` of the value.

    `precondition` stands for the inverse Hessian. There is no line search: a step that overshoots
    still teaches its curvature, and the next starts again from the best point so far.
    """
    point = np.zeros(size, np.float32)
    value, gradient = objective(point)
    pairs: deque[_Pair] = deque(maxlen=_MEMORY)
    reach = 1.0
    for _ in range(_MOST_EVALUATIONS - 1):
        step = -reach * _newton(gradient, pairs, precondition)
        if -float(step @ gradient) <= tolerance * value:
            return point + step
        next_value, next_gradient = objective(point + step)
        change = next_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
        if next_value <= value:
            point, value, gradient, reach = point + step, next_value, next_gradient, 1.0
        else:
            reach *= 0.7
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
