from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.client.reading.dates import (
    period_name,
    readings_of,
    settled,
    start_of,
    without_times,
)
from sottovoce.common.errors import SottovoceError


def read(*cells, every="day", order=None):
    readings = [readings_of(one, every, order) for one in without_times(pl.Series(cells))]
    return [period_name(start, every) for start in settled(readings, "here")]


@pytest.mark.parametrize(
    "cell",
    [
        *["2027-10-31", "2027/10/31", "2027.10.31", "20271031", "20271031.0", "20271031235959"],
        *["2027-10-31T23:59:59Z", "2027-10-31 23:59:59.123456-08:00", "20271031T235959Z"],
        *["2027-10-31T00:10:00+0900", "2027-10-31 23:59:59 UTC", "2027-10-31 9:05 -0800"],
        *["2027-10-31T00:10+01:00[Europe/Paris]", "2027年10月31日10:00", "２０２７／１０／３１"],
        *[
            "31/10/2027",
            "10/31/2027",
            "31.10.27",
            "10/31/27 3:04 PM",
            "10/31/2027, 3:04:05\u202fp.m.",
        ],
        *["31 Oct 2027", "31-OCT-27", "31OCT2027:10:00:00", "Sunday the 31st of October 2027"],
        *["October 31, 2027 at 3pm", "Oct. 31st, 2027", "Sun, 31 Oct 2027 10:00:00 GMT"],
        *["Sun Oct 31 10:00:00 +0000 2027", "Sun Oct 31 22:19:45 PDT 2027", "10:00 Oct 31 2027"],
        *["Sun Oct 31 2027 10:00:00 GMT+0100 (Central European Time)"],
        *["31.10.2027 10.30", "31-OCT-27 10.30.00.000000 AM", "Sun 31.10.27", "31/10/2027 10h30"],
        *["31.10.2027, 10:30 Uhr", "2027-10-31 10:00 Europe/London", "2027-10-31 10:00 -0700 PDT"],
        *["2027-10-31t10:00:00z", "2027-10-31_10:00", "2027-10-31Z", "2027-10-31 10:00:00:123"],
        *["2027. 10. 31. 오후 3:04:05", "2027年10月31日 下午3:04", "10:00 31/10/27"],
        *["46691", "46691.99", "46691,5", "1824984000", "1824984000.5", "1824984000000"],
    ],
)
def test_a_date_as_it_is_written(cell):
    assert read(cell) == ["2027-10-31"]


@pytest.mark.parametrize(
    "cell",
    ["soon", "31/10", "2027", "Oct 2027", "31/02/2027", "10:00", "7", "1 2 3 4", "2027-13-01"],
)
def test_what_gives_no_day_has_no_reading(cell):
    assert readings_of(without_times(pl.Series([cell]))[0], "day", None) == (None, None)


@pytest.mark.parametrize("cell", ["3 octobre 2027 10:00", "2027-W04-3", "1/1/0001", "Q4 2027"])
def test_what_is_not_understood_is_not_taken_for_a_month(cell):
    assert readings_of(without_times(pl.Series([cell]))[0], "month", None) == (None, None)


def test_a_month_alone_serves_for_months_and_quarters():
    assert read("2027-10", "Oct 2027", "10/2027", every="month") == ["2027-10"] * 3
    assert read("2027-10", "March 2027", every="quarter") == ["2027-Q4", "2027-Q1"]


def test_any_row_settles_the_order_and_none_is_guessed():
    assert read("01/02/2027", "13/02/2027") == ["2027-02-01", "2027-02-13"]
    assert read("01/02/2027", "02/13/2027") == ["2027-01-02", "2027-02-13"]
    assert read("01/02/2027", order="month-first") == ["2027-01-02"]
    assert read("01/02/2027", every="quarter") == ["2027-Q1"]  # either way
    with pytest.raises(SottovoceError, match="give --dates day-first or"):
        read("01/02/2027", "2027-02-13")
    with pytest.raises(SottovoceError, match="some dates have the day first"):
        read("13/02/2027", "02/13/2027")


@given(
    st.dates(date(1970, 1, 1), date(2068, 1, 1)),
    st.sampled_from(["%F", "%d/%m/%y", "%-d.%-m.%Y 10:00", "%a %b %-d %Y", "%A, %d %B %Y"]),
)
def test_periods_agree_with_the_calendar(day, form):
    year, week, _ = day.isocalendar()
    names = {
        "day": str(day),
        "week": f"{year}-W{week:02}",
        "month": str(day)[:7],
        "quarter": f"{day.year}-Q{pl.Series([day]).dt.quarter()[0]}",
    }
    for every, name in names.items():
        assert read(day.strftime(form), every=every, order="day-first") == [name]
        assert read(str(start_of(name)), every=every) == [name]
