"""Discrete Gaussian noise from a cryptographic stream.

Noise is drawn as integers, since the gaps between floating-point samples can give away the value
under them (Mironov 2012). A draw takes the same steps whatever its value.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.keys.keystream import Keystream

_TAIL = 9.5  # deviations, beyond which a probability is under the table's step of 2⁻⁶⁴
_LARGEST_TABLE_SIGMA = 1700.0  # needs 2¹⁵ columns
_OVERLAP = 1.6
_BLOCK = 2**15


def discrete_gaussian(sigma: float, count: int, stream: Keystream) -> NDArray[np.int64]:
    """Draw integers with probability proportional to exp(-x² / 2σ²)."""
    noise = np.empty(count, np.int64)
    for start in range(0, count, _BLOCK):
        noise[start : start + _BLOCK] = _draw(sigma, min(_BLOCK, count - start), stream)
    return noise


def _draw(sigma: float, count: int, stream: Keystream) -> NDArray[np.int64]:
    if sigma <= _LARGEST_TABLE_SIGMA:
        return _look_up(sigma, count, stream)
    # A wide Gaussian is fine + step × coarse (Micciancio and Walter 2017). The fine part smooths
    # over the steps: with σ(fine) σ(coarse) / σ ≥ 1.6, each probability is right to 1 in 10²¹.
    fine = min(_LARGEST_TABLE_SIGMA, math.sqrt(2 * sigma))
    step = int(fine * math.sqrt(1 - (fine / sigma) ** 2) / _OVERLAP)
    noise = _draw(math.sqrt(sigma**2 - fine**2) / step, count, stream)
    noise *= step
    noise += _look_up(fine, count, stream)
    return noise


def _look_up(sigma: float, count: int, stream: Keystream) -> NDArray[np.int64]:
    """Walker's alias method: the top bits pick a column, and the rest one of its two values."""
    thresholds, values = alias_table(sigma)
    words = stream.integers(count, np.uint64)
    columns = (words >> np.uint64(65 - len(thresholds).bit_length())).view(np.int64)
    aliased = words >= thresholds.take(columns)
    columns <<= 1
    columns += aliased
    return values.take(columns).astype(np.int64)


@lru_cache(maxsize=32)
def alias_table(sigma: float) -> tuple[NDArray[np.uint64], NDArray[np.int16]]:
    """Each column's threshold, and its values below and from that threshold, interleaved."""
    size = 2 ** math.ceil(math.log2(2 * _TAIL * sigma + 2))
    support = np.arange(size) - size // 2
    density = np.exp(-0.5 * (support / sigma) ** 2)
    mass = (density * (2.0**64 / density.sum()) * (support != 0)).astype(np.uint64)
    mass[size // 2] = -int(mass.sum()) % 2**64  # the rest, so that the total is exactly 2⁶⁴

    # From the right, short columns are filled from one tall column until that is short itself.
    # The next tall one fills it, and carries on. Running totals say where each change falls.
    height, alias = np.uint64(2**64 // size), np.arange(size)
    is_short = (mass < height) & (support != 0)
    short, tall = alias[is_short][::-1], alias[~is_short][::-1]
    taken = np.cumulative_sum(height - mass[short], include_initial=True)
    spare = np.cumsum(mass[tall] - height)
    alias[short] = tall[spare.searchsorted(taken[:-1])]
    spare = spare[spare < taken[-1]]
    emptied = tall[: len(spare)]
    alias[emptied] = tall[1 : len(spare) + 1]
    mass[emptied] = height + spare - taken[taken.searchsorted(spare, "right")]
    # A full column is its own alias, so its threshold does not matter.
    full = alias == np.arange(size)
    thresholds = np.arange(size, dtype=np.uint64) * height + mass * ~full
    return thresholds, np.column_stack([support, support[alias]]).astype(np.int16).ravel()
