"""A statement of what a run will do, for approval, and whether the run then kept to it."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from sottovoce.auditor.run.checks.owner_files import OwnerFiles
from sottovoce.auditor.wording import render
from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.provenance import Counts, Origin, now
from sottovoce.client.reading import ReadOptions, Source
from sottovoce.client.site.preview import Offer, offer_of
from sottovoce.common.protocol.request import digest
from sottovoce.common.records import Record
from sottovoce.common.settings.description import changes_between
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import StrPath
from sottovoce.common.storage.formats import Format, as_stored


class Statement(Record, frozen=True):
    """`reference` names these terms with these `documents`, of which it has one keyed digest."""

    reference: str
    date: datetime
    federation: Federation
    origin: Origin
    counts: Counts
    documents: bytes


STATEMENT = Format("statement", Statement, earlier={1: as_stored}, private=True)


def make_statement(
    folder: StrPath, source: Source, *, federation: StrPath, options: ReadOptions | None = None
) -> str:
    """A page that says what `join` would do. The site keeps it for the audit of its next run."""
    return state(offer_of(Site(Path(folder)), source, Path(federation), options))[1]


def state(offer: Offer) -> tuple[Statement, str]:
    admission, federation, shown = offer.admission, offer.federation, offer.preview
    accounts, runs = admission.accounts, len(admission.accounts.ledger.runs)
    documents = _digest(admission.names.filter(admission.able), admission.documents)
    reference = digest(f"{runs} {shown.fingerprint}".encode() + documents).hex()[:12]
    statement = Statement(reference, now(), federation, shown.origin, shown.counts, documents)
    before = accounts.most_spent()
    after = max(before, admission.spent[admission.able].max(initial=0) + federation.plan.rho)
    values = {"statement": statement, "offer": offer, "before": before, "after": after}
    owner = IDENTITY.read(accounts.site.identity).name
    page = render(Path(__file__).with_name("statement.html"), owner=owner, **values)
    # Named for the runs so far, so that none can be made for a run that has begun.
    accounts.site.statements.mkdir(mode=0o700, exist_ok=True)
    STATEMENT.write(accounts.site.statements / f"{runs}-{reference}", statement)
    return statement, page


@dataclass(frozen=True)
class Adherence:
    """`status` is kept, departed, none (no statement) or unchecked (its documents are erased)."""

    status: str = "none"
    reference: str | None = None
    date: str | None = None
    departures: tuple[str, ...] = ()


def adherence(files: OwnerFiles) -> Adherence:
    """To the statement made for this run. Of several, the latest of those that fit best."""
    if (accounts := files.accounts) is None:
        return Adherence()
    opening, documents, found = files.opening, files.documents, []
    stored = map(STATEMENT.read, accounts.site.statements.glob(f"{opening.earlier_runs}-*"))
    for one in sorted(stored, key=lambda one: one.date, reverse=True):
        departures = ["its record fails a check"] * bool(files.checks.failed)
        if one.federation != opening.federation:
            departures.append(", ".join(changes_between(one.federation, opening.federation)))
        if not files.erased and _digest(accounts.names_of(documents), documents) != one.documents:
            departures.append(f"other documents or labels than those stated for {one.origin.file}")
        status = "departed" if departures else "unchecked" if files.erased else "kept"
        found.append(Adherence(status, one.reference, str(one.date.date()), tuple(departures)))
    return min(found, key=lambda one: len(one.departures), default=Adherence())


def _digest(names: pl.DataFrame, documents: Documents) -> bytes:
    """The same whatever the file's name, format and order of rows."""
    table = names.with_columns(documents.table["class"].cast(pl.UInt64))
    return digest(table.sort(pl.all()).to_numpy().tobytes())
