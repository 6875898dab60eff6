"""The ε that an attack on canaries proves, as it is worked out and kept with a run."""

import math
from pathlib import Path

import numpy as np
from scipy import special

from sottovoce.auditor.intervals import auc, rate
from sottovoce.auditor.run.attacks.attack_metrics import Scores
from sottovoce.common.accounting import epsilon_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.records import Record
from sottovoce.common.storage.formats import Format

_THRESHOLDS = 200


class MeasuredEpsilon(Record, frozen=True):
    """`claimed` is what the owners' ledgers charged, or None for an exact run.

    `lower_bound` assumes nothing about the noise. `estimate` reads the attack's AUC as Gaussian
    noise, as the accounting does, so it should come close to the claim; it is None if the attack
    never erred. `run` names the run whose settings were used, if any.
    """

    run: str
    owners: int
    canaries: int
    delta: float
    claimed: float | None
    lower_bound: float
    estimate: float | None
    estimate_low: float
    estimate_high: float | None
    refuted: bool


MEASURED_EPSILON = Format("canary", MeasuredEpsilon)


def canary_path(folder: Path) -> Path:
    """Where a simulation's folder, or one run's at an owner, keeps its canary audit."""
    return folder / "canary"


def stored_epsilon(folders: list[Path], run: str) -> MeasuredEpsilon | None:
    for path in map(canary_path, folders):
        if path.is_file():
            measured = MEASURED_EPSILON.read(path)
            if measured.run != run:
                raise SottovoceError(f"{path} is the canary audit of another run; remove it")
            return measured
    return None


def measure_epsilon(
    scores: Scores, *, claimed: float | None, delta: float, owners: int, run: str
) -> MeasuredEpsilon:
    """`scores` must be of canaries that were put in by independent tosses of a coin."""
    area = auc(scores.values[scores.cases.member], scores.values[~scores.cases.member])

    def gaussian(value: float) -> float:
        return epsilon_of(float(special.ndtri(max(value, 0.5))) ** 2, delta)

    bound = _lower_bound(scores, delta)
    # A right claim lies inside the estimate's interval only 19 times in 20, so an accusation
    # needs twice the margin.
    beyond_doubt = max(bound, gaussian(area.value - 2 * (area.value - area.low)))
    estimate, high = (gaussian(value) for value in (area.value, area.high))
    return MeasuredEpsilon(
        run=run,
        owners=owners,
        canaries=len(scores.values),
        delta=delta,
        claimed=claimed,
        lower_bound=bound,
        estimate=estimate if math.isfinite(estimate) else None,
        estimate_low=gaussian(area.low),
        estimate_high=high if math.isfinite(high) else None,
        refuted=claimed is not None and beyond_doubt > claimed,
    )


def _lower_bound(scores: Scores, delta: float) -> float:
    """(ε, δ)-privacy means that true positives ≤ exp(ε) × false positives + δ, for any test."""

    def proved(sides: tuple[Floats, Floats], threshold: float, weight: float = 1) -> float:
        found, wrong = (
            rate(weight * np.count_nonzero(side > threshold), round(weight * len(side)))
            for side in sides
        )
        return math.log(max((found.low - delta) / wrong.high, 1))

    inside, outside = fitted = scores.calibration()
    tail = np.geomspace(0.5, 1 / len(outside), _THRESHOLDS)
    thresholds = [*np.quantile(outside, 1 - tail), (outside.max() + inside.min()) / 2]
    # Choosing as if from fewer canaries avoids a far threshold that did well by luck.
    return proved(
        scores.evaluation(), max(thresholds, key=lambda level: proved(fitted, level, 0.4))
    )


def describe_epsilon(measured: MeasuredEpsilon) -> str:
    """The finding, in a sentence or two."""
    proof = (
        f"An attack on {measured.canaries:,} planted documents proves that ε is at least "
        f"{measured.lower_bound:.2f}."
    )
    if measured.claimed is None:
        return f"{proof} An exact run claims no ε, and more canaries would prove a higher one."
    if measured.refuted:
        return (
            f"{proof} Read as Gaussian noise, it is at least {measured.estimate_low:.2f}. "
            f"The claimed ε of {measured.claimed:.2f} is false."
        )
    return f"{proof} That is consistent with the claimed ε of {measured.claimed:.2f}."


def epsilon_figures(measured: MeasuredEpsilon) -> list[tuple[str, str, str]]:
    """Each figure's name, value and note."""

    def shown(value: float | None) -> str:
        return "unbounded" if value is None else f"{value:.2f}"

    interval = f"95% interval {shown(measured.estimate_low)} to {shown(measured.estimate_high)}"
    return [
        ("Claimed ε", shown(measured.claimed), f"at δ = {measured.delta:g}"),
        ("Proved lower bound", shown(measured.lower_bound), "95% confidence, whatever the noise"),
        ("Estimate", shown(measured.estimate), f"{interval}, if the noise is Gaussian"),
    ]
