"""One reader for documents, in whatever form an owner keeps them.

`sources` opens a source and hands it to one of the `parsers`, which gives a `table`.
`loading` then has `schema` choose its columns and make the labels.
"""

from sottovoce.client.reading.corpus import Corpus, describe_reading
from sottovoce.client.reading.loading import read_batches, read_corpus
from sottovoce.client.reading.options import ReadOptions
from sottovoce.client.reading.sources import Source

__all__ = ["Corpus", "ReadOptions", "Source", "describe_reading", "read_batches", "read_corpus"]
