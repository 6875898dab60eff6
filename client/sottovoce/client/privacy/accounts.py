"""An account for each document, or author, which decides whether it can take part in a run.

This is individual accounting (Feldman and Zrnic 2021). It is sound because a document's account
holds the charges of the runs that it was in, and nothing that depends on another document.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run, Site
from sottovoce.client.privacy.ledger import Ledger
from sottovoce.client.privacy.policy import Policy
from sottovoce.client.privacy.provenance import Counts
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.sanitiser import keyed_digests, text_digests
from sottovoce.common.protocol.linear import Classes, Floats
from sottovoce.common.records import Record
from sottovoce.common.settings.plan import Plan, Unit
from sottovoce.common.storage.formats import Format

Digests = NDArray[np.uint64]


class Participants(Record, frozen=True):
    """Who was in a run, as keyed digests. It outlives the run's documents.

    A text stands once for each time that it was bounded separately: for each of its authors, or
    for each copy in a run that did not merge them.
    """

    unit: Unit
    texts: NDArray[np.uint64]
    authors: NDArray[np.uint64]


PARTICIPANTS = Format("participants", Participants, private=True)


class Forgotten(Record, frozen=True):
    """Digests of erased `texts` and `authors`.

    `written` has those authors' texts, which stand for them wherever authors are not known.
    """

    texts: NDArray[np.uint64]
    authors: NDArray[np.uint64]
    written: NDArray[np.uint64]

    def among(self, names: pl.DataFrame) -> NDArray[np.bool_]:
        """Which rows of `Accounts.names_of` are forgotten."""
        lists = [("text", self.texts)]
        lists += [("author", self.authors) if "author" in names else ("text", self.written)]
        first, second = (names[column].is_in(pl.Series(one).implode()) for column, one in lists)
        return (first | second).to_numpy()

    def any_of(self, who: Participants) -> bool:
        others = (self.authors, who.authors) if who.unit == "author" else (self.written, who.texts)
        return bool(np.isin(self.texts, who.texts).any() or np.isin(*others).any())


FORGOTTEN = Format("forgotten", Forgotten, private=True)


class Accounts:
    """What a site's runs have cost each text and each author. Without `keep`, it only reads."""

    def __init__(self, site: Site, ledger: Ledger, *, keep: bool = True) -> None:
        self.site, self.ledger, self._keep = site, ledger, keep

    @cached_property
    def key(self) -> SharedKey:
        """Unlike the shared key, this never changes and no other owner has it."""
        return SharedKey(self.ledger.accounts_key(IDENTITY.read(self.site.identity)))

    def names_of(self, documents: Documents) -> pl.DataFrame:
        """The `text` and, if it has one, the `author` whose accounts each document draws on."""
        names = {"text": text_digests(documents.tokenised(), self.key)}
        if documents.authors is not None:
            names["author"] = keyed_digests(documents.authors, self.key)
        return pl.DataFrame(names)

    def participants(self, folder: Run) -> Participants | None:
        """None if that is lost. The first call for a run that has no such file writes it."""
        if folder.participants.exists():
            return PARTICIPANTS.read(folder.participants)
        if folder.erasure.exists() or not (
            folder.documents.exists() and folder.transcript.exists()
        ):
            return None
        names = self.names_of(Documents.load(DOCUMENTS.read(folder.documents)))
        merged = read_transcript(folder.transcript)[0].merges_copies
        found = participants_of(names, merged=merged)
        if self._keep:
            with suppress(OSError):  # a site that can only be read is worked out each time
                PARTICIPANTS.write(folder.participants, found, durable=self.site.durable)
        return found

    @cached_property
    def runs(self) -> list[tuple[float, Participants | None]]:
        """The ρ of each noised run, and who paid it."""
        costs = {run: charged.rho() for run, charged in self.ledger.runs.items()}
        return [(rho, self.participants(self.site.run(run))) for run, rho in costs.items() if rho]

    @property
    def floor(self) -> float:
        """What every document is taken to have paid, for runs whose participants are unknown."""
        return self.ledger.carried_rho + sum(rho for rho, who in self.runs if who is None)

    def spent(self, names: pl.DataFrame) -> Floats:
        """The ρ that stands against each row of `names_of`."""
        spent = np.full(len(names), self.floor)
        by_author = "author" in names.columns
        for column in names:
            order = column.to_numpy().argsort()  # so that the searches stay in the cache
            wanted, total = column.to_numpy()[order], np.zeros(len(names))
            for rho, who in self.runs:
                # What other authors paid with the same text is not this author's past.
                if who is None or (
                    by_author and (column.name == "author") != (who.unit == "author")
                ):
                    continue
                listed = who.authors if column.name == "author" else who.texts
                times = listed.searchsorted(wanted, "right") - listed.searchsorted(wanted)
                total += rho * times**2
            spent[order] += total
        return spent

    def balances(self, unit: Unit, *, repeats: bool = False) -> Floats:
        """The ρ in each account that has been charged. `repeats` counts a text's together."""
        tables = [pl.DataFrame(schema={"name": pl.UInt64, "rho": pl.Float64})]
        for rho, who in self.runs:
            if who is not None:
                listed = pl.Series("name", who.authors if unit == "author" else who.texts).rle()
                times = listed.struct["len"].cast(pl.Float64)
                cost = rho * times ** (2 if repeats else 0)
                tables.append(pl.DataFrame({"name": listed.struct["value"], "rho": cost}))
        totals: Floats = pl.concat(tables).group_by("name").sum()["rho"].to_numpy()
        return totals + self.floor

    def most_spent(self, *, repeats: bool = False) -> float:
        """The ρ of the most exposed document or author."""
        both = self.balances("document", repeats=repeats), self.balances("author")
        return float(np.concatenate(both).max(initial=self.floor))


