"""Reading UTF-8 CSV and tab-separated files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.reading.corpus import Corpus
from sottovoce.client.reading.options import ReadOptions
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label

Source = str | os.PathLike[str] | pl.DataFrame | Sequence[Any] | Corpus
_DEFAULT = ReadOptions()


@dataclass(frozen=True)
class Batch:
    table: pl.DataFrame
    texts: pl.Series


def read_table(source: Source, options: ReadOptions = _DEFAULT) -> pl.DataFrame:
    if isinstance(source, Corpus):
        return pl.DataFrame({"text": source.texts, "label": source.labels})
    if isinstance(source, pl.DataFrame):
        return source.cast(pl.String)
    if not isinstance(source, str | os.PathLike):
        if isinstance(source[0], str):
            return pl.DataFrame({"text": source})
        names = None if isinstance(source[0], dict) else ["text", "label"]
        return pl.DataFrame(source, schema=names, orient="row").cast(pl.String)
    if Path(source).suffix in (".txt", ".tsv"):
        return pl.read_csv(
            Path(source),
            separator="\t",
            quote_char=None,
            has_header=False,
            new_columns=["text", "label"],
            infer_schema=False,
        )
    return pl.read_csv(Path(source), infer_schema=False)


def read_corpus(source: Source, options: ReadOptions = _DEFAULT) -> Corpus:
    if isinstance(source, Corpus):
        return source
    table = read_table(source, options)
    labels = table[options.label_column or "label"]
    return Corpus(
        texts=table[options.text_column or "text"],
        labels=labels.replace({label: normalise_label(label) for label in labels.unique()}),
        rows=np.arange(len(table)) + 2,
        owners=table[options.owner_column] if options.owner_column else None,
        authors=table[options.author_column] if options.author_column else None,
        source=str(source) if isinstance(source, str | os.PathLike) else "the documents",
    )


def read_batches(source: Source, options: ReadOptions = _DEFAULT) -> Iterator[Batch]:
    table = read_table(source, options)
    yield Batch(table, table[options.text_column or "text"].fill_null(""))


def class_indices(corpus: Corpus, labels: Sequence[str]) -> NDArray[np.int64]:
    if unknown := set(corpus.classes) - set(labels):
        raise SottovoceError(f"{corpus.source} has unknown labels: {sorted(unknown)}")
    return corpus.labels.cast(pl.Enum(labels)).to_physical().to_numpy().astype(np.int64)


def agree_labels(corpora: Sequence[Corpus]) -> tuple[str, ...]:
    return tuple(sorted({label for corpus in corpora for label in corpus.classes}))
