"""Erasing documents from a whole site, on request or when their runs are old."""

import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import astuple

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.accounts import (
    FORGOTTEN,
    Accounts,
    Digests,
    Forgotten,
    participants_of,
)
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run, Site
from sottovoce.client.privacy.provenance import began
from sottovoce.client.privacy.recorder import Recorder
from sottovoce.client.reading import ReadOptions, Source, read_batches
from sottovoce.client.sanitiser import keyed_digests
from sottovoce.client.site.erasing import close_run, drop_measurements, remove_documents
from sottovoce.client.site.rollback_guard import tidying
from sottovoce.client.using.choosing import current_run
from sottovoce.client.using.personal.fitting import keep_personal
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import advance, step
from sottovoce.common.records import Record
from sottovoce.common.results.result import RESULT
from sottovoce.common.storage.files import StrPath, sync_folder

_NONE: Digests = np.zeros(0, np.uint64)


class Forgetting(Record, frozen=True):
    """Of the different texts and authors `asked` for, the site has or once had those `found`.

    `erased` runs lost those documents and their transcripts; `exact` ones lost their shared models
    too. `dropped` runs lost all their documents and their transcripts, for their age. `refitted`
    says that the current run has a new personal model. `without_authors` counts the runs that
    could be searched for an author only by the texts that other runs knew to be that author's.
    """

    asked: int = 0
    found: int = 0
    erased: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    refitted: bool = False
    without_authors: int = 0


def forget(
    folder: StrPath,
    source: Source | None = None,
    *,
    author: str | Sequence[str] = (),
    before: date | None = None,
    options: ReadOptions | None = None,
) -> Forgetting:
    """Erase the texts in `source`, all that an `author` wrote, or the runs begun `before` a date.

    Spent budget stays. It works on a backup too, and repeating it finishes it after a kill.
    """
    authors = [author] if isinstance(author, str) else author
    if (source is None and not authors) == (before is None):
        raise SottovoceError("give a file of documents or --author, or else --before")
    site = Site(Path(folder))
    with tidying(site):
        # A transcript that is ahead of the ledger is charged to it first.
        accounts = Accounts(site, Recorder(site, IDENTITY.read(site.identity)).ledger)
        if before is None:
            texts = _texts_in(accounts, source, options or ReadOptions())
            outcome = _erase(accounts, Forgotten(texts, *_works_of(accounts, authors)))
        else:
            outcome = _drop(accounts, before)
        for changed in (site.path, *(run.path for run in _runs(site))):
            sync_folder(changed)  # what was deleted must not come back after a power cut
        if before is None:
            site.forgetting.unlink()
    return outcome


def _texts_in(accounts: Accounts, source: Source | None, options: ReadOptions) -> Digests:
    if source is None:
        return _NONE
    if isinstance(source, list | tuple) and not options.columns:  # pairs, as `join` reads them
        source = [row[0] if type(row) in (tuple, list) and len(row) == 2 else row for row in source]
    texts = pl.concat(batch.texts for batch in read_batches(source, options)).str.strip_chars()
    if not len(texts := texts.filter(texts != "")):
        raise SottovoceError("there is no text to forget; choose the column with --text-column")
    return np.unique(accounts.names_of(Documents(pl.DataFrame({"text": texts})))["text"].to_numpy())


def _works_of(accounts: Accounts, authors: Sequence[str]) -> tuple[Digests, Digests]:
    """The authors' digests, and those of the texts that the site knows them to have written."""
    if not authors:
        return _NONE, _NONE
    names = pl.Series([unicodedata.normalize("NFC", name.strip()) for name in authors])
    site, written = accounts.site, [_NONE]
    known = any(who and who.unit == "author" for who in map(accounts.participants, _runs(site)))
    for path in [*site.all_prepared(), *(run.documents for run in _runs(site))]:
        table = Documents.load(DOCUMENTS.read(path)).table if path.exists() else pl.DataFrame()
        if "author" in table:
            theirs = Documents(table.filter(table["author"].is_in(names.implode())))
            known, written = True, [*written, accounts.names_of(theirs)["text"].to_numpy()]
    if not known:
        raise SottovoceError(
            f"{site.path} does not know who wrote its documents, since no run had the author as "
            "its unit; give a file with that author's texts. Nothing was erased"
        )
    return np.unique(keyed_digests(names, accounts.key)), np.concatenate(written)


