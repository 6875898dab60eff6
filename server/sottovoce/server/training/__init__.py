"""From totals to a model. Nothing here knows of Flower, masks or noise's source."""

from sottovoce.common.settings.federation import Federation
from sottovoce.server.training.counting import train_bayes, train_dictionary
from sottovoce.server.training.exact import train_exact
from sottovoce.server.training.private import train_private
from sottovoce.server.training.totals import Ask, Fit
from sottovoce.server.training.warm_start import WarmStart


def train(ask: Ask, federation: Federation, start: WarmStart | None = None) -> Fit:
    start = start or WarmStart()
    if federation.plan.model == "bayes":
        return train_bayes(ask, federation, start)
    if federation.plan.model == "dictionary":
        return train_dictionary(ask, federation, start)
    return (train_exact if federation.plan.exact else train_private)(ask, federation, start)
