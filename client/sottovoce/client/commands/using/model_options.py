"""The options that say which of a run's models a command uses."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from sottovoce.common.output.progress import log

if TYPE_CHECKING:
    from sottovoce.client.using.classifier import Classifier


def add_model_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a simulation's folder, or an owner's site")
    add("--shared", action="store_true", help="at a site, use the shared model, not the personal")
    add("--owner", metavar="NAME", help="in a simulation, use this owner's personal model")


def chosen_model(arguments: Namespace) -> Classifier:
    from sottovoce.client.using.classifier import Classifier

    classifier = Classifier.load(arguments.run, shared=arguments.shared, owner=arguments.owner)
    if classifier.personal is not None:
        log.info("Using the personal model, which has no noise and lies outside ε")
    return classifier


def model_facts(classifier: Classifier) -> dict[str, object]:
    """For a command's JSON."""
    return {"personal": classifier.personal is not None}
