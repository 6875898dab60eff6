"""Attacks on the totals, for a coordinator who does not hold the key.

Another key moves a word to another position but leaves the sum there the same. So the coordinator
sanitises the candidates under a key of its own, and works out what each rare position would hold
had all the documents that share it been trained on. If that very value occurs anywhere in the
real total, they probably were.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy import sparse

from sottovoce.auditor.run.attacks.attack_scores import AttackScores, Peers, accumulate
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.checks.totals import ObservedTotal
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.settings.federation import Federation


def keyless_document_attacks(
    totals: Sequence[ObservedTotal], candidates: Candidates, key: SharedKey, federation: Federation
) -> AttackScores:
    attacks = AttackScores()
    if not any(map(_is_plain, totals)):
        return attacks
    guess = replace(key, secret=key.derive("the coordinator's guess"))
    snapshot = candidates.snapshot(guess, federation)
    matrix = snapshot.parts["train"].vectors.matrix
    matches = [
        (search.kind, search.nearby(search.rows.T @ search.factors))
        for search in _searches(totals, candidates, snapshot)
    ]
    del snapshot  # its rows take much memory
    peers = Peers(matrix, candidates.documents.classes, noisy=False)
    for kind, match in matches:  # kinds are scored apart, so that a weak one dilutes no other
        found = match[peers.positions]
        for name, signal in (("match", np.minimum(found, 1)), ("matches", np.log1p(found))):
            scores = candidates.units @ peers.z_scores(signal)
            accumulate(attacks.documents, f"{kind} {name}", scores)
    return attacks


def keyless_word_attacks(
    totals: Sequence[ObservedTotal], candidates: Candidates, snapshot: Snapshot
) -> AttackScores:
    """A rare word leaves its own value somewhere, which `snapshot` may work out under any key."""
    attacks, holders = AttackScores(), candidates.words.documents
    for search in _searches(totals, candidates, snapshot) if len(holders) else ():
        own = search.rows[holders, candidates.positions[:, 0]] * search.factors[holders]
        accumulate(attacks.words, f"{search.kind} match", np.minimum(search.nearby(own), 1))
    return attacks


def _is_plain(total: ObservedTotal) -> bool:
    """A view that scales positions, like a model, cannot be applied without the key."""
    view, weights = total.view, total.request.query.weights
    return view is not None and view.scale is None and weights is None


def _searches(
    totals: Sequence[ObservedTotal], candidates: Candidates, snapshot: Snapshot
) -> Iterator["_Search"]:
    for total in filter(_is_plain, totals):
        assert total.view is not None
        # Nobody can say where a word lies without the key, so each is looked for, kept or not.
        whole = structs.replace(total.view, kept=candidates.vectors.matrix.shape[1], positions=None)
        parts = snapshot.contributions(total.request.query, whole, exact=total.request.exact)
        if parts.rows is None:
            continue
        # One number stands for a position's sums over all classes.
        blend = np.sqrt(np.arange(parts.factors.shape[1]) + np.pi)
        sums = total.values[: total.view.kept * len(blend)].reshape(-1, len(blend))
        factors = parts.factors @ blend * np.isin(candidates.owner_indices, total.owner_indices)
        reach = 2 * total.noise * float(np.linalg.norm(blend))
        yield _Search(
            total.request.query.kind, parts.rows.matrix, factors, np.sort(sums @ blend), reach
        )


@dataclass(frozen=True)
class _Search:
    """Candidate i would add row i times `factors[i]`. `levels` are the total's values, sorted."""

    kind: str
    rows: sparse.csr_array
    factors: Floats
    levels: Floats
    reach: float

    def nearby(self, values: Floats) -> Floats:
        """How many levels each value could be, given the noise."""
        order = np.argsort(values)  # searching in order is several times faster
        low, high = (values[order] + side * self.reach for side in (-1, 1))
        counts = np.empty(len(values))
        counts[order] = self.levels.searchsorted(high, "right") - self.levels.searchsorted(low)
        return counts
