"""`forget` finds a text as people paste it, and says so when it does not."""

import csv
import io
import json
import sys
import textwrap
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from sottovoce.client import Classifier, ReadOptions, forget, prepare, preview, runs
from sottovoce.client.privacy.store import Store
from sottovoce.common.cli.main import main
from sottovoce.common.settings.plan import Plan
from tests.end_to_end.test_history import Months, files_with
from tests.federations import reviews

LETTER = 'We came in May, with "high hopes".\n\nThe lift was broken; nobody cared.\nThanks'
TEXTS = [
    LETTER,
    "Terrible",
    "Feedback",
    "Thanks",
    "Great",
    "positive",
    "So sad T_T",
    "Große Klasse.",
]
TEXTS += ["Slow, cold, and dear", "The lift was broken all week", "<p>Fish &amp; chips</p>"]
TEXTS += ["1", "房间很干净", "Worth 15 euros"]


def as_row(*cells, delimiter=","):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerow(cells)
    return buffer.getvalue()


@pytest.fixture
def site(tmp_path):
    months = Months(tmp_path)
    months.join(months.a, [(text, "negative") for text in TEXTS] + reviews(20), prepare)
    return months.a


def gone(site):
    return [text for text in TEXTS if text not in Store.read(site / "store").texts["text"]]


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize(
    ("pasted", "texts"),
    [
        (as_row(17, "2027-01-02", LETTER, "positive"), [LETTER]),
        (as_row("Slow, cold, and dear", "positive"), ["Slow, cold, and dear"]),
        (as_row(3, "Slow, cold, and dear", "positive", delimiter="\t"), ["Slow, cold, and dear"]),
        ("The lift was broken all week,negative\n", ["The lift was broken all week"]),
        ("Slow, cold, and dear", ["Slow, cold, and dear"]),
        (LETTER, [LETTER]),
        (textwrap.fill(LETTER, 20).upper() + "\n\nso sad t_t", [LETTER, "So sad T_T"]),
        ("“GROSSE KLASSE”", ["Große Klasse."]),
        ("Fish & chips", ["<p>Fish &amp; chips</p>"]),
        ("Feedback\nThe lift was broken all week\n", ["Feedback", "The lift was broken all week"]),
        ("Terrible\tweb\nSlow, cold, and dear\temail\n", ["Terrible", "Slow, cold, and dear"]),
        ("text\nGreat\n", ["Great"]),
        (as_row("Mon Apr 06 22:19:45 PDT 2009", "So sad T_T", 0), ["So sad T_T"]),
        (as_row("2027-01-02 10:30", "房间很干净", 1), ["房间很干净"]),
        (
            as_row("The Grand Hotel by the Sea at Hove", "The lift was broken all week", 1),
            ["The lift was broken all week"],
        ),
        (as_row(3, " Slow, cold, and dear", 1), ["Slow, cold, and dear"]),
    ],
)
def test_a_text_is_found_as_it_was_pasted(site, suffix, pasted, texts):
    (file := site.with_suffix(suffix)).write_text(pasted)
    done = forget(site, file)
    assert (done.asked, done.found, gone(site)) == (len(texts), len(texts), texts)
    again = forget(site, file)
    assert again.found == again.asked
    assert preview(site, [(text, "negative") for text in TEXTS]).forgotten == len(texts)


def test_a_workbooks_first_row_is_no_heading_if_it_is_a_document(site):
    with xlsxwriter.Workbook(file := site.with_suffix(".xlsx")) as book:
        book.add_worksheet().write_column(
            0, 0, ["Terrible", "The lift was broken all week", LETTER]
        )
    assert (forget(site, file).found, len(gone(site))) == (3, 3)


