"""Clues from the totals, for a coordinator who does not hold the key.

Another key moves a word to another position but leaves the sum there the same. So the coordinator
sanitises the candidates under a key of its own, and works out what each rare position would hold
had all the documents that share it been trained on. If that very value occurs anywhere in the
real total, they probably were.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sottovoce.auditor.run.candidates import Candidates, as_if_trained
from sottovoce.auditor.run.clues import Clues, Peers, accumulate
from sottovoce.auditor.run.totals import Total
from sottovoce.client.key import SharedKey
from sottovoce.common.federation import Federation
from sottovoce.common.linear import Floats


def keyless_clues(
    totals: Sequence[Total], candidates: Candidates, key: SharedKey, federation: Federation
) -> Clues:
    clues = Clues()
    # A view that picks or scales positions, like a model, cannot be applied without the key.
    plain = [
        (total, view)
        for total in totals
        if (view := total.view) and view.positions is None and view.scale is None
        if total.request.query.weights is None
    ]
    if not plain:
        return clues
    guess = replace(key, secret=key.derive("the coordinator's guess"))
    snapshot = as_if_trained(candidates.documents, guess, federation)
    matrix = snapshot.parts["train"].vectors.matrix
    peers = Peers(matrix, candidates.documents.classes, noisy=False)
    for total, view in plain:
        parts = snapshot.contributions(total.request.query, view, exact=total.request.exact)
        if parts.rows is None:
            continue
        parts = parts.scaled(np.isin(candidates.places, total.places).astype(float))
        shape = (view.width, parts.factors.shape[1])
        seen = total.values[: shape[0] * shape[1]].reshape(shape)[: view.kept]
        # One number stands for a position's sums over all classes.
        blend = np.sqrt(np.arange(shape[1]) + np.pi)
        levels = np.sort(seen @ blend)
        reach = 2 * total.noise * float(np.linalg.norm(blend))

        expected = (parts.rows.matrix.T @ (parts.factors @ blend))[peers.positions]
        found = _nearby(levels, expected, reach)
        for name, signal in (("echo", found > 0), ("echoes", np.log1p(found))):
            accumulate(clues.documents, name, candidates.units @ peers.surprise(signal * 1.0))

        # A rare word leaves its document's own value at some position, if it is there at all.
        rows, holders = parts.rows.matrix[:, : view.kept], candidates.words.documents
        own = rows[holders].max(axis=1).toarray().ravel() * (parts.factors[holders] @ blend)
        accumulate(clues.words, "echo", (_nearby(levels, own, reach) > 0) * 1.0)
    return clues


def _nearby(levels: Floats, values: Floats, reach: float) -> Floats:
    """How many of the sorted `levels` lie within `reach` of each value."""
    order = np.argsort(values)  # searching in order is several times faster
    counts = np.empty(len(values))
    ordered = values[order]
    counts[order] = np.searchsorted(levels, ordered + reach, "right") - np.searchsorted(
        levels, ordered - reach
    )
    return counts
