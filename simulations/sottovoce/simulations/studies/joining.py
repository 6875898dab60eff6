"""Joining against training alone: real simulations, scored on the same held-out documents."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from sottovoce.auditor.run.audit import audit_run
from sottovoce.auditor.run.observers import KEY_HOLDER
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.sanitiser import keyed_digests, vectorise
from sottovoce.client.using.classifier import Classifier
from sottovoce.client.using.personal.fitting import personalise, train_alone
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.results.intervals import mean_rate
from sottovoce.common.results.metrics import paired_differences
from sottovoce.common.results.model import Model
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations.local_federation import federate, set_up
from sottovoce.simulations.population import Indices, Population, Randomness, even_partition, group
from sottovoce.simulations.studies.measurements import (
    Job,
    Measurement,
    deal,
    held_out,
    quality_rows,
    sample_of,
)
from sottovoce.simulations.studies.settings import Settings

# Every owner takes part, but only the largest are also trained alone and given an answer.
MOST_ANSWERED = 20
_ENOUGH_SCORED_EACH = 3_000

Mask = NDArray[np.bool]


@dataclass(frozen=True)
class Panel:
    """All the owners' documents in random order. `answered` numbers some of the `owners`."""

    documents: Documents
    labels: tuple[str, ...]
    owner_of: Indices
    owners: int
    answered: dict[str, int]
    folds: list[Mask]
    settings: Settings

    @property
    def classes(self) -> Classes:
        return self.documents.classes

    @property
    def scored(self) -> Indices:
        return np.concatenate([np.flatnonzero(fold) for fold in self.folds])


def prepare_panel(
    population: Population, labels: tuple[str, ...], settings: Settings
) -> Panel | None:
    """None if the documents are too few, or too uniform, to cross-validate."""
    randomness = Randomness(settings.seed)
    owner_of = np.empty(len(population.documents), np.int64)
    for number, share in enumerate(population.owners.values()):
        owner_of[share] = number
    chosen = sample_of(
        population.documents.texts, settings.documents, randomness.generator("sample")
    )
    documents, owner_of = population.documents.take(chosen), owner_of[chosen]
    classes, names = documents.classes, list(population.owners)

    sizes = np.bincount(owner_of, minlength=len(names))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_ANSWERED])
    digests = _units(documents, SharedKey(randomness.draw("key")), settings)
    fold_of = deal(digests, owner_of * len(labels) + classes, settings.folds)
    folds = list(held_out(fold_of, classes, _ENOUGH_SCORED_EACH * len(largest)))
    if not folds:
        return None
    scored = np.bincount(owner_of[np.any(folds, axis=0)], minlength=len(names))
    answered = {names[number]: int(number) for number in largest if scored[number]}
    documents = documents.embedded(settings.shared_spec)  # once, for every run
    return Panel(documents, labels, owner_of, len(names), answered, folds, settings)


def _units(documents: Documents, key: SharedKey, settings: Settings) -> NDArray[np.uint64]:
    """A number that is shared by what must stay together: an author's documents, or copies."""
    if documents.authors is not None:
        return keyed_digests(documents.authors, key)
    return vectorise(documents.texts, key, settings.spec).digests


def trials_of(panel: Panel) -> list[Measurement]:
    """Each way of training, as the row that its results will extend."""
    settings, own = panel.settings, Measurement("epsilon", owners=panel.owners)
    trials = [replace(own, training="pooled"), replace(own, training="exact")]
    trials += [replace(own, training="private", epsilon=value) for value in settings.epsilons]
    trials.append(replace(own, training="alone"))
    for count in settings.owner_counts:
        if settings.plan.fewest_owners <= count <= len(panel.classes) // 2:
            dealt = Measurement("owners", owners=count)
            trials.append(replace(dealt, training="private", epsilon=settings.plan.epsilon))
            trials.append(replace(dealt, training="alone"))
    return trials


def prediction_jobs(panel: Panel, trial: Measurement, scratch: Path) -> list[Job[Classes]]:
    return [partial(_predict, panel, trial, fold, scratch) for fold in range(len(panel.folds))]


def audit_jobs(
    panel: Panel, trials: Sequence[Measurement], scratch: Path
) -> list[Job[list[Measurement]]]:
    shared = [trial for trial in trials if trial.training in ("private", "exact")]
    return [partial(_audit, panel, trial, scratch) for trial in shared]


