"""Which labels mean positive, neutral or negative, however they are spelt."""

from collections.abc import Collection

from sottovoce.client.reading.keywords import POLARITIES

_SIGNS = {"negative": -1, "neutral": 0, "positive": 1}
# Sets of numbers that have one usual reading. 0, 1 and 2 have none, nor have stars.
_NUMBERED = (
    {"0": -1, "1": 1},
    {"-1": -1, "1": 1},
    {"-1": -1, "0": 0, "1": 1},
    {"0": -1, "4": 1},
    {"0": -1, "2": 0, "4": 1},
)


def polarity_of(label: str) -> int | None:
    """1, 0 or -1 for a normalised label that names one of the three in words."""
    return next((sign for name, sign in _SIGNS.items() if label in POLARITIES[name]), None)


def polarities(labels: Collection[str]) -> dict[str, int]:
    """The polarity of each of a set of normalised labels whose meaning is beyond doubt."""
    for reading in _NUMBERED:
        if reading.keys() == set(labels):
            return reading
    return {label: sign for label in labels if (sign := polarity_of(label)) is not None}


def by_polarity(labels: Collection[str]) -> dict[int, str]:
    """The label for each polarity that has exactly one."""
    signs = polarities(labels)
    every = list(signs.values())
    return {sign: label for label, sign in signs.items() if every.count(sign) == 1}
