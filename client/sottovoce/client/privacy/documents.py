"""An owner's labelled documents, as a run stores them."""

import io
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import Tokens, Vectors, embed, tokenise, vectorise
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.limits import MAX_OWNER_DOCUMENTS
from sottovoce.common.protocol.linear import Classes
from sottovoce.common.records import Record
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.formats import Format


class StoredDocuments(Record, frozen=True):
    """An Arrow IPC file, with the columns of `Documents.table`."""

    table: bytes


DOCUMENTS = Format("documents", StoredDocuments, private=True)

_TOKENS_VERSION = 2  # of the vectors' specification: a text must keep its account for good


@dataclass(frozen=True)
class Documents:
    """Columns: `text`, `class` (an index into the labels), `row`, and perhaps `author`.

    With an encoder there is also `embedding`, from before the key's rotation. It is stored and
    deleted with its text, so that no restart or audit has to encode again.
    `tokens`, which are never stored, let the accounts and the sanitiser share that work.
    """

    table: pl.DataFrame
    tokens: Tokens | None = None

    @classmethod
    def load(cls, stored: StoredDocuments) -> "Documents":
        return cls(pl.read_ipc(io.BytesIO(stored.table)))

    def stored(self) -> StoredDocuments:
        # The oldest layout copies each text out. The newer one may keep whole buffers, which in
        # a simulation hold other owners' documents too.
        buffer = self.table.write_ipc(None, compat_level=pl.CompatLevel.oldest())
        return StoredDocuments(buffer.getvalue())

    def __len__(self) -> int:
        return len(self.table)

    @property
    def texts(self) -> pl.Series:
        return self.table["text"]

    @property
    def classes(self) -> Classes:
        return self.table["class"].to_numpy()

    @property
    def authors(self) -> pl.Series | None:
        return self.table["author"] if "author" in self.table.columns else None

    @property
    def embeddings(self) -> NDArray[np.float32] | None:
        return self.table["embedding"].to_numpy() if "embedding" in self.table.columns else None

    def embedded(self, spec: Spec, earlier: "Documents | None" = None) -> "Documents":
        """With embeddings, if the spec has an encoder. `earlier` has some of the same encoder's."""
        if spec.encoder is None or "embedding" in self.table.columns:
            return self
        if earlier is None:
            rows = embed(self.texts, spec)
            return Documents(self.table.with_columns(embedding=pl.Series(rows)))
        new = Documents(self.table.filter(~self.texts.is_in(earlier.texts.implode())))
        known = pl.concat(
            one.table.select("text", "embedding") for one in (earlier, new.embedded(spec))
        )
        return Documents(self.table.join(known.unique("text"), "text", maintain_order="left"))

    def tokenised(self) -> Tokens:
        return self.tokens or tokenise(self.texts, version=_TOKENS_VERSION)

    def vectorise(self, key: SharedKey, spec: Spec) -> Vectors:
        texts = self.tokens if self.tokens and spec.version == _TOKENS_VERSION else self.texts
        return vectorise(texts, key, spec, self.embeddings)

    def take(self, indices: NDArray[np.int64]) -> "Documents":
        return Documents(self.table[indices], self.tokens and self.tokens.take(indices))

    def check(self, federation: Federation) -> None:
        if len(self) > MAX_OWNER_DOCUMENTS:
            raise SottovoceError(
                f"an owner can have at most {MAX_OWNER_DOCUMENTS:,} documents, not {len(self):,}"
            )
        if (self.authors is not None) != (federation.plan.unit == "author"):
            raise SottovoceError(f"the documents must be read with the {federation.plan.unit} unit")
