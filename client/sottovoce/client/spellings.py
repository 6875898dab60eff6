"""The ways in which people and services spell positive, neutral and negative."""

from collections.abc import Sequence

_POLARITIES = {
    "negative": -1, "neg": -1, "-": -1,
    "neutral": 0, "neu": 0, "neut": 0,
    "positive": 1, "pos": 1, "+": 1,
}  # fmt: skip
# Sets of labels that have one usual reading. 0 and 1 beside 2 have none, nor have stars.
_NUMBERED = (
    {"0": -1, "1": 1},
    {"-1": -1, "1": 1},
    {"-1": -1, "0": 0, "1": 1},
    {"0": -1, "4": 1},
    {"0": -1, "2": 0, "4": 1},
)


def polarity_of(label: str) -> int | None:
    """1, 0 or -1 for a normalised label that names one of the three in words."""
    return _POLARITIES.get(label)


def polarities(labels: Sequence[str]) -> dict[str, int]:
    """The polarity of each of a set of normalised labels whose meaning is beyond doubt."""
    for reading in _NUMBERED:
        if reading.keys() == set(labels):
            return reading
    return {label: _POLARITIES[label] for label in labels if label in _POLARITIES}
