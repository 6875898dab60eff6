"""The observers of a run, and the three risks measured for each."""

from dataclasses import dataclass

from sottovoce.auditor.intervals import TAIL, Estimate, auc
from sottovoce.auditor.risk import FALSE_ALARM, SERIOUS_EXCESS, Risk
from sottovoce.auditor.run.attacks.attack_metrics import (
    FALSE_POSITIVES,
    Scores,
    Statistic,
    best_scores,
    confident_rate,
    true_positive_ceiling,
    worst_case_auc,
)
from sottovoce.auditor.run.attacks.attack_scores import AttackScores
from sottovoce.auditor.run.attacks.candidates import Candidates

# An AUC of 0.55 is a coin with a slight bias, not one document in ten laid bare. It is serious
# from 0.75, halfway to certainty; being sure of one document in ten is serious already.
_SERIOUS_AUC_EXCESS = 0.5
_TESTS = 9  # three for each observer


@dataclass(frozen=True)
class Observer:
    key: str
    name: str
    holds: str


COORDINATOR = Observer(
    "coordinator", "The coordinator alone", "It holds every round's total, but not the key."
)
KEY_HOLDER = Observer(
    "key_holder",
    "Another owner",
    "It holds the shared key and the final model, as every owner does.",
)
TOGETHER = Observer(
    "together",
    "Coordinator and owner together",
    "They hold the key, the model, every round's total, and the colluders' own noise.",
)


@dataclass(frozen=True)
class Finding:
    """What one observer achieved."""

    observer: Observer
    scores: Scores
    membership: Risk
    confident: Risk
    rare_word: Risk
    disclosure_risk: Estimate
    information_loss: Estimate

    @property
    def risks(self) -> tuple[Risk, Risk, Risk]:
        return self.membership, self.confident, self.rare_word


def finding_of(
    observer: Observer,
    attacks: AttackScores,
    unprotected: AttackScores,
    candidates: Candidates,
    rho: float,
) -> Finding:
    """`rho` is the most that any of the owners spent."""
    units = "documents" if candidates.documents.authors is None else "authors"
    pair = (attacks, unprotected)
    documents = [best_scores(one.documents, candidates.cases) for one in pair]
    words = [best_scores(one.words, candidates.words) for one in pair]

    def risk(
        name: str,
        test: str,
        measure: str,
        scores: list[Scores],
        statistic: Statistic,
    ) -> Risk:
        share, allowed = statistic is confident_rate, scores[0].cases.allowed_exposure(rho)
        return Risk(
            name=f"{observer.key}_{name}",
            test=test,
            observer=observer.holds,
            measure=measure,
            measured=statistic(*scores[0].evaluation(), TAIL),
            least=statistic(*scores[0].evaluation(), FALSE_ALARM / _TESTS).low,
            ceiling=true_positive_ceiling(allowed, FALSE_POSITIVES).item()
            if share
            else worst_case_auc(allowed),
            chance=FALSE_POSITIVES if share else 0.5,
            control=scores[0].control(statistic),
            unprotected=statistic(*scores[1].evaluation(), TAIL),
            percent=share,
            serious=SERIOUS_EXCESS if share else _SERIOUS_AUC_EXCESS,
        )

    return Finding(
        observer,
        documents[0],
        risk("membership", f"Telling which {units} were trained on", "AUC", documents, auc),
        risk(
            "confident",
            f"Picking {units} out with confidence",
            "true positives at 1% false positives",
            documents,
            confident_rate,
        ),
        risk("rare_word", "Detecting a rare word, such as a name", "AUC", words, auc),
        *documents[0].linked(documents[0].threshold()),
    )
