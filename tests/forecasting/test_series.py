"""Tables as people save them, read into GluonTS's entries."""

import datetime
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mx2onnx import InputError, Mx2onnxWarning
from mx2onnx.errors import naming_flags_of
from mx2onnx.runtime.forecasting.recipe import Feature, Recipe

pd = pytest.importorskip("pandas", reason="needs GluonTS: run `make setup`")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
HEADER = "item_id,timestamp,target\n"
DAILY = ("day_of_week", "day_of_month", "day_of_year")
THIS_YEAR = datetime.date.today().year  # Years of two digits are read relative to it.
NAN = np.nan


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    from mx2onnx.runtime.forecasting.series import TableOptions, read_series
    from mx2onnx.runtime.forecasting.table import from_frame, read_table

    path = tmp_path_factory.mktemp("series") / "series.csv"

    def read(text, *, joint=False, features=(), calendar=(), columns=None, **spelling):
        if isinstance(text, str):
            path.write_bytes(text.encode())
            table = read_table(path, columns or {}, None)
        else:
            table = from_frame(text, columns or {})
        recipe = Recipe(2, joint, list(features), calendar, frozenset())
        return read_series(table, recipe, TableOptions(**spelling))

    return read


def dated(*dates):
    return HEADER + "".join(f'a,"{date}",{n}\n' for n, date in enumerate(dates))


def valued(*values, separator=";"):
    rows = (f'a,2021-03-0{n},"{{}}"\n' for n in range(1, len(values) + 1))
    return (HEADER + "".join(rows)).replace(",", separator).format(*values)


def next_dates(series):
    entry = series.entry
    dates = series.dates_from(entry["start"] + entry["target"].shape[-1], 2)
    return [str(date).removesuffix(" 00:00:00") for date in dates]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,2021-03-12,1200.5\na,2021-03-13,7\n",
        '\ufeffItem ID;Timestamp;Target;;\r\na;13.03.2021;7;;\r\n;;;;\r\na ;12.03.2021;"1.200,5"',
        "sep=;\nSales, by day\n\ntarget;note;timestamp\n1 200,50;x;3/12/21\n7;y;3/13/21\n",
        'timestamp\ttarget\r12 Mar 2021\t"1,200.5"\r13 Mar 2021\t7e0\r',
    ],
)
def test_a_file_as_a_spreadsheet_saves_it(read, text):
    (series,) = read(text)
    assert series.entry["start"] == pd.Period("2021-03-12", "D")
    assert series.entry["target"].tolist() == [1200.5, 7]


FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y"),
    *("%d-%m-%Y", "%y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%a %d/%m/%Y", "%m/%d/%Y %I:%M %p"),
    "%Y-%m-%dT%H:%M:%S+02:00",
]


@pytest.mark.parametrize("form", FORMS)
@given(
    st.dates(datetime.date(THIS_YEAR - 85, 1, 1), datetime.date(THIS_YEAR + 9, 1, 1)),
    st.integers(2, 40),
)
def test_dates_are_read_rightly_or_refused_with_the_form_that_reads_them(read, form, first, count):
    days = pd.date_range(first, periods=count)
    text = dated(*days.strftime(form))
    try:
        (series,) = read(text)
    except InputError as error:
        assert re.search(r"line \d+ .* ambiguous", str(error))
        assert f"`date_format={form!r}`" in str(error)
        (series,) = read(text, date_format=form)
    assert list(series.dates) == list(days)


@given(
    st.lists(st.integers(-(10**8), 10**8), min_size=2, max_size=5),
    st.integers(0, 4),
    st.sampled_from([".", ".,", ". ", ".'", ",", ",.", ",\u202f"]),
)
def test_numbers_are_read_rightly_or_refused(read, wholes, places, marks):
    numbers = [whole / 10**places for whole in wholes]
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    text = valued(*(f"{number:,.{places}f}".translate(spelling) for number in numbers))
    try:
        (series,) = read(text)
    except InputError as error:
        assert re.search(r"line \d+ .* ambiguous.*`decimal=", str(error))
        (series,) = read(text, decimal=marks[0])
    np.testing.assert_array_equal(series.entry["target"], np.float32(numbers))


