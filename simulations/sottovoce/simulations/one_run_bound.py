"""The ε that guesses about canaries prove, from one run."""

import math
from collections.abc import Collection

import numpy as np
from scipy import optimize, special

from sottovoce.auditor.run.attacks.candidates import Flags
from sottovoce.common.protocol.linear import Floats


def guess(attacks: Collection[Floats], planted: Flags, delta: float) -> tuple[float, int, int]:
    """The ε proved at 95% confidence, the guesses, and the correct ones. No score may be fitted.

    Of m canaries, the √m highest are called planted and the √m lowest not: a rule fixed before any
    answer is seen, and close to the best under Gaussian noise. The attacks share the 5%.
    """
    each, orders = math.isqrt(len(planted)), (planted[np.argsort(score)] for score in attacks)
    correct = max(int(order[-each:].sum() + (~order[:each]).sum()) for order in orders)
    bound = one_run_bound(len(planted), 2 * each, correct, delta, 0.05 / len(attacks))
    return bound, 2 * each, correct


def one_run_bound(canaries: int, guesses: int, correct: int, delta: float, tail: float) -> float:
    """The ε under which so many correct guesses have a probability of at most `tail`.

    This is the bound of Steinke, Nasr and Jagielski (2023). The coins that planted the canaries
    must be independent; the guesses need not be.
    """

    def excess(epsilon: float) -> float:
        at_least = special.bdtrc(np.arange(correct - 1, -2, -1), guesses, special.expit(epsilon))
        slope = ((at_least[1:] - at_least[0]) / np.arange(1, correct + 1)).max(initial=0)
        return float(at_least[0] + 2 * canaries * delta * slope - tail)

    return float(optimize.brentq(excess, 0, 50)) if excess(0) < 0 else 0.0
