"""Labelled documents in memory."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Reading:
    """The choices that the reader made, as `inspect` shows them."""

    format: str = "list"
    encoding: str | None = None
    separator: str | None = None
    text_columns: tuple[str, ...] = ("text",)
    label_columns: tuple[str, ...] = ("label",)
    """One, or a positivity and a negativity column."""
    label_rule: str | None = None

    @property
    def text_column(self) -> str:
        """One name for all the columns that make the text."""
        return " + ".join(self.text_columns)


def describe_reading(reading: Reading) -> str:
    """One line, such as "comma-separated, utf-8; text: 'review'; label: 'stars'"."""
    form = ", ".join(filter(None, [reading.format, reading.encoding]))
    labels = reading.label_rule or repr(reading.label_columns[0])
    return f"{form}; text: {reading.text_column!r}; label: {labels}"


@dataclass(frozen=True, eq=False)
class Corpus:
    texts: pl.Series = field(repr=False)
    labels: pl.Series = field(repr=False)
    rows: NDArray[np.int64] = field(repr=False)
    """Each document's row in its source, from 1, as a spreadsheet would number it."""
    owners: pl.Series | None = field(default=None, repr=False)
    authors: pl.Series | None = field(default=None, repr=False)
    source: str = "the documents"
    skipped_for: dict[str, tuple[int, ...]] = field(default_factory=dict, repr=False)
    """The rows that were left out, under words that say why: "with no text or no label"."""
    reading: Reading = Reading()

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def skipped(self) -> tuple[int, ...]:
        return tuple(sorted(row for rows in self.skipped_for.values() for row in rows))

    @property
    def classes(self) -> dict[str, int]:
        """Each label with its number of documents, in the order of the labels."""
        return dict(sorted(self.labels.alias("label").value_counts().iter_rows()))

    def take(self, indices: ArrayLike) -> "Corpus":
        """The documents at these indices, or where this mask is true."""
        chosen = np.asarray(indices)
        at = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        return replace(
            self,
            texts=self.texts.gather(at),
            labels=self.labels.gather(at),
            rows=self.rows[at],
            owners=None if self.owners is None else self.owners.gather(at),
            authors=None if self.authors is None else self.authors.gather(at),
        )
