"""One reader for documents, in whatever form an owner keeps them.

`sources` opens a source and hands it to the module for its format, which gives a `table`.
`loading` then has `columns` choose from that table, and `labelling` make the labels.
"""

from sottovoce.client.reading.classes import agree_labels, class_indices
from sottovoce.client.reading.corpus import Corpus
from sottovoce.client.reading.inspection import Inspection, inspect
from sottovoce.client.reading.loading import Batch, read_batches, read_corpus
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.sources import Source

__all__ = [
    "Batch",
    "Corpus",
    "Inspection",
    "ReadOptions",
    "Source",
    "agree_labels",
    "class_indices",
    "inspect",
    "read_batches",
    "read_corpus",
]
