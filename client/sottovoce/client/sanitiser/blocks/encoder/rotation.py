"""A rotation drawn from the shared key, so that no coordinate has a public meaning.

Every factor is a multiple of 2⁻²⁴ in a vector no longer than about 1. So each sum of products is
exact in a double, in whatever order it is added, and the bits depend on neither the machine nor
the other documents.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.threads import in_threads

_GRID = 2.0**24
_DRAWS = 16  # their sum is close to normal, and needs no logarithm, whose last bit varies
_BLOCK_ROWS = 1024

_rotations: WeakKeyDictionary[SharedKey, Floats] = WeakKeyDictionary()  # each dies with its key


def rotate(embeddings: NDArray[np.float32], key: SharedKey) -> NDArray[np.float32]:
    width, rotation = embeddings.shape[1], _rotations.get(key)
    if rotation is None or len(rotation) != width:
        rotation = _rotations[key] = _rotation(key, width)
    columns = np.empty(embeddings.shape, np.float32)

    def turn(start: int) -> None:
        rows = slice(start, start + _BLOCK_ROWS)
        columns[rows] = np.einsum("ij,kj->ik", _on_grid(embeddings[rows].astype(float)), rotation)

    in_threads(turn, range(0, len(columns), _BLOCK_ROWS))
    return columns


def _rotation(key: SharedKey, width: int) -> Floats:
    """Gram-Schmidt on normal rows gives a uniform rotation. A second pass mends the rounding."""
    stream, basis = Keystream(key.derive("encoder rotation")), np.empty((width, width))
    for done in range(width):
        draws = stream.integers(width * _DRAWS, np.int16).reshape(width, _DRAWS)
        row = _unit(draws.sum(axis=1) + _DRAWS / 2)
        for _ in range(2):
            row = _unit(_on_grid(row - _on_grid(basis[:done] @ row) @ basis[:done]))
        basis[done] = row
    return basis


def _unit(row: Floats) -> Floats:
    return _on_grid(row / np.sqrt(row @ row))


def _on_grid(values: Floats) -> Floats:
    return np.rint(values * _GRID) / _GRID
