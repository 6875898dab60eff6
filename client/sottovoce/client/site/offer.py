"""What an owner would bring to a run, worked out and shown before anything is kept or spent."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.accounts import Accounts, Admission
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.privacy.layout import ORIGIN, Counts, Origin, Site
from sottovoce.client.privacy.policy import POLICY, Files
from sottovoce.client.privacy.store import Store
from sottovoce.client.reading import Corpus, ReadOptions, Source, Unlabelled, read_corpus
from sottovoce.client.reading.classes import class_indices
from sottovoce.client.reading.sources import drained
from sottovoce.client.site.matching import read_forgotten
from sottovoce.client.site.upgrade import accounts_of, store_of
from sottovoce.common.errors import Refusal, SottovoceError
from sottovoce.common.output import counted, listed, printable
from sottovoce.common.records import Record
from sottovoce.common.settings.card import check_deployable
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.storage.files import StrPath
from sottovoce.common.storage.formats import Format

_UNTOLD = "Nothing was sent; `sottovoce decline` tells the coordinator not to wait, with no reason"
_ASPECTS = {
    "format": "format",
    "encoding": "encoding",
    "text": "text column",
    "label": "label",
    "author": "author column",
}


class Routine(Record, frozen=True):
    """What `join` was last told: the federation file's path, and how to read a file."""

    federation: bytes = b""
    options: ReadOptions = ReadOptions()


ROUTINE = Format("routine", Routine, private=True)


def read_routine(site: Site) -> Routine:
    return ROUTINE.read(site.routine) if site.routine.exists() else Routine()


class Preview(Record, frozen=True):
    """A site's documents, as a run of the federation with this `fingerprint` would take them.

    `origin` and `classes` are those of the file, if one is given. They leave out the rows that
    were `skipped`, and those that the site has `forgotten`. `counts` also has the documents of
    `earlier` files, and `weight` is how many new documents they are all worth. `changes` are from
    how the last file was read. `doubt` says why the policy's `files` may not suit this file.
    `resumes` says that an unfinished run would go on with the documents that it began with.
    """

    fingerprint: str
    origin: Origin | None
    classes: dict[str, int]
    counts: Counts
    earlier: int
    weight: float
    skipped: int
    forgotten: int
    changes: tuple[str, ...]
    files: Files
    doubt: str | None
    resumes: bool


@dataclass(frozen=True)
class Offer:
    """A preview, with its terms, and the `store` as it would be with the file in it."""

    federation: Federation
    routine: Routine
    store: Store
    admission: Admission
    preview: Preview

    def keep(self) -> Documents:
        """Take the file into the site, and return the documents that the site now offers."""
        site, origin = self.admission.accounts.site, self.preview.origin
        store = self.store.embedded(self.federation.spec)
        if origin is not None or store is not self.store:
            store.write(site.store)
        if origin is not None:
            # A month of plain ASCII does not make the site forget its encoding.
            if origin.encoding is None and site.origin.exists():
                origin = msgspec.structs.replace(origin, encoding=ORIGIN.read(site.origin).encoding)
            ORIGIN.write(site.origin, origin)
        ROUTINE.write(site.routine, self.routine)
        if store is self.store:
            return self.admission.offered
        return store.documents(self.federation, self.admission.policy.files)


def preview(
    folder: StrPath,
    source: Source | None = None,
    *,
    federation: StrPath | None = None,
    options: ReadOptions | None = None,
) -> Preview:
    """What `join` would use. It sends, pins and encodes nothing, and needs no fingerprint."""
    return offer_of(Site(Path(folder)), source, federation, options).preview


