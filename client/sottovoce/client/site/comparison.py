"""Whether a new model is worse than the current one, on the owner's own documents."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.accounts import Accounts
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.privacy.layout import Run
from sottovoce.client.privacy.snapshot import split_numbers
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.sanitiser import Vectors, keyed_digests
from sottovoce.client.using.classifier import Classifier
from sottovoce.client.using.personal.model import PERSONAL, Personal
from sottovoce.client.using.personal.weighing import swapped_pair
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.records import Record
from sottovoce.common.results.intervals import Estimate
from sottovoce.common.results.metrics import paired_differences
from sottovoce.common.results.model import MODEL, Model
from sottovoce.common.results.result import RESULT
from sottovoce.common.storage.formats import Format, as_stored

Verdict = Literal["first", "new_labels", "no_worse", "doubtful", "worse", "reversed", "unchecked"]
Mask = NDArray[np.bool_]

TOLERANCE = 0.02  # a drop that chance explains counts as none, up to this
_FEWEST_HELD_OUT = 30
_MOST_DOCUMENTS = 50_000


class Gap(Record, frozen=True):
    """The new model's score less the current one's. `held_out` says that neither learnt these."""

    documents: int
    held_out: bool
    difference: Estimate


class ModelCheck(Record, frozen=True):
    """A run `against` the one that was current. The gaps have no noise, so `forget` drops them."""

    verdict: Verdict
    against: str | None = None
    shared: Gap | None = None
    personal: Gap | None = None


COMPARISON = Format("comparison", ModelCheck, earlier={1: as_stored}, private=True)


def compare_runs(accounts: Accounts, new: str, old: str, documents: Documents) -> ModelCheck:
    """`documents` are those on which the new run's personal model was fitted."""
    after, before = (accounts.site.run(run) for run in (new, old))
    model, earlier = MODEL.read(after.model), MODEL.read(before.model)
    if earlier.is_blank:
        return ModelCheck("first")
    if model.labels != earlier.labels:
        return ModelCheck("new_labels", old)
    order = np.random.default_rng(0).permutation(len(documents))
    sample = _distinct(accounts, documents, order[:_MOST_DOCUMENTS])
    tried, standing = (
        _Trial(accounts, one, documents.take(sample), model) for one in (after, before)
    )
    truth, own = tried.documents.classes, standing.personal
    # With the owner's own labels reversed, the worse model would seem the better.
    scores = standing.shared.scores_of(standing.vectors)
    if not (own and own.swapped) and swapped_pair(scores, truth):
        return ModelCheck("reversed", old)

    fair = ~(tried.learnt() | standing.learnt())
    held_out = bool(fair.sum() >= _FEWEST_HELD_OUT)
    # Short of those, every document must do. They flatter both models, and hide no ruined one.
    used = fair | (not held_out)
    predicted = (one.predictions(one.shared)[used] for one in (tried, standing))
    shared = _gap(model, truth[used], *predicted, held_out=held_out)
    personal = _personal_gap(accounts, after, before, documents)
    verdict: Verdict = "no_worse"
    if shared.difference.value < -TOLERANCE or shared.difference.interval[1] < 0:
        verdict = "doubtful"
    if any(gap and gap.difference.interval[1] < -TOLERANCE for gap in (shared, personal)):
        verdict = "worse"
    return ModelCheck(verdict, old, shared, personal)


def _personal_gap(accounts: Accounts, after: Run, before: Run, documents: Documents) -> Gap | None:
    """On documents that the new run held out, and that came after the current one."""
    if not before.personal.exists():
        return None
    model, trial = MODEL.read(after.model), PERSONAL.read(after.personal).trial
    first = np.unique(trial.digests, return_index=True)[1]
    standing = _Trial(accounts, before, documents.take(trial.places[first]), model)
    runs = accounts.site.runs()
    fresh = ~np.any([standing.were_in(run) for run in runs[: runs.index(before) + 1]], axis=0)
    if fresh.sum() < _FEWEST_HELD_OUT:
        return None
    current = Classifier(standing.shared.model, standing.shared.key, standing.personal)
    pair = trial.personal[first][fresh], standing.predictions(current)[fresh]
    return _gap(model, trial.truth[first][fresh], *pair, held_out=True)


@dataclass(frozen=True)
class _Trial:
    """One run's models on some documents, which were embedded for the `newest` model."""

    accounts: Accounts
    folder: Run
    documents: Documents
    newest: Model

    @cached_property
    def shared(self) -> Classifier:
        return Classifier(MODEL.read(self.folder.model), SharedKey.read(self.folder.key))

    @cached_property
    def personal(self) -> Personal | None:
        return PERSONAL.read(self.folder.personal) if self.folder.personal.exists() else None

    @cached_property
    def vectors(self) -> Vectors:
        spec, table = self.shared.model.spec, self.documents.table
        if spec.encoder != self.newest.spec.encoder:
            table = table.drop("embedding", strict=False)
        return Documents(table).vectorise(self.shared.key, spec)

    @cached_property
    def names(self) -> NDArray[np.uint64]:
        return self.accounts.names_of(self.documents)["text"].to_numpy()

    def predictions(self, classifier: Classifier) -> Classes:
        return classifier.decide(classifier.scores_of(self.vectors))

    def were_in(self, run: Run) -> Mask:
        who = self.accounts.participants(run)
        return np.ones(len(self.names), bool) if who is None else np.isin(self.names, who.texts)

    def learnt(self) -> Mask:
        """The documents on which this run trained, or one that it builds on under the same key."""
        site, result = self.accounts.site, RESULT.read(self.folder.result)
        runs = {*result.builds_on, result.run} & self.accounts.ledger.runs.keys()
        return reduce(np.logical_or, (self._trained(site.run(run)) for run in runs))

    def _trained(self, run: Run) -> Mask:
        present, authors = self.were_in(run), self.documents.authors
        if not run.transcript.exists():
            return present
        plan, groups = read_transcript(run.transcript)[0].federation.plan, self.vectors.digests
        if plan.unit == "author":
            if authors is None:
                return present
            groups = keyed_digests(authors, self.shared.key)
        trained: Mask = split_numbers(groups, plan) == 0
        return present & trained


def _distinct(accounts: Accounts, documents: Documents, places: Classes) -> Classes:
    """One place for each text, since copies would make a difference seem surer than it is."""
    names = accounts.names_of(documents.take(places))["text"]
    return np.compress(names.is_first_distinct().to_numpy(), places)


def _gap(model: Model, truth: Classes, *predicted: Classes, held_out: bool) -> Gap:
    new, old = predicted
    found = paired_differences(truth, new, old, len(model.labels))
    return Gap(len(truth), held_out, found["macro_recall" if model.favour else "accuracy"])