def participants_of(names: pl.DataFrame, *, merged: bool = True) -> Participants:
    by_author = "author" in names.columns
    texts = (names.unique() if merged or by_author else names)["text"].sort().to_numpy()
    authors = names["author"].unique().sort().to_numpy() if by_author else texts[:0]
    return Participants("author" if by_author else "document", texts, authors)


@dataclass(frozen=True)
class Admission:
    """Which of the `offered` documents can pay for a run, given the `accounts` as they stand."""

    accounts: Accounts
    offered: Documents
    plan: Plan
    policy: Policy
    known_names: pl.DataFrame | None = None

    @cached_property
    def names(self) -> pl.DataFrame:
        known = self.known_names
        return self.accounts.names_of(self.offered) if known is None else known

    def of(self, same: Documents) -> "Admission":
        """For the same documents, with further columns."""
        offered = Documents(same.table, self.offered.tokens)
        return replace(self, offered=offered, known_names=self.names)

    def without_forgotten(self) -> "Admission":
        path = self.accounts.site.forgotten
        if not path.exists():
            return self
        if not (gone := FORGOTTEN.read(path).among(self.names)).any():
            return self
        kept = np.flatnonzero(~gone)
        return replace(self, offered=self.offered.take(kept), known_names=self.names[kept])

    @cached_property
    def spent(self) -> Floats:
        if not self.accounts.runs:  # a first run, such as any simulation, needs no digests
            return np.full(len(self.offered), self.accounts.floor)
        return self.accounts.spent(self.names)

    @cached_property
    def able(self) -> NDArray[np.bool_]:
        """An exact run lies outside the budget, so it takes every document."""
        return (self.spent + self.plan.rho <= self.policy.rho_total) | self.plan.exact

    @property
    def indices(self) -> Classes:
        return np.flatnonzero(self.able)

    @cached_property
    def documents(self) -> Documents:
        return self.offered if self.able.all() else self.offered.take(self.indices)

    def participants(self) -> Participants:
        return participants_of(self.names.filter(self.able))

    @cached_property
    def counts(self) -> Counts:
        rows = self.names.to_struct() if self.names.width > 1 else self.names.to_series()
        first = rows.is_first_distinct().to_numpy()
        used = self.spent > self.accounts.floor
        kinds = {"new": self.able & ~used, "reused": self.able & used, "retired": ~self.able}
        counts = {name: int((kind & first).sum()) for name, kind in kinds.items()}
        return Counts(**counts, copies=int((~first).sum()))