def offer_of(
    site: Site,
    source: Source | None,
    terms: StrPath | None,
    options: ReadOptions | None,
    *,
    anew: bool = False,
) -> Offer:
    """The `terms` and a file's `options` are last time's, unless given.

    A file that those options do not fit may be read `anew`, without them.
    """
    federation, routine = terms_of(site, terms)
    _check_terms(site, federation)
    accounts, policy = accounts_of(site), POLICY.read(site.policy)
    held = store = store_of(accounts)
    origin, doubt, skipped, forgotten = None, None, 0, 0
    changes: list[str] = []
    if source is not None:
        corpus, options = _read(source, federation, options, routine.options, anew=anew)
        routine = Routine(
            routine.federation, replace(options, sheet=None)
        )  # it may be named for its month
        origin, skipped = _origin_of(corpus, options), len(corpus.skipped)
        if site.origin.exists():
            changes += reading_changes(ORIGIN.read(site.origin), origin)
        file = documents_of(corpus, federation.labels, by_author=federation.plan.unit == "author")
        file.check(federation)
        former = site.forgotten.exists() or any(who and who.former for _, who in accounts.runs)
        table = held.named(
            file.table.with_columns(label=corpus.labels), accounts.key, former=former
        )
        table = table.remove(read_forgotten(site).among(table, accounts.key))
        forgotten, doubt = len(file) - len(table), _doubt(held, table, policy.files)
        if renamed := "author" in table and _under_other_authors(accounts, held, table):
            changes.append(
                f"most texts that the site knows now have other authors in column {origin.author}, "
                "and each new name would get a new budget"
            )
        given = max(time.time_ns() // 1000, held.latest + 1)
        store = held.with_file(table, given, renamed=renamed)
    documents = store.documents(federation, policy.files)
    documents.check(federation)
    admission = Admission(accounts, documents, federation.plan, policy)
    today = documents.table["given"].to_numpy() > held.latest
    classes = documents.classes if source is None else documents.classes[today]
    sizes = np.bincount(classes, minlength=len(federation.labels)).tolist()
    shown = Preview(
        fingerprint=federation.fingerprint(),
        origin=origin,
        classes=dict(zip(federation.labels, sizes, strict=True)),
        counts=admission.counts,
        earlier=int((admission.first & ~today).sum()),
        weight=float(np.sqrt(admission.spends[admission.first]).sum()),
        skipped=skipped,
        forgotten=forgotten,
        changes=tuple(changes),
        files=policy.files,
        doubt=doubt,
        resumes=_has_open_run(accounts, federation),
    )
    return Offer(federation, routine, store, admission, shown)


def terms_of(site: Site, path: StrPath | None) -> tuple[Federation, Routine]:
    """The federation file that is named, or was last time, or else the site's own copy of it."""
    site.require()
    routine = read_routine(site)
    if path is None and (last := Path(os.fsdecode(routine.federation))).is_file():
        path = last
    federation = site.read_pinned() if path is None else FEDERATION.read(Path(path))
    if federation is None:
        raise SottovoceError("the first time, name the coordinator's file with --federation")
    identity = IDENTITY.read(site.identity)
    if identity.member() not in federation.roster:
        raise SottovoceError(
            f"{identity.name}, with this site's keys, is not on the roster in {path}; send "
            f"{site.path / identity.name}.card to the coordinator, and ask for the new file"
        )
    check_deployable(federation)
    if path is not None:
        routine = Routine(os.fsencode(Path(path).absolute()), routine.options)
    return federation, routine


def documents_of(corpus: Corpus, labels: tuple[str, ...], *, by_author: bool) -> Documents:
    columns = {"text": corpus.texts, "class": class_indices(corpus, labels), "row": corpus.rows}
    table = pl.DataFrame(columns).cast({"class": pl.Int64, "row": pl.Int64})
    if by_author and corpus.authors is None:
        raise SottovoceError(
            f"{corpus.source}: the privacy unit is the author; name it with --author-column"
        )
    return Documents(table.with_columns(author=corpus.authors) if by_author else table)


def reading_changes(last: Origin, today: Origin) -> Iterator[str]:
    for field, aspect in _ASPECTS.items():
        before, after = getattr(last, field), getattr(today, field)
        if field == "format":  # a workbook's sheet, like a file, may be named for its month
            before, after = before.partition(",")[0], after.partition(",")[0]
        if before and after and before != after:
            yield f"the {aspect} was {before}, and is now {after}"


def describe_preview(shown: Preview) -> str:
    origin, counts = shown.origin, shown.counts
    rows = [("File", "none, so the site offers what it holds")]
    if origin is not None:
        form = ", ".join(filter(None, [origin.format, origin.encoding]))
        rows = [("File", f"{origin.file} ({form})"), ("Text", origin.text), ("Label", origin.label)]
        if origin.author:
            rows.append(("Author", origin.author))
    verb = "adds each file to" if shown.files == "add" else "lets each file replace"
    rows += [
        ("Classes", listed(f"{label}: {count:,}" for label, count in shown.classes.items())),
        ("Documents", f"{counts.new:,} new, {counts.reused:,} reused, {counts.retired:,} retired"),
        ("", f"{shown.earlier:,} come from earlier files; your policy {verb} what the site holds"),
    ]
    if not shown.weight:
        rows.append(("", "with nothing to give, the site adds its noise and receives the model"))
    elif counts.reused:
        rows.append(("", f"reused ones count for less, so all are worth {shown.weight:,.0f} new"))
    rows.append(("Copies", f"{counted(counts.copies, 'more row')}, each counted with its first"))
    if shown.skipped:
        rows.append(("Left out", f"{counted(shown.skipped, 'row')} that the reader skipped"))
    if shown.forgotten:
        rows.append(("Left out", f"{counted(shown.forgotten, 'row')} that `forget` erased before"))
    rows += [("Changed", change) for change in shown.changes]
    if shown.doubt:
        rows.append(("Check", shown.doubt))
    if shown.resumes:
        rows.append(("Unfinished", "if the last run goes on, it keeps its own documents"))
    return "\n".join(f"{title:<14}{printable(line)}" for title, line in rows)


def _check_terms(site: Site, federation: Federation) -> None:
    site.require_no_forgetting()
    try:
        site.check_terms(federation)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{refusal}. {_UNTOLD}") from None


def _read(
    source: Source,
    federation: Federation,
    given: ReadOptions | None,
    usual: ReadOptions,
    *,
    anew: bool,
) -> tuple[Corpus, ReadOptions]:
    """To accept a new format is not to give up the labels' meaning, so `usual` is tried first."""
    if given is not None and given.sheet and given == ReadOptions(sheet=given.sheet):
        usual = replace(usual, sheet=given.sheet)
        given = None
    if given is None and usual != ReadOptions() and isinstance(source, str | os.PathLike):
        source = drained(source)
        try:
            return _corpus(source, federation, usual), usual
        except SottovoceError as error:
            if not anew:
                raise SottovoceError(
                    f"{error}. It was read with the last file's options; give all that this one "
                    "needs or, for none, join once with --accept-reading"
                ) from None
    options = given or ReadOptions()
    return _corpus(source, federation, options), options


def _corpus(source: Source, federation: Federation, options: ReadOptions) -> Corpus:
    if options.author_column is not None and federation.plan.unit != "author":
        raise SottovoceError(
            "--author-column would protect nobody, since this federation's privacy unit is the "
            'document; ask the coordinator for unit = "author" in the federation file'
        )
    try:
        corpus = read_corpus(source, options)
    except Unlabelled as error:
        raise SottovoceError(
            f"{error.finding}. An owner with no labelled documents joins with no file, and "
            "receives the shared model. If it has labels, `sottovoce inspect` helps to read it"
        ) from None
    class_indices(corpus, federation.labels)
    return corpus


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


def _doubt(held: Store, file: pl.DataFrame, files: Files) -> str | None:
    """A whole export repeats most of the last file, and a month's rows do not."""
    last = held.with_texts(held.rows.filter(given=held.latest))["name"].unique()
    missing = int((~last.is_in(file["name"].implode())).sum())
    if files == "replace" and missing > len(last) / 2:
        return (
            f"this file lacks {missing:,} of the last one's {len(last):,} documents, which now "
            'stay out. If it has only new rows, set files = "add" in policy.toml'
        )
    if files == "add" and 0 < missing < len(last) / 2:
        return (
            f"this file repeats the last one but for {counted(missing, 'document')}, which stay "
            'in. If it has all that you want used, set files = "replace" in policy.toml'
        )
    return None


def _under_other_authors(accounts: Accounts, held: Store, file: pl.DataFrame) -> bool:
    """Whether the texts that the site knows mostly come with other authors, as after a new salt.

    Texts count by their length, since different people do write the same few words.
    """
    pairs = held.with_texts(held.rows.drop_nulls("author")).select("name", "author")
    known = file["name"].is_in(pairs["name"].implode()).to_numpy()
    same = file.select("name", "author").to_struct().is_in(pairs.to_struct().implode()).to_numpy()
    # The accounts still know the texts that `forget --before` has dropped.
    names, dropped = accounts.names_of(Documents(file)), ~known
    for _, who in accounts.runs:
        if who is not None and who.unit == "author":
            had = dropped & who.had(names)
            known, same = known | had, same | (had & (who.spends_of(names) > 0))
    sizes = file["text"].str.len_bytes().to_numpy().astype(np.int64)
    moved = sizes[known & ~same].sum()
    return bool(moved > sizes[known].sum() / 2 and moved > max(100, sizes.sum() / 20))


def _has_open_run(accounts: Accounts, federation: Federation) -> bool:
    return any(
        run.transcript.exists()
        and not accounts.site.is_closed(run.name, accounts.ledger)
        and run.opening().federation == federation
        for run in accounts.site.runs()[-1:]
    )
