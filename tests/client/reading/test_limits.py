import gzip

import pytest
import xlsxwriter

from sottovoce.client.reading import ReadOptions, read_corpus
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
    monkeypatch.setattr("sottovoce.client.reading.parsers.decoding.CHUNK_BYTES", 64)
    monkeypatch.setattr("sottovoce.client.reading.sources._HEAD_BYTES", 64)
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
    with pytest.raises(SottovoceError, match="cells; remove unused rows"):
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
