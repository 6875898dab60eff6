"""Real sums as integers modulo 2³² or 2⁶⁴, where masks cancel exactly."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Width = Literal[4, 8]
Residues = NDArray[np.unsignedinteger[Any]]

# The most documents of the most owners, each adding this to one value, stay under 2⁶³.
MAX_SCALE = 2**28

# Adding n doubles of length at most 1 errs by under n²/2⁵³. Twice that, for two neighbouring
# corpora of the most documents that an owner may have, is below this.
_FLOAT_ERROR = 2**-7
_BLOCK = 2**14


def residue_type(width: Width) -> type[np.unsignedinteger[Any]]:
    return np.uint32 if width == 4 else np.uint64


def sensitivity(scale: int, length: int) -> float:
    """The furthest that one document can move a rounded sum, in grid steps.

    The document adds at most `scale`, and rounding can turn the other way at every value.
    """
    return scale * (1 + _FLOAT_ERROR) + math.sqrt(length)


def to_grid(values: NDArray[np.float64], scale: int) -> NDArray[np.int64]:
    """Scale and round. It takes over the memory of `values`, which can be large."""
    grid = values.view(np.int64)
    for start in range(0, len(values), _BLOCK):
        grid[start : start + _BLOCK] = np.rint(values[start : start + _BLOCK] * scale)
    return grid


def to_residues(values: NDArray[np.int64], width: Width) -> Residues:
    """Reduce `values`, and append a zero: in a total, it shows that the masks cancelled."""
    residues = np.empty(len(values) + 1, residue_type(width))
    residues[:-1] = values
    residues[-1] = 0
    return residues


def from_residues(residues: Residues) -> NDArray[np.signedinteger[Any]]:
    """The signed values, without the check value."""
    return residues[:-1].view(f"i{residues.itemsize}")


def reply_size(length: int, width: Width) -> int:
    return (length + 1) * width
