"""What an owner would bring to a run, shown before anything is spent on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.accounts import Admission
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.provenance import ORIGIN, Counts, Origin
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.reading import Corpus, ReadOptions, Source, read_corpus
from sottovoce.client.site.loading import admission_of, documents_of
from sottovoce.common.errors import Refusal, SottovoceError
from sottovoce.common.output import counted, listed, printable
from sottovoce.common.records import Record
from sottovoce.common.settings.card import check_deployable
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.storage.files import StrPath

_UNTOLD = "Nothing was sent; `sottovoce decline` tells the coordinator not to wait, with no reason"
_ASPECTS = {
    "format": "format",
    "encoding": "encoding",
    "text": "text column",
    "label": "label",
    "author": "author column",
}


class Preview(Record, frozen=True):
    """A file as a run of the federation with this `fingerprint` would take it.

    `classes` and `counts` leave out the rows that were `skipped`, for want of a text or a label,
    and those that the site has `forgotten`. `changes` are from how the last file was read.
    `resumes` says that an unfinished run would go on with the documents that it began with.
    """

    fingerprint: str
    origin: Origin
    classes: dict[str, int]
    counts: Counts
    skipped: int
    forgotten: int
    changes: tuple[str, ...]
    resumes: bool


@dataclass(frozen=True)
class Offer:
    """A preview, with the terms and the documents that it is of."""

    federation: Federation
    admission: Admission
    preview: Preview


def preview(
    folder: StrPath, source: Source, *, federation: StrPath, options: ReadOptions | None = None
) -> Preview:
    """What `join` would use. It sends, pins and encodes nothing, and needs no fingerprint."""
    return offer_of(Site(Path(folder)), source, Path(federation), options).preview


def offer_of(site: Site, source: Source, terms: Path, options: ReadOptions | None) -> Offer:
    site.require()
    federation, options = FEDERATION.read(terms), options or ReadOptions()
    _check_membership(site, federation, terms)
    by_author = federation.plan.unit == "author"
    if options.author_column is not None and not by_author:
        raise SottovoceError(
            "--author-column would protect nobody, since this federation's privacy unit is the "
            'document; ask the coordinator for unit = "author" in the federation file'
        )
    corpus = read_corpus(source, options)
    documents = documents_of(corpus, federation.labels, by_author=by_author)
    documents.check(federation)
    admission = admission_of(site, federation, documents).without_forgotten()
    resumes = _has_unfinished_run(site, federation)
    if not (admission.able.any() or resumes):
        lack = f"has enough budget left for a run at ε = {federation.plan.epsilon:g}"
        if not len(admission.offered):
            lack = "can be used, since `forget` erased them"
        raise SottovoceError(
            f"none of these {len(documents):,} documents {lack}; join with new ones. "
            f"`sottovoce budget {site.path}` shows what is spent. {_UNTOLD}"
        )
    origin = _origin_of(corpus, options)
    classes = np.bincount(admission.offered.classes, minlength=len(federation.labels))
    shown = Preview(
        fingerprint=federation.fingerprint(),
        origin=origin,
        classes=dict(zip(federation.labels, classes.tolist(), strict=True)),
        counts=admission.counts,
        skipped=len(corpus.skipped),
        forgotten=len(documents) - len(admission.offered),
        changes=tuple(_changes(ORIGIN.read(site.origin), origin)) if site.origin.exists() else (),
        resumes=resumes,
    )
    return Offer(federation, admission, shown)


def remember_reading(site: Site, origin: Origin) -> None:
    """A month of plain ASCII does not make the site forget its encoding."""
    if origin.encoding is None and site.origin.exists():
        origin = replace(origin, encoding=ORIGIN.read(site.origin).encoding)
    ORIGIN.write(site.origin, origin)


def describe_preview(shown: Preview) -> str:
    origin, counts = shown.origin, shown.counts
    left_out = {
        f"{counted(shown.skipped, 'row')} with no text or no label": shown.skipped,
        f"{counted(shown.forgotten, 'row')} that `forget` erased before": shown.forgotten,
    }
    rows = {
        "File": [f"{origin.file} ({', '.join(filter(None, [origin.format, origin.encoding]))})"],
        "Text": [origin.text],
        "Label": [origin.label],
        "Author": [origin.author] if origin.author else [],
        "Classes": [listed(f"{label}: {count:,}" for label, count in shown.classes.items())],
        "Documents": [f"{counts.new:,} new, {counts.reused:,} reused, {counts.retired:,} retired"],
        "Copies": [f"{counted(counts.copies, 'more row')}, each counted with its first"],
        "Left out": [text for text, count in left_out.items() if count],
        "Changed": list(shown.changes),
        "Unfinished": ["if the last run goes on, it keeps its own documents"] * shown.resumes,
    }
    return "\n".join(
        f"{'' if number else title:<14}{printable(line)}"
        for title, lines in rows.items()
        for number, line in enumerate(lines)
    )


def _origin_of(corpus: Corpus, options: ReadOptions) -> Origin:
    reading, texts = corpus.reading, corpus.texts
    label = reading.label_rule or repr(reading.label_columns[0])
    if options.label_map:
        label += ", with " + ",".join(map("=".join, sorted(options.label_map.items())))
    plain = reading.encoding == "utf-8" and texts.str.len_bytes().equals(texts.str.len_chars())
    return Origin(
        # A name that is not Unicode could not be stored.
        file=printable(Path(corpus.source).name),
        format=reading.format,
        encoding=None if plain else reading.encoding,
        text=repr(reading.text_column),
        label=label,
        author=options.author_column and repr(options.author_column.casefold()),
    )


def _changes(last: Origin, today: Origin) -> Iterator[str]:
    for field, aspect in _ASPECTS.items():
        before, after = getattr(last, field), getattr(today, field)
        if field == "format":  # a workbook's sheet, like a file, may be named for its month
            before, after = before.partition(",")[0], after.partition(",")[0]
        if before and after and before != after:
            yield f"the {aspect} was {before}, and is now {after}"


def _check_membership(site: Site, federation: Federation, path: Path) -> None:
    """Check the roster and the policy."""
    identity = IDENTITY.read(site.identity)
    if identity.member() not in federation.roster:
        raise SottovoceError(
            f"{identity.name}, with this site's keys, is not on the roster in {path}; send "
            f"{site.path / identity.name}.card to the coordinator, and ask for the new file"
        )
    check_deployable(federation)
    try:
        site.check_terms(federation)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{refusal}. {_UNTOLD}") from None


def _has_unfinished_run(site: Site, federation: Federation) -> bool:
    return any(
        not (run.model.exists() or run.erasure.exists())
        and run.transcript.exists()
        and (opening := read_transcript(run.transcript)[0]).federation == federation
        and opening.earlier_runs is not None
        for run in site.runs()[-1:]
    )
