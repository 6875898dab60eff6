"""What an observer can work out about each case. A higher score speaks for "trained on"."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from sottovoce.common.protocol.linear import Classes, Floats
from sottovoce.common.protocol.view import View

# Positions in more documents than this say next to nothing about any one.
_MOST_HOLDERS = 24
_MOST_HOLDERS_IN_NOISE = 200


@dataclass
class AttackScores:
    """Named scores for the documents (or authors), and for the rare words."""

    documents: dict[str, Floats] = field(default_factory=dict)
    words: dict[str, Floats] = field(default_factory=dict)

    def __or__(self, other: "AttackScores") -> "AttackScores":
        return AttackScores(self.documents | other.documents, self.words | other.words)


def accumulate(scores: dict[str, Floats], name: str, more: Floats) -> None:
    scores[name] = scores.get(name, 0) + np.nan_to_num(more)


def columns_of(positions: Classes, view: View) -> Classes:
    """Where each position lies in a view's rows, or -1 if the view drops it."""
    if view.positions is None:
        return positions
    columns: Classes = np.searchsorted(view.positions, positions)
    found = np.append(view.positions, np.int32(-1))[columns] == positions
    return np.where(found, columns, -1)


class Peers:
    """Compares each position with those that as many candidates of each class hold.

    A common word has a large weight whoever was trained on. What counts for a document is how
    far its positions stand above their peers. Without noise, the fewer documents share a
    position, the more it says; noise drowns that difference.

    A cell is a position with the class of a document that holds it. `positions` and `classes`
    list the cells.
    """

    def __init__(self, matrix: sparse.csr_array, classes: Classes, *, noisy: bool) -> None:
        most, count = _MOST_HOLDERS_IN_NOISE if noisy else _MOST_HOLDERS, classes.max(initial=0) + 1
        holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
        is_rare = (holders > 0) & (holders <= most)
        rare = np.flatnonzero(is_rare[matrix.indices])
        bounds = np.searchsorted(rare, matrix.indptr)
        ranks = np.cumsum(is_rare, dtype=np.int32) - 1  # so that empty positions get no cells
        cells = ranks[matrix.indices[rare]] * count + classes.repeat(np.diff(bounds))
        del rare
        alike = np.bincount(cells)
        held = np.flatnonzero(alike)
        self.positions, self.classes = np.flatnonzero(is_rare)[held // count], held % count
        self._groups = holders[self.positions] * (most + 1) + alike[held]
        self._weights = np.ones(len(held)) if noisy else 1 / holders[self.positions]
        alike[held] = np.arange(len(held))
        numbers = alike[cells].astype(np.int32)
        self._held = sparse.csr_array(
            (np.ones(len(numbers)), numbers, bounds.astype(np.int32)),
            shape=(len(classes), len(held)),
        )
        self._spread = np.sqrt(self._held @ self._weights**2 + 1e-9)

    def z_scores(self, signal: Floats) -> Floats:
        """For each document, how far `signal` at its cells lies above that at their peers."""
        sizes = np.maximum(np.bincount(self._groups), 1)
        above = signal - (np.bincount(self._groups, signal) / sizes)[self._groups]
        deviations = np.sqrt(np.bincount(self._groups, above**2) / sizes)[self._groups]
        standard = above / np.maximum(deviations, 1e-12 + 1e-6 * np.abs(signal).max(initial=0))
        scores: Floats = self._held @ (standard * self._weights) / self._spread
        return scores
