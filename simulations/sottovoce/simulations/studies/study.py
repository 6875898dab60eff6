"""`study`: read the corpora, run the sweep and the federations, and write the results."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.reading import Corpus, ReadOptions, Source, read_corpus
from sottovoce.client.reading.classes import agree_labels
from sottovoce.client.reading.table import write_csv
from sottovoce.client.sanitiser import vectorise
from sottovoce.common.encoder.local_copies import obtain_encoder
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label
from sottovoce.common.output import log
from sottovoce.common.settings.plan import check_encoder
from sottovoce.common.storage.files import (
    StrPath,
    new_folder,
    replacing,
    scratch_folder,
    write_file,
)
from sottovoce.simulations.population import (
    Population,
    Randomness,
    check_partition,
    distinct_names,
    population_of,
    source_name,
)
from sottovoce.simulations.studies import joining
from sottovoce.simulations.studies.measurements import Measurement, run_jobs
from sottovoce.simulations.studies.page import study_page
from sottovoce.simulations.studies.results import (
    FEWEST_TO_CHOOSE,
    PAGE,
    TABLE,
    CorpusFacts,
    Results,
)
from sottovoce.simulations.studies.settings import CLASSIFIERS, Settings
from sottovoce.simulations.studies.sweep import (
    COSTLY,
    Sweep,
    prepare_sweep,
    sweep_jobs,
    sweep_rows,
)

DEFAULT_OWNERS = 3


class Study(Results):
    """The results, which can also show themselves on a page."""

    as_page = study_page


def study(
    *sources: Source,
    out: StrPath | None = None,
    settings: Settings | None = None,
    owners: int | None = None,
    skew: float | None = None,
    labels: Sequence[str] | None = None,
    encoder: StrPath | None = None,
    options: ReadOptions | None = None,
    processes: int | None = None,
) -> Study:
    """Repeat the paper on each source, then measure what their owners would gain by joining.

    Owners are found as `simulate` finds them, except that a lone one's documents are dealt out
    to three. `out` is a new folder for the table and the page. The same seed gives the same
    figures, times apart, with any number of `processes`. `encoder` is as in `simulate`, and the
    sweep does without it.
    """
    settings, options = settings or Settings(), options or ReadOptions()
    if not sources:
        raise SottovoceError("give at least one corpus; `sottovoce fetch` gets the paper's three")
    if processes is not None and processes < 1:
        raise SottovoceError("--processes must be at least 1")
    if options.author_column is not None:
        settings = replace(settings, plan=structs.replace(settings.plan, unit="author"))
    elif settings.plan.unit == "author":
        raise SottovoceError("the privacy unit is the author; name it with --author-column")
    if encoder is not None and not settings.federation:
        raise SottovoceError("only the federations use an encoder; leave out --no-federation")
    check_encoder(settings.plan, encoder)
    check_partition(owners, skew, options)

    with nullcontext() if out is None else new_folder(Path(out)) as folder:
        found = [read_corpus(source, options) for source in sources]
        classes = tuple(sorted(set(map(normalise_label, labels or ())))) or agree_labels(found)
        names = distinct_names([source_name(source) for source in sources])
        corpora = dict(zip(names, found, strict=True))
        population = _population(corpora, classes, owners, skew, settings)
        if encoder is not None:
            spec = structs.replace(settings.shared_spec, encoder=obtain_encoder(encoder))
            settings = replace(settings, federation_spec=spec)
        result = _measure(corpora, population, classes, settings, processes)
        if folder is not None:
            with replacing(folder / TABLE) as file:
                write_csv([result.table], file)
            write_file(folder / PAGE, result.as_page().encode())
    return result


def _population(
    corpora: dict[str, Corpus],
    classes: tuple[str, ...],
    owners: int | None,
    skew: float | None,
    settings: Settings,
) -> Population:
    parts, randomness = list(corpora.values()), Randomness(settings.seed)
    texts = pl.concat([part.texts for part in parts])
    digests = vectorise(texts, SharedKey(randomness.draw("key")), settings.spec).digests

    def dealt_to(count: int | None) -> Population:
        random = randomness.generator("partition")
        return population_of(
            parts, list(corpora), classes, digests, owners=count, skew=skew, random=random
        )

    if owners == 1:
        raise SottovoceError("--owners must be at least 2, or there is nobody to join")
    population = dealt_to(owners)
    return population if len(population.owners) > 1 else dealt_to(DEFAULT_OWNERS)


def _measure(
    corpora: dict[str, Corpus],
    population: Population,
    classes: tuple[str, ...],
    settings: Settings,
    processes: int | None,
) -> Study:
    swept = corpora if settings.sweep else {}
    sweeps = {name: prepare_sweep(name, corpus, settings) for name, corpus in swept.items()}
    usable = [sweep for sweep in sweeps.values() if sweep is not None]
    panel = None
    if settings.federation:
        panel = joining.prepare_panel(population, classes, settings)
    if not usable and panel is None:
        raise SottovoceError(
            "there is too little to cross-validate: a corpus needs at least two different "
            "documents, with words in them, in each of two classes"
        )
    notes = [note for name in swept for note in _sweep_notes(name, corpora[name], sweeps[name])]
    if panel is not None:
        notes += _panel_notes(panel, len(population.documents))
    for note in notes:
        log.info("%s", note)

    jobs = [sweep_jobs(sweep) for sweep in usable]
    points = run_jobs("Sweep", jobs, processes) if jobs else []
    rows = [row for pair in zip(usable, points, strict=True) for row in sweep_rows(*pair)]
    if panel is not None:
        rows += _federate(panel, processes)
    facts = [
        CorpusFacts(one.name, len(corpora[one.name]), len(one.texts), one.sample, one.terms)
        for one in usable
    ]
    return Study(settings, classes, tuple(facts), tuple(rows), tuple(notes))


def _federate(panel: joining.Panel, processes: int | None) -> list[Measurement]:
    trials = joining.trials_of(panel)
    # Runs hold documents. This process owns their folder, so it goes even if a worker is killed.
    with scratch_folder() as scratch:
        jobs = [joining.prediction_jobs(panel, trial, scratch) for trial in trials]
        folds = run_jobs("Federation", jobs, processes)
        (audits,) = run_jobs("Audit", [joining.audit_jobs(panel, trials, scratch)], processes)
    predictions = dict(zip(trials, map(np.hstack, folds), strict=True))
    return [*joining.accuracy_rows(panel, predictions), *(r for rows in audits for r in rows)]


def _sweep_notes(name: str, corpus: Corpus, sweep: Sweep | None) -> Iterator[str]:
    if sweep is None:
        yield f"{name} is left out of the sweep: it needs words, and more documents of two classes."
        return
    used, scored = len(sweep.texts), int(np.sum(sweep.folds))
    if used < len(corpus):
        yield f"In {name}, the sweep uses a random {used:,} of the {len(corpus):,} documents."
    costly = [CLASSIFIERS[one] for one in sweep.settings.classifiers if one in COSTLY]
    if costly and sweep.sample < used:
        yield (
            f"In {name}, these classifiers get a random sample of {sweep.sample:,} documents, so "
            f"their figures cannot be compared with the others': {'; '.join(costly)}."
        )
    if scored < FEWEST_TO_CHOOSE:
        yield f"The documents scored in {name} number {scored}, too few to choose settings by."


def _panel_notes(panel: joining.Panel, documents: int) -> Iterator[str]:
    if len(panel.classes) < documents:
        yield (
            f"The federations use a random sample of {len(panel.classes):,} of the {documents:,} "
            "documents. With all of them the noise would cost less; raise --documents to see."
        )
    if len(panel.answered) < panel.owners:
        yield (
            f"All {panel.owners:,} owners take part. Answers, and the accuracies for all owners, "
            f"cover the {len(panel.answered)} with the most documents."
        )