@given(st.text(',;"\n -/.:0123aQ', max_size=40))
def test_any_text_is_read_or_refused(read, text):
    try:
        assert read(dated("2021-03-01", "2021-03-02") + text)
    except InputError as error:
        assert "series.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dated("01/01/2021", "02/01/2021"), r"line 3 .*02/01/2021 is ambiguous.*'%d/%m/%Y'"),
        (dated("19/01/01", "20/01/01", "21/01/01"), "line 2 .*ambiguous"),
        (dated("13/01/2021", "01/14/2021"), r"line 3 .*not a date like the others"),
        (dated("2021-13-01", "2021-14-01"), r"line 2 .*not a date"),
        (dated("1 March", "2 March"), r"line 2 .*not a date"),
        (dated("202103", "202104"), r"line 2 .*`date_format="),
        (dated("44256", "44257"), r"line 2 .*count of days"),
        (dated("2021-03-01", "2021-03-02") + "Total,,3", r"line 4 .*has no date"),
        (dated("2021-03-01", "2021-03-02", "2021-03-01"), r"line 4 .*repeats.*line 2"),
        (dated("2021-03-01", "2021-03-02", "2021-03-03", "2021-03-04 12:00"), "line 5 .*of step"),
        (dated("2021-03-01 0:00:01", "2021-03-01 0:00:02", "2022-03-01"), "limit of 10,000,000"),
        (dated("2021-03-01"), "too few dates.*`freq=`"),
        (valued("7", "1.234"), r"line 3 .*1.234 is ambiguous.*`decimal='.'`"),
        (valued("7", "1,234", separator=","), r"line 3 .*1,234 is ambiguous"),
        (valued("1.5", "2,5"), r"line 3 .*not a number"),
        (valued("1", "12 %"), r"line 3 .*not a number"),
        (valued("1", "1e39"), r"line 3 .*too large"),
        (valued("", "NA"), "has no values"),
        (HEADER + "a,2021-03-01,1,5", "line 2 .*more cells"),
        (HEADER + ",2021-03-01,1", "line 2 .*no item_id"),
        (dated("2021-03-01", "2021-03-02") + "A,2021-03-03,1", "line 4 .*'A'.*line 2 .*`items=`"),
        ("shop;day;target\na;2021-03-01;1", "no column timestamp among shop, day, target"),
        ("timestamp,target,target\n2021-03-01,1,2", "2 columns named target"),
        (HEADER, "no rows"),
        ("\n", "is empty"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
@pytest.mark.parametrize(("freq", "count"), [("D", 160), ("D", 800), ("B", 160), ("h", 1500)])
def test_a_year_of_two_digits_is_not_taken_for_the_day(read, freq, count):
    dates = pd.date_range("2021-03-01", periods=count, freq=freq)
    (series,) = read(dated(*dates.strftime("%d/%m/%y %H:%M")))
    assert list(series.dates) == list(dates)


def test_a_point_is_the_decimal_mark_where_commas_separate(read):
    (series,) = read(valued("1.250", "2.500", separator=","))
    assert series.entry["target"].tolist() == [1.25, 2.5]


@pytest.mark.parametrize(
    ("dates", "freq", "following"),
    [
        (["2021-03-01 10:30", "2021-03-01 10:45"], "15min", "2021-03-01 11:00:00"),
        (["2021-03-04", "2021-03-05", "2021-03-08"], "B", "2021-03-09"),
        (["2021-03-04 09:00", "2021-03-05 09:00"], "D", "2021-03-06 09:00:00"),
        (["2021-03-01", "2021-03-08"], "W", "2021-03-15"),
        (["2021-02-01", "2021-03-01"], "M", "2021-04-01"),
        (["2021-01-31", "2021-02-28"], "M", "2021-03-31"),
        (["2020-12-30", "2021-01-30", "2021-02-28"], "M", "2021-03-30"),
        (["Jan-21", "Feb-21"], "M", "2021-03-01"),
        (["Q3 2020", "Q4 2020"], "Q", "2021-01-01"),
        (["2019", "2020"], "Y", "2021-01-01"),
    ],
)
def test_the_step_shows_in_the_dates_and_the_forecast_keeps_their_day(read, dates, freq, following):
    (series,) = read(dated(*dates))
    assert series.entry["start"].freq == pd.Period("2021", freq).freq
    assert next_dates(series)[0] == following


def test_the_step_must_fit_the_time_features_unless_it_is_stated(read):
    hours = dated("2021-03-01 10:00", "2021-03-01 11:00")
    with pytest.raises(InputError, match=r"steps of a day.*`freq=`"):
        read(hours, calendar=DAILY)
    assert next_dates(*read(hours, calendar=DAILY, freq="H"))[0] == "2021-03-01 12:00:00"
    with pytest.raises(InputError, match="repeats the step"):
        read(hours, freq="D")
    with pytest.raises(InputError, match="no step of a series"):
        read(hours, freq="often")
    assert next_dates(*read(dated("2021-03-01"), calendar=DAILY))[0] == "2021-03-02"


def test_weeks_that_may_end_on_either_day_are_refused(read):
    fridays, weekly = dated("2021-03-05", "2021-03-12"), ("day_of_month", "week_of_year")
    with pytest.raises(InputError, match="W or W-FRI"):
        read(fridays, calendar=weekly)
    (series,) = read(fridays, calendar=weekly, freq="W-FRI")
    assert (series.entry["start"].day, next_dates(series)[0]) == (5, "2021-03-19")


def test_quarters_that_may_be_fiscal_are_refused(read):
    fiscal, monthly = dated("2020-12-01", "2021-03-01"), ("month_of_year",)
    with pytest.raises(InputError, match="Q or Q-NOV"):
        read(fiscal, calendar=monthly)
    assert read(fiscal, calendar=monthly, freq="Q-NOV")[0].entry["start"].month == 2
    for usual in (dated("2021-01-01", "2021-04-01"), dated("2021-03-31", "2021-06-30")):
        assert read(usual, calendar=monthly)[0].entry["start"].month == 3


@pytest.mark.parametrize("dates", [("Dec-68", "Jan-69"), ("31.12.68", "31.01.69")])
def test_years_of_two_digits_lie_in_the_past(read, dates):
    (series,) = read(dated(*dates))
    assert next_dates(series)[0].startswith("1969-02")


def test_gaps_are_missing_values(read):
    text = dated("2021-03-01", "2021-03-02", "2021-03-04") + "a,2021-03-05,#N/A\n"
    with pytest.warns(Mx2onnxWarning, match="skips 1 step of D"):
        (series,) = read(text)
    np.testing.assert_array_equal(series.entry["target"], [0, 1, NAN, 2, NAN])


ROWS = ["10,2021-03-01,1\n", "10,2021-03-02,2\n", "9,2021-03-02,3\n", "9,2021-03-03,4\n"]


@pytest.mark.filterwarnings("ignore::mx2onnx.Mx2onnxWarning")
@pytest.mark.parametrize(
    ("rows", "items", "order"),
    [(ROWS, None, "10 9"), (ROWS[1::-1] + ROWS[2:], None, "9 10"), (ROWS, [9, 10], "9 10")],
)
def test_the_dimensions_of_one_model_are_aligned_and_ordered(read, rows, items, order):
    (series,) = read(HEADER + "".join(rows), joint=True, items=items)
    expected = {"10": [1, 2, NAN], "9": [NAN, 3, 4]}
    assert series.items == order.split()
    np.testing.assert_array_equal(series.entry["target"], [expected[item] for item in series.items])


FEATURES = [Feature("size"), Feature("price", "known"), Feature("visits", "past", ndim=1)]
SHOP = """timestamp,target,size,price_1,price_0,seen
2021-03-01,1,50,3,7,20
2021-03-02,2,,4,8,21
2021-03-03,,,5,9,
2021-03-04,,,6,10,
2021-03-05,,,,,
"""


def test_features(read):
    (series,) = read(SHOP, features=FEATURES, columns={"visits": ["seen"]})
    assert {name: value.tolist() for name, value in series.entry.items() if name != "start"} == {
        "target": [1, 2],
        "size": [50],
        "price": [[7, 8, 9, 10], [3, 4, 5, 6]],
        "visits": [20, 21],
    }
    assert next_dates(series) == ["2021-03-03", "2021-03-04"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("6,10", "6,", "no price at 2021-03-04"),
        ("2021-03-04,,,6,10,\n2021-03-05,,,,,\n", "", "no price at 2021-03-04.*target is empty"),
        ("8,21", "8,", "no visits at 2021-03-02"),
        ("2,,4", "2,51,4", "line 3 .*size differs"),
        ("size", "area", "needs features(?s:.*)size: one value for each series"),
    ],
)
def test_no_feature_is_made_up(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(SHOP.replace(old, new), features=FEATURES, columns={"visits": ["seen"]})


def test_data_frames(read):
    days = pd.date_range("2021-03-01", periods=2, tz="Asia/Tokyo")
    frame = pd.DataFrame({"item_id": 7, "timestamp": days, "target": pd.array([1, None], "Int64")})
    before = frame.copy()
    periods = frame.assign(timestamp=pd.period_range("2021-03-01", periods=2))
    for each in (frame, frame.set_index(["item_id", "timestamp"]), frame.astype(str), periods):
        (series,) = read(each)
        assert (str(*series.items), next_dates(series)[0]) == ("7", "2021-03-03")
        np.testing.assert_array_equal(series.entry["target"], [1, NAN])
    pd.testing.assert_frame_equal(frame, before)


def test_the_advice_on_columns_is_spelled_for_its_reader(read):
    text = "day,target\n2021-03-01,1\n2021-03-02,2\n"
    with naming_flags_of("run"), pytest.raises(InputError, match="--columns timestamp=NAME"):
        read(text)
    with pytest.raises(InputError, match=re.escape("`columns={'timestamp': ['NAME']}`")):
        read(text)
    assert read(text, columns={"timestamp": ["day"]})
    with naming_flags_of("run"), pytest.raises(InputError, match="--columns price=A,B"):
        read(text, columns={"timestamp": ["day"]}, features=[Feature("price")])
