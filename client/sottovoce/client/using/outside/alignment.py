"""Finding, for each labelled document, the row that another file has for it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from sottovoce.client.reading import Corpus, keywords
from sottovoce.client.reading.columns import find_column
from sottovoce.client.reading.table import joined, unguarded
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.display import counted
from sottovoce.common.protocol.linear import Classes

ORDER = "order"

_ID_NAMES = {"id", "uid", "uuid", "key", "index", "idx", "row", "number", "no", "unnamed"}


@dataclass(frozen=True)
class Keys:
    """What two files have in common. `ours` has a row for each document, `theirs` for each row.

    Both have a `text` column, an `id` column, both or neither. `columns` are the other file's.
    """

    ours: dict[str, pl.Series]
    theirs: dict[str, pl.Series]
    columns: list[str]


def shared_keys(
    corpus: Corpus, own: pl.DataFrame, other: pl.DataFrame, name: str, match_by: str | None
) -> Keys:
    """Texts are known by their content, and ids by name. `own` is the corpus's whole table."""
    ours: dict[str, pl.Series] = {}
    theirs: dict[str, pl.Series] = {}
    texts = _plain(corpus.texts)
    # A document may read "good", as a prediction does; a column of texts matches more of them.
    found = {column.name: _plain(column) for column in other}
    if len(parts := corpus.reading.text_columns) > 1 and found.keys() >= set(parts):
        found[parts[0]] = _plain(joined(pl.DataFrame([unguarded(other[one]) for one in parts])))
    matches = {column: texts.is_in(cells.implode()).sum() for column, cells in found.items()}
    best = max(matches, key=matches.__getitem__)
    mostly = 2 * matches[best] > min(len(texts), len(other))
    text = best if mostly or (matches[best] and _holds_texts(other[best])) else None
    ids = [
        (mine, column)
        for mine in own.columns
        for column in other.columns
        if keywords.name_words(mine) == keywords.name_words(column)
        and column != text
        and mine not in (*corpus.reading.text_columns, *corpus.reading.label_columns)
        and _plain(own[mine]).n_unique() == len(own)
    ]
    if match_by not in (None, ORDER):
        wanted = find_column(other, str(match_by), name, "--match-by")
        text, ids = text if text == wanted else None, [pair for pair in ids if pair[1] == wanted]
        if text is None and not ids:
            raise SottovoceError(
                f"{name}: column {keywords.quoted(wanted)} holds neither the texts of "
                f"{corpus.source}, nor an id that is there under the same name and never repeats"
            )
    elif match_by is None:
        ids = [pair for pair in ids if _ID_NAMES & set(keywords.name_words(pair[1]) or ["index"])]
        # A data frame's index, which has no name, is often renumbered; a named id is not.
        ids.sort(key=lambda pair: "id" not in keywords.name_words(pair[1]))

    # Even when rows are matched by order, these columns hold no predictions.
    if text is not None and match_by != ORDER:
        ours["text"], theirs["text"] = texts, found[text]
    if ids and match_by != ORDER:
        ours["id"], theirs["id"] = _plain(own[ids[0][0]]), found[ids[0][1]]
    return Keys(ours, theirs, [*filter(None, [text]), *(column for _, column in ids)])


def rows_by_key(keys: Keys, answers: pl.Series) -> tuple[Classes, str]:
    """Each document's row, or -1, and what they were matched by. `answers` are the rows' labels."""
    choices = [
        kinds for kinds in (["text", "id"], ["text"], ["id"]) if keys.ours.keys() >= {*kinds}
    ]
    found = {" and ".join(kinds): _join(keys, kinds, answers) for kinds in choices}
    if "text and id" in found and ((found["text"] >= 0) & (found["text and id"] < 0)).any():
        # Where a text is there under another id, the ids were given afresh and mean nothing.
        del found["id"]
    how = max(found, key=lambda how: (found[how] >= 0).sum())
    return found[how], how


def rows_by_order(
    corpus: Corpus, own: pl.DataFrame, other: pl.DataFrame, name: str, *, vouched: bool
) -> Classes:
    """Each document's row, if nothing suggests that the files are in different orders."""
    rows = np.arange(len(corpus))
    if len(other) == len(corpus) + len(corpus.skipped):
        rows = np.union1d(corpus.rows, corpus.skipped).searchsorted(corpus.rows)
    elif len(other) != len(corpus):
        raise SottovoceError(
            f"{name} has {counted(len(other), 'row')} and {corpus.source} has "
            f"{counted(len(corpus), 'labelled document')}, with no text or id in common to "
            "match them by. Give the predictions a column with each document's text, or give "
            "both files an id column"
        )
    for column in [] if vouched or other.width == 1 else other:
        if _holds_texts(column) or _suggests_another_order(column, rows, own):
            raise SottovoceError(
                f"{name}: column {keywords.quoted(column.name)} seems to identify the documents, "
                f"but does not match {corpus.source}. Give both files the same texts, or an id "
                "column of the same name; if their rows are in the same order, "
                "add --match-by order"
            )
    return rows


def _join(keys: Keys, kinds: list[str], answers: pl.Series) -> Classes:
    """Copies of a key take its answer if all its rows agree, or else its rows in turn."""
    turn = pl.int_range(pl.len()).over(kinds).alias("turn")
    copies = pl.len().over(kinds).alias("copies")
    ours = pl.DataFrame({kind: keys.ours[kind] for kind in kinds}).with_columns(turn, copies)
    theirs = pl.DataFrame({**{kind: keys.theirs[kind] for kind in kinds}, "answer": answers})
    theirs = theirs.with_row_index("row").with_columns(turn, copies)
    agreed = theirs.filter(pl.col("answer").n_unique().over(kinds) == 1, pl.col("turn") == 0)
    in_turn = ours.join(theirs, [*kinds, "turn", "copies"], "left", maintain_order="left")["row"]
    any_row = ours.join(agreed, kinds, "left", maintain_order="left")["row"]
    return in_turn.fill_null(any_row).cast(pl.Int64).fill_null(-1).to_numpy()


def _plain(cells: pl.Series) -> pl.Series:
    """Without what a spreadsheet or a service changes in passing: spacing, a guard, a final .0."""
    spaced = cells.fill_null("").str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()
    return unguarded(spaced).str.normalize("NFC").str.replace(r"^(\d+)\.0$", "$1")


def _holds_texts(column: pl.Series) -> bool:
    sample = column.drop_nulls().head(100).to_list()
    wordy = sum(keywords.count_words(cell) >= 3 for cell in sample)
    return keywords.TEXT_NAMES.issuperset(keywords.name_words(column.name) or [""]) or (
        2 * wordy > len(sample) and 2 * len(set(sample)) > len(sample)
    )


def _suggests_another_order(column: pl.Series, rows: Classes, own: pl.DataFrame) -> bool:
    """Whether a column names its rows, and neither as the corpus does nor by counting them."""
    cells = _plain(column)
    numbers = cells.str.replace(",", ".").str.strip_suffix("%").cast(pl.Float64, strict=False)
    named = _ID_NAMES & set(keywords.name_words(column.name))
    if not named and (2 * cells.n_unique() <= max(len(cells), 8) or (numbers % 1 > 0).any()):
        return False  # labels, or confidences
    ids = [mine for mine in map(_plain, own) if mine.n_unique() == len(mine)]
    if any((mine == cells.gather(rows)).all() for mine in ids):
        return False
    counts = not numbers.has_nulls() and (numbers.diff().drop_nulls() == 1).all()
    return not counts or any(mine.is_in(cells.implode()).all() for mine in ids)