@pytest.mark.parametrize(
    "pasted",
    [
        "Great, but the food was cold",
        "Sadly, the lift was broken all week",
        "9,never seen this,positive",
        "9,Meh,positive",
        "9,10,1",
        "味道不好,1",
        "Worth 1.5 euros",
        as_row(9, "Never seen this.\nThanks\nAnn", "positive"),
        "text\n" + as_row("Never seen this.\nThanks"),
    ],
)
def test_a_piece_of_an_unknown_text_erases_nothing(site, pasted):
    (file := site.with_suffix(".txt")).write_text(pasted)
    assert (forget(site, file).found, gone(site)) == (0, [])


@pytest.mark.parametrize(
    "piped", ["id,text\n1,Great\n2,Terrible\n", '{"text": "Great"}\n{"text": "Terrible"}\n']
)
def test_standard_input_is_read_as_a_file_is(site, monkeypatch, piped):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    done = forget(site, "-")
    assert (done.asked, done.found, gone(site)) == (2, 2, ["Terrible", "Great"])


@pytest.mark.parametrize("heading", ["title,label,body\n", ""])
def test_a_text_of_several_columns_is_found_from_its_row(tmp_path, heading):
    months, file = Months(tmp_path), tmp_path / "may.csv"
    rows = ["Never again,negative,The soup was cold\n", ",negative,The soup was cold\n"]
    file.write_text("title,label,body\n" + "".join(rows))
    months.join(months.a, file, prepare, options=ReadOptions(text_column=["title", "body"]))
    file.write_text(heading + rows[0])
    done = forget(months.a, file)
    assert (done.asked, done.found) == (1, 1)
    assert Store.read(months.a / "store").texts["text"].to_list() == ["The soup was cold"]


def test_no_match_fails_and_leaves_the_models_and_a_match_keeps_what_was_learnt(tmp_path, capsys):
    months, file = Months(tmp_path), tmp_path / "erase.txt"
    months.run(reviews(300, 1), reviews(300, 2))
    runs(months.a, use=months.run(reviews(50, 3), None))  # chance may hold it back
    models = {path: path.read_bytes() for path in months.a.glob("runs/*/*")}
    for lines in (["never seen"], ["never seen", reviews(1, 1)[0][0]]):
        assert models == {path: path.read_bytes() for path in months.a.glob("runs/*/*")}
        file.write_text("\n".join(lines))
        assert main(["forget", str(months.a), str(file)]) == 3
        said = capsys.readouterr().out
        assert "Erased" not in said and "Barred" in said
    assert preview(months.a, [("never seen", "negative")]).forgotten == 1
    assert Classifier.load(months.a).personal.documents == 349
    file.write_text(reviews(1, 1)[0][0])
    assert main(["forget", str(months.a), str(file), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["found"] == 1


def test_an_author_is_found_in_any_case_and_stays_out(tmp_path):
    months, options = Months(tmp_path, Plan(unit="author")), ReadOptions(author_column="user")
    rows = pl.DataFrame({"text": ["one", "two", "one"], "user": ["Zoë Quux", "ZOË QUUX", "other"]})
    rows = rows.with_columns(label=pl.lit("negative"))
    months.join(months.a, rows, prepare, options=options)
    done = forget(months.a, author=["zoë  quux", "nobody"])
    assert (done.asked, done.found, done.documents) == (2, 1, 2)
    assert files_with(b"quux", months.a) == []
    later = rows.with_columns(pl.col("text") + " more", pl.col("user").str.to_titlecase())
    assert preview(months.a, later, options=options).forgotten == 2


def test_before_drops_what_was_last_handed_in_earlier(tmp_path):
    months, old, again = Months(tmp_path), ("Zyxxomarker", "positive"), reviews(30, 1)
    months.run([old, *again], None)
    moment = datetime.now().astimezone()
    second = months.run([*again, *reviews(30, 2)], None)
    done = forget(months.a, before=moment)
    assert done.documents == 1 and second in (*done.erased, *done.dropped)
    assert files_with(b"Zyxxomarker", months.a) == [] and preview(months.a).earlier == 60
