"""What an observer can work out about each case. A higher clue speaks for "trained on"."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from sottovoce.common.linear import Classes, Floats
from sottovoce.common.view import View

_MOST_HOLDERS = 24  # positions in more documents than this say next to nothing about any one


@dataclass
class Clues:
    """Named scores for the documents (or authors), and for the rare words."""

    documents: dict[str, Floats] = field(default_factory=dict)
    words: dict[str, Floats] = field(default_factory=dict)

    def __or__(self, other: "Clues") -> "Clues":
        return Clues(self.documents | other.documents, self.words | other.words)


def accumulate(scores: dict[str, Floats], name: str, more: Floats) -> None:
    scores[name] = scores.get(name, 0) + np.nan_to_num(more)


def columns_of(positions: Classes, view: View) -> Classes:
    """Where each position lies in a view's rows, or -1 if the view drops it."""
    if view.positions is None:
        return positions
    columns: Classes = np.searchsorted(view.positions, positions)
    found = np.append(view.positions, -1)[columns] == positions
    return np.where(found, columns, -1)


class Peers:
    """Compares each position with those that as many candidates of each class hold.

    A common word has a large weight whoever was trained on. What counts for a document is how
    far its positions stand above their peers, and the fewer documents share one, the more so.
    """

    def __init__(self, matrix: sparse.csr_array, classes: Classes, count: int) -> None:
        self._count = count
        sizes = np.diff(matrix.indptr)
        holders = np.bincount(matrix.indices, minlength=matrix.shape[1])
        rare = holders[matrix.indices] <= _MOST_HOLDERS
        rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[rare]
        cells = matrix.indices[rare].astype(np.int64) * count + classes[rows]
        self._cells, numbers, alike = np.unique(cells, return_inverse=True, return_counts=True)
        self._holders = holders[self._cells // count]
        self._groups = self._holders * (_MOST_HOLDERS + 1) + alike
        self._held = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, numbers)), shape=(len(sizes), len(alike))
        )
        self._spread = np.sqrt(self._held @ (1.0 / self._holders**2) + 1e-9)

    @property
    def positions(self) -> Classes:
        """Each cell's position. A cell is a rare position with the class of a document there."""
        return self._cells // self._count

    @property
    def classes(self) -> Classes:
        return self._cells % self._count

    def surprise(self, signal: Floats) -> Floats:
        """For each document, how far `signal` at its cells lies above that at their peers."""
        sizes = np.maximum(np.bincount(self._groups), 1)
        above = signal - (np.bincount(self._groups, signal) / sizes)[self._groups]
        deviations = np.sqrt(np.bincount(self._groups, above**2) / sizes)[self._groups]
        standard = above / np.maximum(deviations, 1e-12 + 1e-6 * np.abs(signal).max(initial=0))
        scores: Floats = self._held @ (standard / self._holders) / self._spread
        return scores
