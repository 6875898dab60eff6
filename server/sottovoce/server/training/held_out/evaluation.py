"""Measuring a model on the held-out splits, through the same secure sums."""

from sottovoce.common.protocol.request import Kind, Query
from sottovoce.common.results.metrics import Quality, quality_of
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Split
from sottovoce.server.training.fit import Fit, last_share
from sottovoce.server.training.held_out.noisy_quality import finest_kind, noisy_quality
from sottovoce.server.training.totals import Ask, Total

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
