"""One reader for documents, in whatever form an owner keeps them."""

from sottovoce.client.reading.corpus import Corpus
from sottovoce.client.reading.first import (
    Batch,
    Source,
    agree_labels,
    class_indices,
    read_batches,
    read_corpus,
    read_table,
)
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.writing import write_csv

__all__ = [
    "Batch",
    "Corpus",
    "ReadOptions",
    "Source",
    "agree_labels",
    "class_indices",
    "read_batches",
    "read_corpus",
    "read_table",
    "write_csv",
]
