"""The documents that a site holds. Each text is kept once, however many runs use it.

The store is one file of Arrow tables, which is replaced whole. So a kill leaves it as it was,
and what is erased stays in no log or free page.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import polars as pl

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.documents import Documents, with_names
from sottovoce.client.privacy.policy import Files
from sottovoce.client.sanitiser import keyed_digests
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.labels import normalise_label
from sottovoce.common.records import Record
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.formats import Format, as_stored

_TEXTS = pl.Schema({"id": pl.UInt64, "text": pl.String, "name": pl.UInt64, "former": pl.UInt64})
_ROWS = pl.Schema(
    {"id": pl.UInt64, "label": pl.String, "author": pl.String, "row": pl.Int64, "given": pl.Int64}
)
_PIECE_ROWS = 2**16  # a packed field holds at most 4 GB


class _Tables(Record, frozen=True):
    """`Store`'s fields, with each table as Arrow IPC files."""

    texts: tuple[bytes, ...]
    rows: tuple[bytes, ...]
    embeddings: dict[str, tuple[bytes, ...]]
    latest: int


_STORE = Format("store", _Tables, private=True)


@dataclass(frozen=True)
class Store:
    """`rows` has each document as it was last handed in, and when that file was `given`.

    Times are microseconds since 1970, and `latest` is the last file's. `texts` also has those that
    only past runs use. A text's `id` is a keyed digest of it, and finds its `embeddings`.
    """

    texts: pl.DataFrame = field(default_factory=_TEXTS.to_frame)
    rows: pl.DataFrame = field(default_factory=_ROWS.to_frame)
    embeddings: dict[str, pl.DataFrame] = field(default_factory=dict)
    latest: int = 0

    @classmethod
    def read(cls, path: Path) -> "Store":
        """The store of a site that has none yet is empty."""
        if not path.exists():
            return cls()
        held = _STORE.read(path)
        embeddings = {name: _joined(pieces) for name, pieces in held.embeddings.items()}
        return cls(_joined(held.texts), _joined(held.rows), embeddings, held.latest)

    def write(self, path: Path) -> None:
        embeddings = {name: _pieces(table) for name, table in self.embeddings.items()}
        _STORE.write(
            path, _Tables(_pieces(self.texts), _pieces(self.rows), embeddings, self.latest)
        )

    def named(self, file: pl.DataFrame, key: SharedKey, *, former: bool = True) -> pl.DataFrame:
        """Each `text` with its id and names. Only a text that the store lacks is tokenised."""
        file = file.with_columns(id=keyed_digests(file["text"], key))
        names = pl.concat(
            [self.texts, with_names(self._lacking(file.select("id", "text")), key, former=former)]
        )
        return file.join(names.drop("text"), "id", maintain_order="left")

    def with_file(self, file: pl.DataFrame, given: int, *, renamed: bool = False) -> "Store":
        """Take in `named` rows, with a `label`, a `row` and perhaps an `author`.

        They replace the earlier rows of the same document: where there are authors, that of the
        same author, unless the authors have been `renamed`.
        """
        texts = pl.concat([self.texts, self._lacking(file.select(*_TEXTS))])
        today = file.drop("text").with_columns(given=pl.lit(given, pl.Int64))
        earlier, same = self.with_texts(self.rows), pl.col("name").is_in(today["name"].implode())
        if "author" in file and not renamed:
            pair = pl.struct("name", "author")
            theirs = pair.is_in(today.select(pair).to_series().implode())
            same = same & (theirs | pl.col("author").is_null())
        rows = pl.concat([earlier.remove(same).select(*_ROWS), today], how="diagonal")
        return Store(texts, rows.select(*_ROWS), self.embeddings, given)

    def embedded(self, spec: Spec) -> "Store":
        """With an embedding for every row, if the spec has an encoder. None is made twice."""
        if spec.encoder is None:
            return self
        lacking = self.texts.join(self.rows, "id", "semi").join(self._known(spec), "id", "anti")
        if not len(lacking):
            return self
        return self.with_embeddings(Documents(lacking).embedded(spec).table, spec)

    def with_embeddings(self, table: pl.DataFrame, spec: Spec) -> "Store":
        """Keep the `embedding` of each `id` in the table, if it has that column."""
        if "embedding" not in table:
            return self
        both = pl.concat([self._known(spec), table.select("id", "embedding")])
        both = both.filter(pl.col("id").is_first_distinct())
        return replace(self, embeddings={**self.embeddings, _encoding(spec): both})

    def with_texts(self, rows: pl.DataFrame, spec: Spec | None = None) -> pl.DataFrame:
        """Each `id` with its text and names, and with the spec's embedding if all have one."""
        table = rows.join(self.texts, "id", maintain_order="left")
        if len(table) < len(rows):
            raise SottovoceError("the site's store lacks documents of its runs; restore a backup")
        if spec is None or spec.encoder is None:
            return table
        embedded = table.join(self._known(spec), "id", maintain_order="left")
        return embedded if len(embedded) == len(table) else table

    def documents(self, federation: Federation, files: Files) -> Documents:
        """What the site offers to a run: every file's documents, or the last one's.

        It leaves out those whose label the federation lacks, or whose author it would need.
        """
        index = {normalise_label(label): at for at, label in enumerate(federation.labels)}
        rows = self.rows.filter(pl.col("label").is_in(list(index)))
        if files == "replace":
            rows = rows.filter(given=self.latest)
        rows = (
            rows.drop_nulls("author") if federation.plan.unit == "author" else rows.drop("author")
        )
        classes = pl.col("label").replace_strict(index, return_dtype=pl.Int64).alias("class")
        return Documents(self.with_texts(rows.with_columns(classes).drop("label"), federation.spec))

    def keeping(self, rows: pl.DataFrame, used: pl.Series) -> "Store":
        """With these rows alone, and no text or embedding but theirs and the `used` ids'."""
        kept = pl.col("id").is_in(pl.concat([rows["id"], used]).implode())
        embeddings = {name: table.filter(kept) for name, table in self.embeddings.items()}
        return Store(self.texts.filter(kept), rows.select(*_ROWS), embeddings, self.latest)

    def _lacking(self, texts: pl.DataFrame) -> pl.DataFrame:
        distinct = texts.filter(pl.col("id").is_first_distinct())
        return distinct.join(self.texts, "id", "anti", maintain_order="left")

    def _known(self, spec: Spec) -> pl.DataFrame:
        assert spec.encoder is not None
        schema = pl.Schema(
            {"id": pl.UInt64(), "embedding": pl.Array(pl.Float32, spec.encoder.width)}
        )
        return self.embeddings.get(_encoding(spec), schema.to_frame())


