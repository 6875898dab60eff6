"""The observers of a run, and the three risks measured for each."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sottovoce.auditor.intervals import auc
from sottovoce.auditor.risk import FALSE_ALARM, SERIOUS_EXCESS, Risk
from sottovoce.auditor.run.attacks import attack_metrics as metrics
from sottovoce.auditor.run.attacks.attack_scores import AttackScores
from sottovoce.auditor.run.attacks.candidates import Candidates
from sottovoce.auditor.run.attacks.keyless import keyless_document_attacks, keyless_word_attacks
from sottovoce.auditor.run.attacks.likelihood import likelihood_attacks
from sottovoce.auditor.run.attacks.model import model_attacks
from sottovoce.auditor.run.checks.totals import ObservedTotal
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.using.classifier import Classifier
from sottovoce.common.results.intervals import Estimate
from sottovoce.common.settings.federation import Federation

# An AUC of 0.55 is a coin with a slight bias, not one document in ten laid bare. It is serious
# from 0.75, halfway to certainty; being sure of one document in ten is serious already.
_SERIOUS_AUC_EXCESS = 0.5
_TESTS = 9  # three for each observer


class Observer(NamedTuple):
    key: str
    name: str
    holds: str


COORDINATOR = Observer("coordinator", "The coordinator alone", "Holds every total, but no key.")
KEY_HOLDER = Observer("key_holder", "Another owner", "Holds the shared key and the final model.")
TOGETHER = Observer(
    "together", "Coordinator and owner together", "Hold all of that, and the colluders' noise."
)


@dataclass(frozen=True)
class Finding:
    """What one observer achieved."""

    observer: Observer
    scores: metrics.Scores
    membership: Risk
    confident: Risk
    rare_word: Risk
    disclosure_risk: Estimate
    information_loss: Estimate

    @property
    def gap(self) -> Estimate:
        """DR − IL, with Newcombe's interval for a difference."""
        hits, errors = self.disclosure_risk, self.information_loss
        gap = hits.value - errors.value
        low = gap - math.hypot(hits.value - hits.low, errors.high - errors.value)
        high = gap + math.hypot(hits.high - hits.value, errors.value - errors.low)
        return Estimate(gap, (low, high), min(hits.trials, errors.trials))

    @property
    def risks(self) -> tuple[Risk, Risk, Risk]:
        return self.membership, self.confident, self.rare_word

    def as_json(self) -> dict[str, object]:
        return figures(self.disclosure_risk, self.information_loss, self.membership.measured)


def figures(linked: Estimate, wrong: Estimate, area: Estimate) -> dict[str, object]:
    """An observer who guesses links both groups alike, so IL is also DR's chance level."""
    named = {"disclosure_risk": linked, "information_loss": wrong, "membership_auc": area}
    return {
        **{name: estimate.value for name, estimate in named.items()},
        "chance": wrong.value,
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in named.items()},
    }


def findings_of(
    totals: list[ObservedTotal],
    model: Classifier | None,
    candidates: Candidates,
    key: SharedKey,
    federation: Federation,
    rho: float,
) -> tuple[tuple[Finding, ...], float]:
    """What each observer achieves, and the AUC of one who knew every other document too."""
    keyless = keyless_document_attacks(totals, candidates, key, federation)
    modelled, plain_model = model_attacks(model, candidates, len(federation.labels))
    snapshot = candidates.snapshot(key, federation, candidates.vectors)
    keyless |= keyless_word_attacks(totals, candidates, snapshot)
    keyed = likelihood_attacks(totals, candidates, snapshot)
    views = {
        # With no protection there is no secret key either, so the coordinator knows the positions.
        COORDINATOR: (keyless, keyed.unprotected),
        KEY_HOLDER: (modelled, plain_model),
        TOGETHER: (keyed.real | modelled | keyless, keyed.unprotected | plain_model),
    }
    findings = tuple(_finding(*view, candidates, rho) for view in views.items())
    return findings, metrics.worst_case_auc(keyed.exposure)


def _finding(
    observer: Observer, attacks: tuple[AttackScores, ...], candidates: Candidates, rho: float
) -> Finding:
    """`attacks` are on the run, and with no protection. `rho` is the most that they draw on."""
    units = "documents" if candidates.documents.authors is None else "authors"
    documents = [metrics.best_scores(one.documents, candidates.cases) for one in attacks]
    words = [metrics.best_scores(one.words, candidates.words) for one in attacks]

    def risk(name: str, test: str, real: metrics.Scores, unprotected: metrics.Scores) -> Risk:
        share, allowed = name == "confident", real.cases.allowed_exposure(rho)
        statistic = metrics.confident_rate if share else auc
        ceiling = metrics.true_positive_ceiling if share else metrics.worst_case_auc
        return Risk(
            name=f"{observer.key}_{name}",
            test=test,
            observer=observer.holds,
            measure="true positives at 1% false positives" if share else "AUC",
            measured=statistic(*real.evaluation()),
            least=statistic(*real.evaluation(), FALSE_ALARM / _TESTS).low,
            ceiling=float(ceiling(allowed)),
            chance=metrics.FALSE_POSITIVES if share else 0.5,
            control=real.control(statistic),
            unprotected=statistic(*unprotected.evaluation()),
            percent=share,
            serious=SERIOUS_EXCESS if share else _SERIOUS_AUC_EXCESS,
        )

    return Finding(
        observer,
        documents[0],
        risk("membership", f"Telling which {units} were trained on", *documents),
        risk("confident", f"Picking {units} out with confidence", *documents),
        risk("rare_word", "Detecting a rare word, such as a name", *words),
        *documents[0].linked(documents[0].threshold()),
    )
