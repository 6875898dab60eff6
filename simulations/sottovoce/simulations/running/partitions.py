"""Dealing one corpus out to simulated owners."""

import numpy as np
from numpy.typing import NDArray

from sottovoce.common.protocol.linear import Classes

Indices = NDArray[np.int64]


def even_partition(count: int, owners: int, random: np.random.Generator) -> Indices:
    """Each document's owner."""
    return random.permutation(count) % owners


def skewed_partition(
    classes: Classes, owners: int, alpha: float, random: np.random.Generator
) -> Indices:
    """Share out each class in Dirichlet proportions. A small `alpha` leaves some owners empty."""
    owner_of = np.empty(len(classes), np.int64)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        owner_of[members] = random.choice(
            owners, len(members), p=random.dirichlet(np.full(owners, alpha))
        )
    return owner_of


def group(owner_of: Indices, owners: int) -> list[Indices]:
    """Each owner's documents, in their first order."""
    ends = np.cumsum(np.bincount(owner_of, minlength=owners))
    return np.split(np.argsort(owner_of, kind="stable"), ends[:-1])
