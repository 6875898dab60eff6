import datetime
import json

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from sottovoce.client import Classifier, ReadOptions, export, summarise
from sottovoce.client.using import summary
from sottovoce.common.cli.main import main
from sottovoce.common.errors import SottovoceError
from sottovoce.simulations import simulate
from tests.browser import MARKUP, open_page
from tests.federations import reviews

POOL = pl.DataFrame(reviews(9000, seed=9), ["text", "label"], orient="row")


def mixed(negative, positive, seed=0, **columns):
    counts = {"negative": negative, "positive": positive}
    parts = [POOL.filter(label=label).sample(n, seed=seed) for label, n in counts.items()]
    return pl.concat(parts).select("text", **{name: pl.lit(one) for name, one in columns.items()})


DAYS = pl.concat(
    mixed(negative, 1000 - negative, seed=day, date=f"{day:02}/02/2027 09:30")
    for day, negative in {1: 300, 2: 300, 3: 500, 13: 500}.items()
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("summary") / "run"
    simulate(reviews(3000), owners=3, seed=0, out=out)
    return out


def test_the_command_gives_each_days_shares_and_the_change(run, tmp_path, capsys):
    DAYS.write_csv(file := tmp_path / "days.csv")
    words = ["summarise", str(run), str(file), "--by", "Date", "--every", "day"]
    assert main([*words, "--owner", "owner-1", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["personal"] and found["documents"] == 4000
    assert [(one["group"], one["documents"]) for one in found["groups"]] == [
        (f"2027-02-{day}", 1000) for day in ("01", "02", "03", "13")
    ]
    for one, truth in zip([found, *found["groups"]], [0.4, 0.3, 0.3, 0.5, 0.5], strict=True):
        value, (low, high) = one["shares"]["negative"].values()
        assert low < truth < high < low + 0.12
        assert value == pytest.approx(truth, abs=0.02)
    assert {(one["before"], one["after"]) for one in found["changes"]} == {
        ("2027-02-02", "2027-02-03")
    }
    assert found["trend"][0]["shares"] == pytest.approx([0.3, 0.5], abs=0.02)
    assert main(words) == 0
    assert "negative rose from" in capsys.readouterr().out


def test_a_slow_rise_shows_as_a_trend(run):
    days = [datetime.date(2027, 1, day) for day in range(1, 21)]
    table = pl.concat(mixed(30 + at, 70 - at, seed=at, day=day) for at, day in enumerate(days))
    found = summarise(run, table, by="day", every="day")
    assert not found.changes
    assert (found.trend[0].label, found.trend[0].after) == ("negative", "2027-01-11–2027-01-20")


def test_groups_are_in_order_and_every_text_is_in_one(run):
    shops = ["Shop 10", None, "shop 2 ", "Café", "CAFE\u0301", " ", "total"]
    found = summarise(run, {"text": [*POOL["text"][:6], ""], "shop": shops}, by="shop")
    sizes = [(one.group, one.documents) for one in found.groups]
    assert sizes == [("Café", 2), ("shop 2", 1), ("Shop 10", 1), ("", 2)]
    (whole,) = summarise(run, POOL["text"][:6]).groups
    assert (whole.group, whole.documents) == (None, 6)
    assert whole.shares["negative"].value == pytest.approx(found.shares["negative"].value)


def test_odd_names_stay_apart_and_in_line(run):
    shops = ["(empty)", "", "High\xa0St", "high\nst", "東京", "می\u200cشود", "\x1b[2J", "x" * 900]
    found = summarise(run, {"text": POOL["text"][:8], "shop": shops}, by="shop")
    lines = found.as_text().splitlines()[1:9]
    assert [line[2:82].strip() for line in lines] == [
        *["(all)", "�[2J", "'(empty)'", "High St", "x" * 80, "می\u200cشود", "東京", "(empty)"]
    ]
    assert len(lines[6]) + 2 == len(lines[7]) < 150
    assert found.as_page().count('class="name"') == 2 * 7


@pytest.mark.parametrize("absent", ["", "N/A", "NULL", "0000-00-00 00:00:00", "0001-01-01T00:00"])
def test_rows_without_a_date_count_and_are_no_period(run, absent):
    table = pl.concat([mixed(100, 100, date="2027-01-04"), mixed(200, 0, date=absent)])
    found = summarise(run, table, by="date", every="week")
    assert [one.group for one in found.groups] == ["2027-W01", ""]
    assert found.documents == 400 and not found.changes


def test_a_late_row_settles_the_order_and_a_large_file_is_sampled_fairly(run, monkeypatch):
    whole = summarise(run, DAYS, by="date", every="day")
    monkeypatch.setattr("sottovoce.client.reading.corpus._BATCH_ROWS", 300)
    assert summarise(run, DAYS, by="date", every="day") == whole
    monkeypatch.setattr(summary, "_ALL_OF_FILE", 500)
    monkeypatch.setattr(summary, "_ALL_OF_GROUP", 300)
    sampled = summarise(run, DAYS, by="date", every="day")
    for one, other in zip([whole, *whole.groups], [sampled, *sampled.groups], strict=True):
        ours, theirs = one.shares["negative"], other.shares["negative"]
        assert one.documents == other.documents
        assert 0 < abs(ours.value - theirs.value) < 0.04
        assert np.ptp(theirs.interval) > np.ptp(ours.interval)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (DAYS[:3000], {"by": "date", "every": "day"}, "give --dates day-first or"),
        (DAYS, {"by": "date", "every": "day", "dates": "month-first"}, "row 3001: not a month-f"),
        (DAYS.with_columns(date=pl.lit("soon")), {"by": "date", "every": "day"}, "row 1: not a"),
        (DAYS, {"by": "text"}, "read as the texts; .* --text-column"),
        (DAYS, {"by": "when"}, "no column 'when'; give --by"),
        (DAYS, {"every": "day"}, "give --by"),
        (DAYS, {"by": "date", "every": "year"}, "none of day, week"),
        (pl.concat([DAYS] * 3).with_row_index(), {"by": "index"}, "limit of 10,000 groups"),
        (["", " "], {}, "no row with a text"),
        ([], {}, "no row with a text"),
    ],
)
def test_refusals_name_the_cause(run, table, settings, message):
    with pytest.raises(SottovoceError, match=message):
        summarise(run, table, **settings)


def test_the_shared_model_has_intervals_only_where_labels_show_the_owners_alike(run, tmp_path):
    texts = mixed(50, 150)

    def reason(model):
        found = summarise(model, texts)
        assert (found.shares["negative"].interval is None) == bool(found.no_interval)
        assert found.shares["negative"].value == pytest.approx(0.25, abs=0.05)
        return found.no_interval

    assert reason(run) is None
    export(run, tmp_path / "shared")
    assert "no owner's labels" in reason(tmp_path / "shared")
    export(run, tmp_path / "own", personal=True, owner="owner-2")
    assert reason(tmp_path / "own") is None
    model = Classifier.load(run)
    old = Classifier(replace(model.model, counts=()), model.key)
    assert "before 0.3.0" in reason(old)
    days = [one.shares["negative"].value for one in summarise(old, DAYS, by="date").groups]
    averages = old.predict_proba(DAYS["text"])[:, 0].reshape(4, -1).mean(axis=1)
    assert 1.02 * np.ptp(averages) < np.ptp(days) == pytest.approx(0.2, abs=0.03)

    table = POOL[:3000].with_row_index()
    small = (pl.col("index") < 300) & (pl.col("label") == "positive") | (pl.col("index") < 40)
    table = table.select("text", "label", owner=pl.when(small).then(0).otherwise(1))
    unlike = simulate(table, options=ReadOptions(owner_column="owner"), seed=0, out=tmp_path / "b")
    assert "fall unlike" in reason(unlike.classifier) == reason(tmp_path / "b")


@pytest.mark.parametrize("words", [["--by", "shop"], ["--by", "date", "--every", "day"]])
def test_the_report_is_inert_and_quotes_no_document(run, tmp_path, words):
    shops = pl.when(pl.int_range(4000) < 900).then(pl.lit(MARKUP)).otherwise(pl.lit("High St"))
    DAYS.with_columns(shop=shops).write_csv(file := tmp_path / "days.csv")
    command = ["summarise", str(run), str(file), *words, "--report"]
    assert main([*command, str(file)]) == 1  # only an earlier summary is replaced
    for _ in range(2):
        assert main([*command, str(tmp_path / "page.html")]) == 0
    page = open_page(tmp_path / "page.html")
    page.assert_inert()
    assert page.tags.count("figure") == 2 and "hint" not in page.text
    assert (MARKUP if "shop" in words else "changes beyond chance") in page.text
    assert len(pl.read_csv(file)) == 4000