def _erase(accounts: Accounts, asked: Forgotten) -> Forgetting:
    site = accounts.site
    found, without_authors = _search(accounts, asked)
    # From here until it is deleted, this file stops any run and tells a repeat what is left to do.
    wanted = _add(site.forgetting, asked)
    _add(site.forgotten, wanted)
    erased: list[str] = []
    exact: list[str] = []
    with step("Erasing", len(_runs(site)), delay=1):
        for run in _runs(site):
            name, who = run.path.name, accounts.participants(run)
            holds = who is None or wanted.any_of(who)
            noiseless = name in accounts.ledger.runs and accounts.ledger.runs[name].exact
            if noiseless and (holds or _may_build_on(run, exact)):
                exact.append(name)
            if holds or name in exact:
                close_run(accounts, run, with_model=name in exact)
                erased.append(name)
            if holds and run.documents.exists():
                remove_documents(accounts, run.documents, wanted)
            advance()
    for path in site.all_prepared():
        remove_documents(accounts, path, wanted)
    for run in _runs(site):
        drop_measurements(run)
    current = site.run(current_run(site) or "none")
    if refitted := all(
        one.exists() for one in (current.documents, current.transcript, current.model)
    ):
        keep_personal(current)
    total = len(asked.texts) + len(asked.authors)
    return Forgetting(total, found, (*erased,), (*exact,), (), refitted, without_authors)


def _search(accounts: Accounts, asked: Forgotten) -> tuple[int, int]:
    """How many were found, and how many runs cannot be searched by author."""
    held = [who for run in _runs(accounts.site) if (who := accounts.participants(run))]
    without_authors = sum(who.unit != "author" for who in held) if len(asked.authors) else 0
    for path in accounts.site.all_prepared():
        held.append(participants_of(accounts.names_of(Documents.load(DOCUMENTS.read(path)))))
    texts = np.any([np.isin(asked.texts, who.texts) for who in held], axis=0)
    authors = np.any([np.isin(asked.authors, who.authors) for who in held], axis=0)
    return int(texts.sum() + authors.sum()), without_authors


def _add(path: Path, more: Forgotten) -> Forgotten:
    if path.exists():
        more = Forgotten(*map(np.union1d, astuple(FORGOTTEN.read(path)), astuple(more)))
    FORGOTTEN.write(path, more)
    return more


def _may_build_on(run: Run, earlier: list[str]) -> bool:
    builds_on = RESULT.read(run.result).builds_on if run.result.exists() else earlier
    return any(name in earlier for name in builds_on)


def _drop(accounts: Accounts, before: date) -> Forgetting:
    site, current = accounts.site, current_run(accounts.site)
    moment = before if isinstance(before, datetime) else datetime.combine(before, time())
    old = [run for run in _runs(site) if began(run) < moment.astimezone()]
    for run in old:
        close_run(accounts, run)
        run.documents.unlink(missing_ok=True)
        if run.path.name != current:
            drop_measurements(run)
    for path in site.all_prepared():
        if path.stat().st_mtime < moment.timestamp():
            path.unlink()
    return Forgetting(dropped=tuple(run.path.name for run in old))


def _runs(site: Site) -> list[Run]:
    """Oldest first, and then any that began but never sent a reply."""
    begun = map(Run, sorted(site.path.glob("runs/[!.]*")))
    return [run for run in dict.fromkeys([*site.runs(), *begun]) if run.path.is_dir()]
