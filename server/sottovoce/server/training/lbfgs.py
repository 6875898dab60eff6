"""L-BFGS for a convex objective whose every evaluation costs a round."""

from collections.abc import Callable

import numpy as np

from sottovoce.common.linear import Floats

Objective = Callable[[Floats], tuple[float, Floats]]


def minimise(objective: Objective, start: Floats, scaling: Floats, *, evaluations: int) -> Floats:
    """`scaling` estimates the diagonal of the inverse Hessian.

    There is no line search. A step that overshoots still teaches its curvature, and the next
    step starts again from the best point so far.
    """
    point = start
    value, gradient = objective(point)
    pairs: list[tuple[Floats, Floats, float]] = []
    reach = 1.0
    for _ in range(evaluations - 1):
        step = -reach * _newton(gradient, pairs, scaling)
        next_value, next_gradient = objective(point + step)
        change = next_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
        if next_value <= value:
            point, value, gradient, reach = point + step, next_value, next_gradient, 1.0
        else:
            reach /= 2
    return point


def _newton(gradient: Floats, pairs: list[tuple[Floats, Floats, float]], scaling: Floats) -> Floats:
    """The inverse Hessian times the gradient, by the two-loop recursion."""
    direction = gradient.copy()
    alphas = []
    for step, change, curvature in reversed(pairs):
        alphas.append(step @ direction / curvature)
        direction -= alphas[-1] * change
    direction *= scaling
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / float(np.dot(change * scaling, change))
    for (step, change, curvature), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - change @ direction / curvature) * step
    return direction