def accuracy_rows(panel: Panel, predictions: dict[Measurement, Classes]) -> Iterator[Measurement]:
    """Each trial's quality and its gain over training alone, for everyone and for each owner."""
    truth, owner_of = panel.classes[panel.scored], panel.owner_of[panel.scored]
    own = {name: owner_of == number for name, number in panel.answered.items()}
    answered = np.any(list(own.values()), axis=0)
    for trial, (predicted, shared) in predictions.items():
        alone = predictions[replace(trial, training="alone", epsilon=None)][0]
        for who, part in [(None, answered), *(own.items() if trial.experiment != "owners" else ())]:
            row = replace(trial, owner=who)
            yield from quality_rows(row, truth[part], predicted[part])
            if trial.training != "alone":
                sides = truth[part], predicted[part], alone[part]
                gain = paired_differences(*sides, len(panel.labels))["accuracy"]
                yield row.estimated("gain", gain)
            elif who is not None:
                yield row.measured("classes", np.unique(truth[part]).size, int(part.sum()))
            if trial.training in ("private", "exact"):
                yield row.estimated("shared_accuracy", mean_rate((shared == truth)[part]))


def _predict(panel: Panel, trial: Measurement, fold: int, scratch: Path) -> Classes:
    """Two rows of predictions for a fold: by each document's owner, and by the shared model."""
    held, spec = panel.folds[fold], panel.settings.shared_spec
    # The fold stands in for the test split. All its trials share a key.
    plan = structs.replace(panel.settings.plan_at(trial.epsilon), test=0.0)
    randomness = Randomness(panel.settings.seed + fold)
    key, shares = SharedKey(randomness.draw("key")), _shares(panel, trial, ~held, randomness)
    unseen = panel.documents.take(np.flatnonzero(held)).vectorise(key, spec)
    predicted, shared = np.zeros((2, len(unseen)), np.int64), None
    if trial.training == "pooled":
        everyone = panel.documents.take(np.flatnonzero(~held))
        pooled = Classifier(train_alone(everyone, key, spec, panel.labels, plan), key)
        predicted[:] = pooled.decide(pooled.scores_of(unseen))
        return predicted
    if trial.training != "alone":
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            shared = Classifier(_federate(panel, shares, plan, randomness, Path(folder)), key)
        predicted[:] = shared.decide(shared.scores_of(unseen))
    # Owners that were dealt their documents are all alike, so the first stands for them.
    dealt = trial.experiment == "owners"
    for number in [0] if dealt else panel.answered.values():
        own = panel.documents.take(shares[number])
        if shared is not None:
            model = Classifier(shared.model, key, personalise(shared.model, key, plan, own))
        elif len(own):
            model = Classifier(train_alone(own, key, spec, panel.labels, plan), key)
        else:
            continue
        mine = np.flatnonzero(dealt | (panel.owner_of[held] == number))
        predicted[0, mine] = model.decide(model.scores_of(unseen.take(mine)))
    return predicted


def _audit(panel: Panel, trial: Measurement, scratch: Path) -> list[Measurement]:
    """A run of its own over every document, since the audit needs the run's own held-out ones."""
    plan, everything = panel.settings.plan_at(trial.epsilon), np.ones(len(panel.classes), bool)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        randomness = Randomness(panel.settings.seed)
        shares = _shares(panel, trial, everything, randomness)
        _federate(panel, shares, plan, randomness, Path(folder))
        audit = audit_run(folder)
    (key_holder,) = (finding for finding in audit.findings if finding.observer == KEY_HOLDER)
    return [
        trial.estimated("membership_auc", audit.strongest.membership.measured),
        trial.estimated("key_holder_auc", key_holder.membership.measured),
        trial.measured("auc_ceiling", audit.auc_ceiling, len(everything)),
        trial.estimated("disclosure_risk", audit.strongest.disclosure_risk),
        trial.estimated("information_loss", audit.strongest.information_loss),
    ]


def _shares(
    panel: Panel, trial: Measurement, usable: Mask, randomness: Randomness
) -> list[Indices]:
    """Each owner's part of the usable documents."""
    owner_of, count = panel.owner_of, trial.owners or 1
    if trial.experiment == "owners":
        key = SharedKey(randomness.draw("key"))
        names, units = np.unique(_units(panel.documents, key, panel.settings), return_inverse=True)
        owner_of = even_partition(len(names), count, randomness.generator("dealing"))[units]
    return [share[usable[share]] for share in group(owner_of, count)]


def _federate(
    panel: Panel, shares: list[Indices], plan: Plan, randomness: Randomness, folder: Path
) -> Model:
    key, spec = SharedKey(randomness.draw("key")), panel.settings.shared_spec
    named = {f"owner-{number}": share for number, share in enumerate(shares, 1)}
    population, vectors = Population(panel.documents, named), panel.documents.vectorise(key, spec)
    owners = set_up(folder, population, vectors, panel.labels, spec, plan, key, randomness)
    del vectors
    return federate(folder, owners, randomness)[0]