class RunDocuments(Record, frozen=True):
    """A run's documents, as an Arrow IPC file. A simulation's has their texts, and a site's ids.

    Once an upgrade has moved the texts to the store, `replaces` is the former file's digest.
    """

    table: bytes
    replaces: bytes = b""

    @classmethod
    def of(cls, table: pl.DataFrame, replaces: bytes = b"") -> "RunDocuments":
        if "id" not in table:
            return cls(_packed(table), replaces)
        own = table.drop("text", "name", "former", "embedding", strict=False)
        return cls(_packed(own, "zstd"), replaces)

    def rows(self) -> pl.DataFrame:
        return _joined([self.table])


DOCUMENTS = Format("documents", RunDocuments, earlier={1: as_stored}, private=True)


def _encoding(spec: Spec) -> str:
    """Versions of the vectors give an encoder different texts."""
    return f"{spec.encoder and spec.encoder.digest}/{spec.version}"


def _packed(
    table: pl.DataFrame, compression: Literal["zstd", "uncompressed"] = "uncompressed"
) -> bytes:
    # The oldest layout copies each text out. The newer one may keep whole buffers, which can hold
    # erased documents, or in a simulation other owners'.
    oldest = pl.CompatLevel.oldest()
    return table.write_ipc(None, compression=compression, compat_level=oldest).getvalue()


def _pieces(table: pl.DataFrame) -> tuple[bytes, ...]:
    return tuple(map(_packed, list(table.iter_slices(_PIECE_ROWS)) or [table]))


def _joined(pieces: Sequence[bytes]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc(io.BytesIO(piece)) for piece in pieces])
