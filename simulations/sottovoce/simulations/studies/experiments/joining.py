"""Joining against training alone: real simulations, scored on the same held-out documents."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfTransformer

from sottovoce.auditor.intervals import paired_difference
from sottovoce.auditor.run.attacks.observers import KEY_HOLDER
from sottovoce.auditor.run.audit import audit_run
from sottovoce.auditor.utility import fit_logistic
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.reading import Corpus
from sottovoce.client.sanitiser import vectorise, vocabulary
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations.running.partitions import Indices, even_partition, group
from sottovoce.simulations.running.population import Population
from sottovoce.simulations.running.randomness import Randomness
from sottovoce.simulations.simulation import Simulation, simulate
from sottovoce.simulations.studies.experiments.folds import deal, held_out, quality_rows, sample_of
from sottovoce.simulations.studies.experiments.jobs import Job
from sottovoce.simulations.studies.measurements import Measurement
from sottovoce.simulations.studies.settings import Settings

# Every owner takes part, but only the largest are also trained alone and given an answer.
MOST_ANSWERED = 20
_ENOUGH_SCORED_EACH = 3_000

Mask = NDArray[np.bool]


@dataclass(frozen=True)
class Panel:
    """All the owners' documents in random order. `answered` numbers some of the `owners`."""

    corpus: Corpus
    classes: Classes
    labels: tuple[str, ...]
    owner_of: Indices
    owners: int
    answered: dict[str, int]
    folds: list[Mask]
    settings: Settings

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
    digests = vectorise(documents.texts, SharedKey(randomness.draw("key")), settings.spec).digests
    fold_of = deal(digests, owner_of * len(labels) + classes, settings.folds)
    folds = list(held_out(fold_of, classes, _ENOUGH_SCORED_EACH * len(largest)))
    if not folds:
        return None
    scored = np.bincount(owner_of[np.any(folds, axis=0)], minlength=len(names))
    answered = {names[number]: int(number) for number in largest if scored[number]}
    corpus = Corpus(documents.texts, pl.Series(labels).gather(classes), np.arange(len(classes)))
    return Panel(corpus, classes, labels, owner_of, len(names), answered, folds, settings)


def trials_of(panel: Panel) -> list[Measurement]:
    """Each way of training, as the row that its results will extend."""
    settings, own = panel.settings, Measurement("epsilon", owners=panel.owners)
    trials = [replace(own, training="pooled"), replace(own, training="exact")]
    trials += [replace(own, training="private", epsilon=value) for value in settings.epsilons]
    trials += [replace(own, training="alone", owner=name) for name in panel.answered]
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
    apart = Measurement("epsilon", owners=panel.owners, training="alone")
    alone = np.zeros_like(truth)
    for name, mine in own.items():
        row = replace(apart, owner=name)
        alone[mine] = predictions[row][mine]
        yield row.measured("classes", np.unique(truth[mine]).size, int(mine.sum()))

    def compared(
        row: Measurement, predicted: Classes, baseline: Classes, part: Mask
    ) -> Iterator[Measurement]:
        yield from quality_rows(row, truth[part], predicted[part])
        if row.training != "alone":
            gain = paired_difference((predicted == truth)[part], (baseline == truth)[part])
            yield row.estimated("gain", gain)

    together = {trial: found for trial, found in predictions.items() if trial.owner is None}
    for trial, predicted in (together | {apart: alone}).items():
        if trial.experiment == "owners":
            one = predictions[replace(trial, training="alone", epsilon=None)]
            yield from compared(trial, predicted, one, answered)
        else:
            for who, part in [(None, answered), *own.items()]:
                yield from compared(replace(trial, owner=who), predicted, alone, part)


def _predict(panel: Panel, trial: Measurement, fold: int, scratch: Path) -> Classes:
    held = panel.folds[fold]
    if trial.training == "pooled":
        return _pooled(panel, held)
    # The fold stands in for the test split.
    plan = structs.replace(panel.settings.plan_at(trial.epsilon), test=0.0)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        run = _simulate(panel, trial, ~held, plan, panel.settings.seed + fold, Path(folder))
    return run.classifier.decide(run.classifier.scores(panel.corpus.texts.filter(held)))


def _audit(panel: Panel, trial: Measurement, scratch: Path) -> list[Measurement]:
    """A run of its own over every document, since the audit needs the run's own held-out ones."""
    plan, everything = panel.settings.plan_at(trial.epsilon), np.ones(len(panel.classes), bool)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        _simulate(panel, trial, everything, plan, panel.settings.seed, Path(folder))
        audit = audit_run(folder)
    (key_holder,) = (finding for finding in audit.findings if finding.observer == KEY_HOLDER)
    return [
        trial.estimated("membership_auc", audit.strongest.membership.measured),
        trial.estimated("key_holder_auc", key_holder.membership.measured),
        trial.measured("auc_ceiling", audit.auc_ceiling, len(everything)),
        trial.estimated("disclosure_risk", audit.strongest.disclosure_risk),
        trial.estimated("information_loss", audit.strongest.information_loss),
    ]


def _simulate(
    panel: Panel, trial: Measurement, usable: Mask, plan: Plan, seed: int, out: Path
) -> Simulation:
    indices = np.flatnonzero(usable)
    if trial.experiment == "owners":
        count, random = trial.owners or 1, Randomness(seed).generator("dealing")
        shares = group(even_partition(len(indices), count, random), count)
    else:
        shares = group(panel.owner_of[indices], panel.owners)
    if trial.training == "alone":
        # An exact run needs two owners, and its model does not depend on who holds what.
        own = shares[0 if trial.owner is None else panel.answered[trial.owner]]
        shares = [own, own[:0]]
    corpora = [panel.corpus.take(indices[share]) for share in shares]
    spec = panel.settings.spec_for(plan)
    return simulate(*corpora, labels=panel.labels, plan=plan, spec=spec, seed=seed, out=out)


def _pooled(panel: Panel, held: Mask) -> Classes:
    """The usual baseline: logistic regression on the tf-idf of unhashed words and pairs."""
    spec = structs.replace(panel.settings.spec, ngrams=(1, 2))
    counts = vocabulary(panel.corpus.texts, SharedKey.generate(), spec).matrix
    seen = np.unique(counts[~held].indices)
    if not seen.size:
        return np.full(held.sum(), np.bincount(panel.classes[~held]).argmax())
    counts = counts[:, seen]
    tfidf = TfidfTransformer(sublinear_tf=True)
    rows = tfidf.fit_transform(counts[~held])
    model = fit_logistic(rows, panel.classes[~held], c=10, solver="newton-cg")
    return np.asarray(model.predict(tfidf.transform(counts[held])))
