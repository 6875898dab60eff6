"""Each observer's test, run three times: on the release, as a control, and with no protection."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy import special
from scipy.sparse import csr_array

from sottovoce.auditor.intervals import TAIL, Estimate, auc, least_rate, mean_rate
from sottovoce.auditor.risk import FALSE_ALARM, Risk
from sottovoce.auditor.vectors.frequency import recover_words
from sottovoce.auditor.vectors.inputs import Inputs
from sottovoce.auditor.vectors.keyed import Labelled, Matches, match_by_likelihood, match_exactly
from sottovoce.auditor.vectors.keyless import keyless_relink
from sottovoce.client.key import SharedKey
from sottovoce.client.release.file import Header
from sottovoce.client.release.matrices import Integers, row_groups
from sottovoce.client.release.selection import kept_positions
from sottovoce.client.sanitiser import Vocabulary, vocabulary
from sottovoce.common.errors import SottovoceError
from sottovoce.common.limits import MAX_POSITIONS
from sottovoce.common.linear import Floats

# Enough to show that a test has power, or that its control is at chance.
_SIDE_TARGETS = 1000
_TAIL = FALSE_ALARM / 4  # for each of the tests


@dataclass(frozen=True, eq=False)
class Experiment:
    inputs: Inputs
    header: Header
    order: Integers  # the documents in random order
    candidates: int  # the observer holds this many, from the start of `order`
    seed: int

    @property
    def halves(self) -> tuple[Integers, Integers]:
        """Two sets of documents. As a control, one's vectors are passed off as the other's."""
        half = self.order.size // 2
        order = np.argsort(self.order[self.inputs.groups], kind="stable")  # copies stay together
        return order[:half], order[half : 2 * half]

    @property
    def chance(self) -> float:
        """How often a vector picked blindly is a document's own, or a copy's."""
        return float(np.sum(np.bincount(self.inputs.groups) ** 2.0) / self.order.size**2)

    @property
    def epsilon(self) -> float:
        return self.header.randomiser.epsilon if self.header.randomiser else np.inf

    @property
    def link_ceiling(self) -> float:
        """Swapping two documents' vectors changes the release's likelihood by exp(2ε) at most."""
        return float(special.expit(special.logit(self.chance) + 2 * self.epsilon))

    @property
    def holding(self) -> str:
        count = self.order.size
        if self.candidates == count:
            return f"all {count:,} original documents"
        return f"{self.candidates:,} of the {count:,} original documents"


def keyless_risk(experiment: Experiment) -> Risk:
    inputs, spec = experiment.inputs, experiment.header.spec
    first, second = experiment.halves
    randomised = experiment.header.randomiser is not None
    words, sized = (
        _as_kept(inputs.terms, inputs.words, experiment.header),
        None if randomised else spec,
    )
    unhashed = replace(spec, positions=MAX_POSITIONS, scheme="summed", weighting="counts")
    bare, bare_spec = (inputs.plain.matrix, spec) if randomised else (inputs.words, unhashed)
    relink = partial(keyless_relink, candidates=experiment.candidates, seed=experiment.seed)
    briefly = partial(relink, most_targets=_SIDE_TARGETS)
    measured = relink(words, inputs.released.matrix, sized, groups=inputs.groups)
    return Risk(
        name="keyless_relink",
        test="Re-linking without the key",
        observer=f"The observer holds the vectors and {experiment.holding}, but no key.",
        measure="documents linked to their vector",
        measured=measured,
        least=_least(measured),
        ceiling=experiment.link_ceiling,
        chance=experiment.chance,
        control=briefly(
            words[first], inputs.released.matrix[second], sized, groups=inputs.groups[first]
        ),
        unprotected=briefly(inputs.words, bare, bare_spec),
    )


def keyed_risks(experiment: Experiment) -> tuple[Risk, Risk, Matches]:
    """Re-linking and membership, and the findings for the first documents of `experiment.order`."""
    inputs, randomiser = experiment.inputs, experiment.header.randomiser
    first, second = experiment.halves
    held = experiment.order[: experiment.candidates]

    def match(expected: Labelled, released: Labelled, groups: Integers, rows: Integers) -> Matches:
        if randomiser is None:
            return match_exactly(expected, released, groups, rows)
        return match_by_likelihood(expected, released, groups, rows, randomiser)

    found = match(inputs.expected, inputs.released, inputs.groups, held)
    unrelated = inputs.expected.take(first), inputs.released.take(second), inputs.groups[first]
    control = match(*unrelated, np.arange(first.size)[: experiment.candidates])
    bare = Labelled(inputs.words, inputs.plain.classes) if randomiser is None else inputs.plain
    unprotected = match_exactly(bare, bare, inputs.groups, held)
    tried = inputs.groups[held[: found.linked.size]]
    measured = mean_rate(found.linked, tried)
    # Each copy is randomised afresh, so k copies have kε. The commoner of two texts counts.
    copies = np.sort(np.bincount(inputs.groups)[np.unique(tried)])
    pairs = 2 * np.arange(copies.size) + 1
    relink = Risk(
        name="keyed_relink",
        test="Re-linking with the key",
        observer=f"The observer holds the vectors, the key and {experiment.holding}.",
        measure="documents linked to their vector",
        measured=measured,
        least=_least(measured),
        ceiling=experiment.link_ceiling,
        chance=experiment.chance,
        control=mean_rate(control.linked),
        unprotected=mean_rate(unprotected.linked),
    )
    membership = Risk(
        name="membership_auc",
        test="Telling whether a document was released",
        observer="The same key holder scores each document against the release, once with its "
        "vectors in it and once with strangers'.",
        measure="area under the ROC curve",
        measured=_area(found, tried),
        least=_area(found, tried, _TAIL).low,
        ceiling=float(np.average(special.expit(copies * experiment.epsilon), weights=pairs)),
        chance=0.5,
        control=_area(control, inputs.groups[first]),
        unprotected=_area(unprotected, inputs.groups[held]),
        percent=False,
    )
    return relink, membership, found


def _area(matches: Matches, groups: Integers, tail: float = TAIL) -> Estimate:
    """Copies of a text are one trial."""
    first = np.unique(groups[: matches.inside.size], return_index=True)[1]
    return auc(matches.inside[first], matches.outside[first], tail)


def _least(measured: Estimate) -> float:
    return least_rate(measured.value, measured.trials, _TAIL)


@dataclass(frozen=True, eq=False)
class WordsRead:
    """What frequency analysis read."""

    risk: Risk
    shares: Floats
    words: list[str]
    reference_documents: int


def word_risk(experiment: Experiment, reference: pl.Series | None, key: SharedKey) -> WordsRead:
    inputs, count = experiment.inputs, experiment.order.size
    terms, positions, words = inputs.terms, inputs.positions, inputs.words
    if reference is None:
        known, targets = experiment.halves
    else:
        both = vocabulary(pl.concat([inputs.corpus.texts, reference]), key, experiment.header.spec)
        terms, positions, words = both.terms, both.positions, both.matrix
        known, targets = np.arange(count, words.shape[0]), np.arange(count)
    groups = row_groups(words)
    known = known[~np.isin(groups[known], groups[targets])]
    if reference is not None and not known.size:
        raise SottovoceError("every reference document is among the originals; give other text")

    public, originals = words[known], words[targets]
    studied = _as_kept(terms, public, experiment.header)
    found = recover_words(studied, originals, inputs.released.matrix[targets], positions)
    if experiment.header.randomiser is None:
        renamed = (
            np.random.default_rng(experiment.seed).permutation(words.shape[1]).astype(np.uint32)
        )
        unhashed = originals[:, np.argsort(renamed)]
        bare = recover_words(public, originals, unhashed, renamed[:, None])
    else:
        bare = recover_words(public, originals, inputs.plain.matrix[targets], positions)
    measured = mean_rate(found.shares, groups[targets])
    risk = Risk(
        name="word_recovery",
        test="Reading words without the key",
        observer=f"The observer holds the vectors and {known.size:,} similar documents, but no "
        "key and none of the documents behind those vectors.",
        measure="share of a document's words that were read",
        measured=measured,
        least=_least(measured),
        chance=found.chance,
        control=found.control,
        unprotected=mean_rate(bare.shares),
    )
    return WordsRead(risk, found.shares, terms.gather(found.words).to_list(), known.size)


def _as_kept(terms: pl.Series, words: csr_array, header: Header) -> csr_array:
    """The words that a release would keep. The rule is public, so needs no key to imitate."""
    if header.randomiser is None:
        return words
    unhashed = Vocabulary(terms, np.arange(len(terms), dtype=np.uint32)[:, None], words)
    return kept_positions(unhashed, len(terms), header.randomiser.kept)
