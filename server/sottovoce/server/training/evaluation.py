"""Measuring a model on the held-out splits, through the same secure sums."""

from sottovoce.common.federation import Federation
from sottovoce.common.metrics import Quality, quality_of
from sottovoce.common.plan import Split
from sottovoce.common.request import Kind, Query
from sottovoce.server.totals import Ask, Total
from sottovoce.server.training.fit import Fit, last_share
from sottovoce.server.training.noisy_quality import finest_kind, noisy_quality

_PILOT = 0.3


def evaluate(ask: Ask, fit: Fit, federation: Federation, split: Split) -> Quality | None:
    """Under noise, the sum of K² cells errs K times as much as one does. So with more than two
    classes, a tally of right and wrong comes first, and shows how much detail is worth asking for.
    """
    plan, labels = federation.plan, federation.labels
    if getattr(plan, split) == 0:
        return None

    def count(kind: Kind, share: float) -> tuple[Kind, Total]:
        return kind, ask(Query(kind, split, weights=fit.weights), fit.view, share=share)

    if plan.exact:
        return quality_of(count("confusion", 1)[1].values.round(6), labels)
    if len(labels) == 2:
        return noisy_quality([count("confusion", last_share(plan))], labels)
    _, tally = pilot = count("tally", _PILOT)
    noise = tally.noise * (_PILOT / (1 - _PILOT) / last_share(plan)) ** 0.5
    kind = finest_kind(float(tally.values.sum()), len(labels), noise)
    return noisy_quality([pilot, count(kind, last_share(plan))], labels)
