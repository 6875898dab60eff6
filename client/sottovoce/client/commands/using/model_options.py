"""The options that say which of a run's models a command uses."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from sottovoce.common.output.progress import log

if TYPE_CHECKING:
    from sottovoce.client.using.classifier import Classifier


def add_model_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a simulation's folder, an owner's site, or an exported model")
    add("--shared", action="store_true", help="at a site, use the shared model, not the personal")
    add("--owner", metavar="NAME", help="in a simulation, use this owner's personal model")


def chosen_model(arguments: Namespace) -> Classifier:
    from sottovoce.client.using.classifier import Classifier

    classifier = Classifier.load(arguments.run, shared=arguments.shared, owner=arguments.owner)
    kind, run = "shared model", classifier.model.run[:8]
    if classifier.personal is not None:
        kind = "personal model, which has no noise and lies outside ε,"
    log.info("Using the %s of run %s", kind, run)
    return classifier


def model_facts(classifier: Classifier) -> dict[str, object]:
    """For a command's JSON."""
    return {"run": classifier.model.run, "personal": classifier.personal is not None}
