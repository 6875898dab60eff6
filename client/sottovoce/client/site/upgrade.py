"""Bringing a site of release 0.1 or 0.2 to today's layout, in which a store holds the documents.

Those releases kept a copy of the documents with each run. Every step here can be repeated and the
mark comes last, so a kill loses nothing. Commands that only read work the same out in memory.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from sottovoce.client.privacy.accounts import PARTICIPANTS, Accounts, Participants, participants_of
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.privacy.layout import CURRENT, INTAKE, Current, Run, Site
from sottovoce.client.privacy.policy import POLICY
from sottovoce.client.privacy.store import DOCUMENTS, RunDocuments, Store
from sottovoce.client.sanitiser import keyed_digests
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label
from sottovoce.common.output import step
from sottovoce.common.protocol.request import digest
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import sync_folder, write_file


def accounts_of(site: Site) -> Accounts:
    return (Accounts if site.upgraded.exists() else _EarlierAccounts)(site, site.read_ledger())


def store_of(accounts: Accounts) -> Store:
    site = accounts.site
    return Store.read(site.store) if site.upgraded.exists() else _gathered(accounts)[0]


def upgrade(site: Site) -> None:
    """The caller holds the site's lock."""
    if not site.upgraded.exists():
        with step("Upgrading the site", delay=1):
            _convert(accounts_of(site))
    for path in site.path.iterdir():
        if re.fullmatch(r"documents-[0-9a-f]{16,}|\.stamp-\w+", path.name) and path.is_file():
            path.unlink()
            sync_folder(site.path)


def _convert(accounts: Accounts) -> None:
    site = accounts.site
    for run in site.begun():
        if (who := accounts.participants(run)) is not None:
            PARTICIPANTS.write(run.participants, who)
    store, tables = _gathered(accounts)
    store.write(site.store)
    for run, table in tables.items():
        original = DOCUMENTS.read(run.documents).replaces or digest(run.documents.read_bytes())
        DOCUMENTS.write(run.documents, RunDocuments.of(table, original))
    if (latest := site.latest_run()) is not None:
        was = CURRENT.read(site.current) if site.current.exists() else Current(latest, latest)
        judged = tables.get(site.run(was.latest), pl.DataFrame({"given": [0]}))["given"]
        CURRENT.write(site.current, Current(was.run, was.latest, max(judged, default=0)))
    if (pinned := site.read_pinned()) is not None:
        key = site.key(pinned).with_stem(pinned.fingerprint())  # as release 0.1 named it
        if key.exists():
            key.replace(site.key(pinned))
            sync_folder(key.parent)
    write_file(site.upgraded, b"")


class _EarlierAccounts(Accounts):
    """Release 0.1 and simulations list no participants, and 0.2 lists their former names."""

    def participants(self, run: Run) -> Participants | None:
        listed = super().participants(run)
        if (listed and not listed.former) or not (
            run.documents.exists() and run.transcript.exists()
        ):
            return listed
        try:
            documents = run.read_documents()
        except SottovoceError:
            return listed
        names = (
            self.names_of(documents)
            .with_columns(spend=documents.spends)
            .filter(pl.col("spend") > 0)
        )
        if listed is not None:
            return _renamed(listed, names)
        if run.erasure.exists():
            return None
        merged = run.opening().version > 1 or "author" in names
        return participants_of(names.unique() if merged else names)


def _renamed(listed: Participants, names: pl.DataFrame) -> Participants:
    """A text that is no longer held keeps its former name, by which it would be found."""
    table = pl.DataFrame({"former": listed.texts, "spend": listed.text_spends})
    table = table.join(names.select("former", "name").unique(), "former", "left")
    found = participants_of(table.select("spend", name=pl.coalesce("name", "former")))
    texts = found.texts, found.text_spends
    return Participants(listed.unit, *texts, listed.authors, listed.author_spends, former=True)


def _gathered(accounts: Accounts) -> tuple[Store, dict[Run, pl.DataFrame]]:
    """The store that the runs' files would have made, and each run's documents as rows of it."""
    store, tables = Store(), {}
    for run, given, federation, documents in _files(accounts.site):
        table = documents.table.with_columns(
            id=keyed_digests(documents.texts, accounts.key), spend=documents.spends
        )
        if run is not None and run.intake.exists() and INTAKE.read(run.intake).counts.retired:
            retired = _retired(accounts, store, federation).join(table, "id", "anti")
            table = pl.concat([table, retired], how="diagonal").select(table.columns)
        given = max(given, store.latest + 1)
        labels = pl.Series(list(map(normalise_label, federation.labels)))
        # Were the retired ones part of the file, one of them would decide that the rest come back.
        used = table.filter(pl.col("spend") > 0)
        file = used.select("text", "row", pl.col("^author$"), label=labels.gather(used["class"]))
        store = store.with_file(store.named(file, accounts.key), given)
        store = store.with_embeddings(used, federation.spec)
        if run is not None:
            kept = table.select("id", "class", "row", "spend", pl.col("^author$"))
            tables[run] = kept.with_columns(given=pl.lit(given, pl.Int64))
    return store, tables


def _retired(accounts: Accounts, store: Store, federation: Federation) -> pl.DataFrame:
    """Earlier documents that cannot pay for a whole run. A personal model learnt from these too."""
    plan, earlier = federation.plan, store.documents(federation, "add")
    paid = accounts.floor() + accounts.paid(accounts.names_of(earlier), plan.unit)
    total = POLICY.read(accounts.site.policy).rho_total
    return earlier.table.filter(paid + plan.rho > total).with_columns(spend=0.0)


def _files(site: Site) -> Iterator[tuple[Run | None, int, Federation, Documents]]:
    """Each run's documents, then any prepared for a stock node since, and when they were given."""
    moment, store = 0.0, Store.read(site.store)
    for run in site.begun_in_order():
        with suppress(OSError, SottovoceError):  # what cannot be read is left as it is
            found = run.opening().federation, run.read_documents(store)
            moment = run.began().timestamp()
            yield run, int(moment * 1e6), *found
    if (pinned := site.read_pinned()) is not None:
        prepared = Path(site.path, f"documents-{pinned.fingerprint()}")
        if prepared.exists() and (modified := prepared.stat().st_mtime) > moment:
            yield None, int(modified * 1e6), pinned, Documents(DOCUMENTS.read(prepared).rows())
