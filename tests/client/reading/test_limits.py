import gzip
import zipfile

import polars as pl
import pytest
import xlsxwriter

from sottovoce.client.reading import ReadOptions, read_batches, read_corpus
from sottovoce.common import limits
from sottovoce.common.errors import SottovoceError

ROWS = "text,label\n" + "Good,1\nBad,0\n" * 100


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_FILE_BYTES", ROWS, "limit of 99 bytes; split"),
        ("MAX_FILE_BYTES", gzip.compress(ROWS.encode(), mtime=0), "limit of 99 bytes; split"),
        ("MAX_ROWS", ROWS, "limit of 99 rows"),
        ("MAX_DOCUMENT_BYTES", ROWS + "é" * 50 + ",1\n", "row 202: the document is longer"),
        ("MAX_ROW_BYTES", ROWS + "x" * 500, "line 202: the row is longer"),
        ("MAX_ROW_BYTES", ROWS + '"' + "x\n" * 500, "line 202: the row is longer"),
        ("MAX_COLUMNS", "text,label" + ",x" * 99 + "\nGood,1\n", "limit of 99 columns"),
        ("MAX_CELLS", '{"text": "Good", "label": 1}\n' * 60, None),
        ("MAX_CELLS", "[" + '{"text": "Good", "label": 1},' * 60 + "{}]", "limit of 99 cells"),
    ],
)
def test_limits(read, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 99)
    monkeypatch.setattr("sottovoce.client.reading.sources.CHUNK_BYTES", 64)
    if message is None:
        assert len(read(content)) == 60  # JSON Lines is not read whole
    else:
        with pytest.raises(SottovoceError, match=message):
            read(content)


def test_too_many_labels_are_counted_but_not_shown():
    with pytest.raises(SottovoceError, match="65 different labels") as refusal:
        read_corpus([("Good", f"secret{n}") for n in range(65)])
    assert "secret" not in str(refusal.value)


def test_a_stray_cell_in_a_sheets_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "x")
    with pytest.raises(SottovoceError, match="limit of 2,000,000 cells; remove the stray cell"):
        read_corpus(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "rot13"},
        {"separator": "::"},
        {"thresholds": (3, 2)},
        {"thresholds": (float("nan"),)},
    ],
)
def test_bad_options(options):
    with pytest.raises(SottovoceError, match=f"--{next(iter(options))}"):
        ReadOptions(**options)


def test_a_stray_header_cell_far_to_the_right_is_one_more_column(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label"])
        sheet.write("XFD1", "note")
        for row in range(1, 4001):
            sheet.write_row(row, 0, [f"Review {row}", row % 2])
    (batch,) = read_batches(tmp_path / "book.xlsx")
    assert batch.table.columns == ["text", "label", "note"]
    assert batch.table.rows() == [(f"Review {row}", str(row % 2), None) for row in range(1, 4001)]


@pytest.mark.parametrize("form", ["xlsx", "gz", "zip", "string", "category", "list", "record"])
def test_a_small_file_that_swells(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "MAX_SWOLLEN_BYTES", 10**6)
    frame, path = pl.DataFrame({"text": ["long " * 2000] * 300, "label": "a"}), tmp_path / "file"
    text = pl.col("text")
    if form == "xlsx":
        frame.write_excel(path)
    elif form == "gz":
        path.write_bytes(gzip.compress(frame.write_csv().encode()))
    elif form == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", frame.write_csv())
    else:
        typed = {
            "category": text.cast(pl.Categorical),
            "list": pl.concat_list(text),
            "record": pl.struct(text),
        }
        frame.with_columns(typed.get(form, text)).write_parquet(path, statistics=False)
    with pytest.raises(SottovoceError, match="limit of 100 times its size"):
        read_corpus(path if path.exists() else path.with_suffix(".xlsx"))
