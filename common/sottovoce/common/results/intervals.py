"""Confidence intervals for shares. Every interval in Sottovoce is at 95%."""

import math

Z = 1.959963984540054  # the normal quantile that leaves 2.5% in each tail


def wilson(successes: float, trials: float, noise: float = 0.0) -> tuple[float, float]:
    """Wilson's score interval, which keeps its width at 0 and at 100%.

    Counts may be fractions, as tied or noisy ones are. With no trials, anything is possible.
    `noise` is the deviation of independent errors in the successes and in the failures.
    """
    if trials <= math.sqrt(2) * Z * noise:
        return 0.0, 1.0
    share = min(max(successes / trials, 0.0), 1.0)
    # The p for which (share - p)² is within Z² variances, which is pull p (1 - p) + floor.
    floor = (Z * noise / trials) ** 2
    pull = Z * Z / trials - 2 * floor
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull * pull / 4 + floor * (1 + pull))
    reach /= 1 + pull
    # The clamps undo rounding error, which could leave 0 or 1 outside its own interval.
    return min(max(centre - reach, 0.0), share), max(min(centre + reach, 1.0), share)
