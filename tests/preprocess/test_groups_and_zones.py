"""Scaling by group against pandas, and local times against zoneinfo."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from feedline.preprocess import LogScale, Preprocessor, Standardize, TimeParts
from feedline.schema import DataError

PARTS = ["quarter", "month", "day", "day_of_year", "weekday", "hour", "minute", "second"]


@pytest.mark.parametrize("group", [["shop"], ["shop", "size"], ["day"]])
@pytest.mark.parametrize("log", [False, True])
def test_groups_agree_with_pandas_however_the_blocks_are_cut(group, log):
    pd = pytest.importorskip("pandas")
    random = np.random.default_rng(0)
    size = random.integers(0, 9, 5000)
    rows = {
        "v": np.where(random.random(5000) < 0.1, np.nan, random.gamma(2, 1 + size)),
        "shop": random.integers(0, 20, 5000).astype(str),
        "size": size,
        "day": random.integers(0, 50, 5000).astype("M8[D]"),
    }
    transforms = {"x": (LogScale if log else Standardize)("v", group=group)}
    pre = Preprocessor.fit(rows, transforms)
    blocks = ({name: own[at : at + 97] for name, own in rows.items()} for at in range(0, 5000, 97))
    assert Preprocessor.fit(blocks, transforms) == pre

    values = np.log1p(rows["v"]) if log else rows["v"]
    groups = pd.DataFrame(rows | {"v": values}).groupby(group)["v"]
    wanted = (values - groups.transform("mean")) / groups.transform("std", ddof=0)
    out = Preprocessor.from_json(pre.to_json())(rows)
    np.testing.assert_allclose(out["x"][:, 0], wanted.fillna(0), atol=1e-6)
    assert list(out) == ["x", "shop", "size", "day"]


def test_a_group_without_a_spread_of_its_own_takes_that_of_all_rows():
    rows = {"v": [1, 3, 6, None, 10], "g": ["a", "a", "one", "empty", None]}
    pre = Preprocessor.fit(rows, {"x": Standardize("v", group="g")})
    scaled = pre({"v": [8] * 5, "g": ["a", "one", "empty", "", "new"]})["x"][:, 0]
    np.testing.assert_allclose(
        scaled, [6, *np.array([2, 3, 3, 3]) / np.std([1, 3, 6, 10])], rtol=1e-6
    )


def test_a_group_may_be_an_integer_in_one_block_and_a_float_in_the_next():
    blocks = [{"v": [1, 3], "g": [1, 1]}, {"v": [4, 8, 0], "g": [2.0, 2.0, np.nan]}]
    pre = Preprocessor.fit(blocks, {"x": Standardize("v", group="g")})
    assert pre({"v": [3, 4], "g": [1.0, 2]})["x"].tolist() == [[1], [-1]]


def test_faults_in_groups_are_named():
    with pytest.raises(ValueError, match="Give the output 'g' another name"):  # `inverse` needs it.
        Preprocessor.fit({}, {"g": Standardize("g")}, targets={"y": Standardize("v", group="g")})
    with pytest.raises(DataError, match="every row has a gap in its group"):
        Preprocessor.fit({"v": [1], "g": [""]}, {"x": Standardize("v", group="g")})
    with pytest.raises(ValueError, match="needs standardize=True"):
        LogScale("v", standardize=False, group="g")


def parts_in(zone, second):
    at = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=second)).astimezone(ZoneInfo(zone))
    date = [(at.month + 2) // 3, at.month, at.day, at.timetuple().tm_yday, at.isoweekday()]
    return [at.year, *date, at.hour + 1, at.minute + 1, at.second + 1]


@pytest.mark.parametrize(
    "zone", ["UTC", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca"]
)
def test_local_times_agree_with_zoneinfo(zone):
    random = np.random.default_rng(0)
    half_hours = np.arange(
        1301616000, 1325376000, 1800
    )  # From April 2011, when Apia skipped a day.
    far = [-62 * 10**9, 253 * 10**9, 951782400, 4107542400]
    near = random.integers(-3 * 10**9, 3 * 10**9, 40)
    seconds = np.concatenate([half_hours, half_hours - 1, near, far])
    rows = {"at": seconds.astype("M8[s]") + np.timedelta64(999, "ms")}
    pre = Preprocessor.fit(rows, {"ids": TimeParts("at", ["year", *PARTS], time_zone=zone)})
    wanted = np.array([parts_in(zone, second) for second in seconds.tolist()])
    wanted[:, 0] -= wanted[:, 0].min() - 1
    np.testing.assert_array_equal(Preprocessor.from_json(pre.to_json())(rows)["ids"], wanted)
    for row in (0, -1, -5):
        assert pre({"at": rows["at"][row]})["ids"].tolist() == wanted[row].tolist()
    assert pre({"at": None})["ids"].tolist() == [0] * 9


def test_the_calendar_agrees_with_numpy_on_every_day_of_a_cycle():
    days = np.arange("1600-01-01", "2401-01-01", dtype="M8[D]")
    transform = TimeParts("at", ["year", "month", "day", "day_of_year"])
    ids = Preprocessor.fit({"at": days}, {"ids": transform})({"at": days})["ids"]
    years, months = days.astype("M8[Y]"), days.astype("M8[M]")
    wanted = [years - years[0], months - years, days - months, days - years]
    np.testing.assert_array_equal(ids.T - 1, [part.astype(int) for part in wanted])


def test_dates_are_not_moved_and_zones_are_checked():
    rows = {"day": np.array(["2024-03-01"], "M8[D]")}
    transform = TimeParts("day", "day", time_zone="America/Lima")
    assert Preprocessor.fit(rows, {"ids": transform})(rows)["ids"].tolist() == [[1]]
    for zone in ("Mars/Olympus", "../UTC", "", "America", 5):
        with pytest.raises(ValueError, match="is unknown"):
            TimeParts("at", time_zone=zone)


@pytest.mark.parametrize("group", [None, "shop"])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_columns_learn_together_what_they_would_learn_alone(count, group):
    random = np.random.default_rng(count)
    rows = {"shop": random.integers(0, 9, 700), "0": random.integers(-2000, 2000, 700)}
    for width in range(1, count):
        values = random.normal(1e6, 10**width, (700, width))
        rows[str(width)] = np.where(random.random(values.shape) < 0.3, np.nan, values)
    names = list(map(str, range(count)))
    alone = Preprocessor.fit(rows, {"x": [LogScale(name, group=group) for name in names]})
    together = Preprocessor.fit(rows, {"x": LogScale(names, group=group)})
    assert together == alone
    assert np.array_equal(together(rows)["x"], alone(rows)["x"])


def test_an_infinite_value_is_blamed_on_its_own_column():
    rows = {"a": [1.0, 2.0], "b": [1.0, -np.inf], "c": [1.0, 2.0]}
    with pytest.raises(DataError, match=r"^column 'b': -inf cannot be scaled"):
        Preprocessor.fit(rows, {"x": Standardize(["a", "b", "c"])})


def test_the_earliest_and_the_latest_nanosecond_keep_their_dates():
    rows = {"at": np.array([1 - 2**63, 2**63 - 1, -1, "NaT"], "M8[ns]")}
    pre = Preprocessor.fit(rows, {"ids": TimeParts("at", ["year", "month", "day"])})
    dates = [(1677, 9, 21), (2262, 4, 11), (1969, 12, 31)]
    ids = [[year - 1676, month, day] for year, month, day in dates]
    assert pre(rows)["ids"].tolist() == [*ids, [0, 0, 0]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
@pytest.mark.parametrize("width", [15, 16, 130])
def test_a_matrix_of_any_width_is_scaled_within_its_groups(width, dtype, order):
    values = np.random.default_rng(width).normal(50, 1000, (300, width)).astype(dtype, order)
    rows = {"shop": np.arange(300) % 2, "values": values}
    pre = Preprocessor.fit(rows, {"x": Standardize("values", group="shop")})
    for shop in (0, 1):
        own = values[shop::2]
        expected = (own - own.mean(axis=0)) / own.std(axis=0)
        np.testing.assert_allclose(pre(rows)["x"][shop::2], expected, atol=1e-6)
    odd = values.astype(np.float64)
    odd[200, -1] = np.nan
    assert pre(rows | {"values": odd})["x"][200, -1] == 0
    odd[299, -2] = 1e300
    with pytest.raises(DataError, match=r"1e\+300 cannot be scaled"):
        pre(rows | {"values": odd})
